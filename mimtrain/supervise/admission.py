"""What comes before a job may run: the last checks, and its record."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

from ..errors import Refusal
from ..host import identify_process
from ..model.states import State
from ..model.verdict import Verdict
from ..notes import note
from ..plan.command import check_spellable
from ..plan.job import Job
from ..plan.resuming import may_overwrite
from ..plan.settings_table import settings_table
from ..records import claims, provenance
from ..records.observer import refuse_unless_ended
from ..records.outputs import Holdings
from ..records.record import Patterns
from ..records.run import Run
from ..records.store import claim_folder, note_launch_folder, runs_folder
from .freezing import freeze, source_roots


def check_launchable(job: Job, own: Run | None = None) -> None:
    """The checks that depend on the moment, which a dry run leaves out."""
    if job.claimed_work_dir and not job.shares_work_dir:
        claims.refuse_if_claimed(job.claimed_work_dir, own)
    job.launcher.check(job.place, job.name)


def admit(job: Job, earlier: Run | None) -> Run:
    """The job's record, with the claim on its work dir: a new one, or the `earlier` one that it continues."""
    check_launchable(job, earlier)
    check_spellable(job)
    if earlier:
        reopen(earlier, job)
    run = earlier or create_run(job)
    claim_work_dir(job, run, is_new=not earlier)
    freeze(job, run)
    if not earlier:
        _inherit(job, run)
    return run


def claim_work_dir(job: Job, run: Run, is_new: bool) -> None:
    if not job.claimed_work_dir:
        return
    try:
        claims.take(job.claimed_work_dir, run)
    except Refusal as refusal:
        if is_new:
            shutil.rmtree(run.folder, ignore_errors=True)
        else:
            run.change_state(Verdict.refused(refusal))
        raise


def _inherit(job: Job, run: Run) -> None:
    """Note the files that a new run may overwrite, once the run that wrote them has noted its own."""
    if not job.work_dir or job.shares_work_dir or not may_overwrite(job):
        return
    earlier = claims.marked_run(job.work_dir)
    if earlier and not earlier.is_sweep:
        Holdings(earlier).seal()
    Holdings(run).inherit()
    run.save()


def admit_batch_job(job: Job, folder: Path) -> None:
    """For a batch job that the user submitted, from a dry run's script."""
    run = create_run(job, folder)
    queue = job.launcher.queue
    number = queue.own_job() if queue else None
    if queue and number:
        run.record.batch = True
        run.save()
        run.note_batch_job(number, queue.cluster())
    freeze(job, run)
    _inherit(job, run)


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
        printed=list(dialect.printed_metrics),
        pointers=list(dialect.checkpoint_pointers),
    )
    record.shares_work_dir = job.shares_work_dir
    record.metrics = dialect.metrics
    record.trusted = job.trusts_checkpoint
    record.owner = identify_process(os.getpid())


def create_run(job: Job, folder: Path | None = None) -> Run:
    if not folder:
        note_launch_folder(runs_folder(job.cwd))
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
    run.record.snapshot = job.snapshot.id if job.snapshot else None
    # A trial's sweep has the whole list, and asking for it again would double a trial's cost.
    run.record.checkouts = provenance.checkouts([job.cwd] if job.trial else source_roots(job))
    here = [state for top, state in run.record.checkouts.items() if Path(top) in [job.cwd, *job.cwd.parents]]
    run.record.git_commit = here[0].partition("-")[0] if here else None
    run.create()
    provenance.save_table(provenance.settings_file(run), settings_table(job))
    return run


def reopen(run: Run, job: Job) -> None:
    """Of two commands at once, one is refused."""
    with claims.reopening(run):
        stored = Run.load(run.folder)
        refuse_unless_ended(stored)
        if len(stored.attempts) != len(run.attempts):
            raise Refusal(f"Run {run.id} has just had another attempt.", "Give the command again.")
        run.clear_slots()
        run.close_to_others()
        describe(run, job)
        provenance.save_table(provenance.settings_file(run), settings_table(job))
        run.record.batch = False
        run.record.result = None
        run.change_state(Verdict(State.PENDING))
