"""What comes before a job may run: the last checks, and its record."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from ..host import identify_process
from ..model.states import State
from ..model.verdict import Verdict
from ..notes import note
from ..plan.command import check_spellable
from ..plan.job import Job
from ..records import claims, outputs, provenance
from ..records.record import Patterns
from ..records.run import Run
from ..records.store import claim_folder, runs_folder


def check_launchable(job: Job) -> None:
    """The checks that depend on the moment, which a dry run leaves out."""
    if job.exclusive_work_dir:
        claims.refuse_if_claimed(job.exclusive_work_dir)
    job.launcher.check(job.place, job.name)


def admit(job: Job, earlier: Run | None) -> Run:
    """The job's record: a new one, or the `earlier` one that it continues."""
    check_launchable(job)
    check_spellable(job)
    if earlier:
        reopen(earlier, job)
        return earlier
    _warn_of_checkpoints(job)
    return create_run(job)


def admit_batch_job(job: Job, folder: Path) -> None:
    """For a batch job that the user submitted, from a dry run's script."""
    run = create_run(job, folder)
    number = job.launcher.queue.own_job() if job.launcher.queue else None
    if number:
        run.record.batch = True
        run.save()
        run.note_batch_job(number)


def _warn_of_checkpoints(job: Job) -> None:
    dialect, work_dir = job.program.dialect, job.exclusive_work_dir
    resumes = job.arguments().has(dialect.resume) or dialect.resume == "auto"
    if not resumes and outputs.listing(work_dir, dialect.checkpoints):
        note(
            f"{work_dir} already has checkpoints, which this run may overwrite; "
            "`mimtrain resume` continues a run"
        )


def _relative(path: Path | None, cwd: Path) -> str | None:
    """Relative where it can be, so that a launch folder can move."""
    if not path:
        return None
    return str(path.relative_to(cwd) if cwd in path.parents else path)


def describe(run: Run, job: Job) -> None:
    """Put in the record what is needed to read it without the codebase, and make this process its owner."""
    record, dialect = run.record, job.program.dialect
    record.request = job.request.stored()
    record.trial = job.trial
    record.config = _relative(job.config, job.cwd)
    record.script = str(job.program.script.path)
    record.dialect = dialect.name
    record.launcher = job.launcher.name
    record.work_dir = _relative(job.work_dir, job.cwd)
    record.patterns = Patterns(
        checkpoints=list(dialect.checkpoints),
        dead_ends=list(dialect.dead_end_checkpoints),
        scalars=list(dialect.scalars),
    )
    record.metrics = dialect.metrics
    record.trusted = job.trusts_checkpoint
    record.owner = identify_process(os.getpid())


def create_run(job: Job, folder: Path | None = None) -> Run:
    try:
        return _create_in(folder or claim_folder(runs_folder(job.cwd)), job)
    except OSError as error:
        if folder or job.request.detach:
            raise
        run = _create_in(claim_folder(Path(tempfile.mkdtemp(prefix="mimtrain-"))), job)
        note(f"the record cannot be written here ({error.strerror}), and is in {run.folder}")
        return run


def _create_in(folder: Path, job: Job) -> Run:
    run = Run.blank(folder, job.request)
    describe(run, job)
    run.record.versions = provenance.versions(job.program.codebase)
    run.record.git_commit = provenance.git_commit(job.request.cwd)
    run.create()
    return run


def reopen(run: Run, job: Job) -> None:
    run.clear_slots()
    describe(run, job)
    run.record.batch = False
    run.change_state(Verdict(State.PENDING))
