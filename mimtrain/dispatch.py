"""The one way from a request to its reply, for the CLI and the API alike.

Every job is prepared, admitted to a record, and carried out. A detached one is carried out by another
process, which comes in at `take_over`.
"""

from __future__ import annotations

import os
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ContextManager, Mapping, Sequence

from .codebase.lookup import NotInstalled, installed_codebases
from .codebase.sources import reading_from
from .errors import Refusal
from .model.options import Request
from .model.reply import Reply
from .model.states import TERMINATED, State
from .model.trial import Trial
from .model.verdict import Verdict
from .notes import listening, note
from .plan.job import Job, note_taken_flags, prepare
from .plan.preview import preview
from .plan.resuming import can_resume, loaded_paths, trust_variables
from .plan.script_words import needs_cpu_flag
from .rank import system
from .rank.standby import Standby
from .ui import messages

if TYPE_CHECKING:
    from .plan.attempt_spec import ResumePoint
    from .records.run import Run
    from .records.snapshot import Snapshot

# The rest is imported where it is used, so that a dry run does not pay for it.


def perform(request: Request, taken_flags: tuple[str, ...] = ()) -> Reply:
    """`taken_flags` are ours that stood on the command line."""
    tested = _run_to_test(request)
    if not tested:
        return _perform(request, taken_flags=taken_flags)
    from .records.snapshot import snapshot_of
    from .supervise.tested import request_about

    return _perform(request_about(tested, request), snapshot=snapshot_of(tested))


def resume(
    run: Run, changes: Mapping[str, object], args: Sequence[str] = (), after_dashes: bool = False
) -> Reply:
    from .supervise.resume import resumed_request

    snapshot = _own_snapshot(run) if changes.get("frozen") else None
    return _perform(resumed_request(run, changes, args, after_dashes), earlier=run, snapshot=snapshot)


def rerun(run: Run, changes: Mapping[str, object], args: Sequence[str] = ()) -> Reply:
    from .supervise.resume import repeated_request

    if len({attempt.snapshot for attempt in run.attempts}) > 1:
        note(f"the code of run {run.id} changed between its attempts: this is its last attempt's")
    return _perform(repeated_request(run, changes, args), original=run, snapshot=_own_snapshot(run))


def _own_snapshot(run: Run) -> Snapshot:
    from .records.snapshot import snapshot_of

    snapshot = snapshot_of(run)
    if not snapshot:
        raise Refusal(
            f"Run {run.id} has no snapshot of its code.", f"`mimtrain show {run.id}` has its command."
        )
    return snapshot


def _run_to_test(request: Request) -> Run | None:
    """For `test RUN`. A codebase or a script of the same name comes first."""
    if not request.verb.needs_checkpoint or request.config or os.path.isfile(request.package):
        return None
    from .records.store import find_run

    cwd = Path(request.cwd)
    is_codebase = any(request.package == each.name for each in installed_codebases())
    if is_codebase or request.package == "." or os.path.exists(cwd / request.package / "test.py"):
        return None
    with suppress(Refusal):
        return find_run(cwd, request.package)
    return None


def _perform(
    request: Request,
    earlier: Run | None = None,
    original: Run | None = None,
    snapshot: Snapshot | None = None,
    taken_flags: tuple[str, ...] = (),
) -> Reply:
    """It resumes `earlier`, or repeats `original`. With a `snapshot`, it reads and runs that code."""
    copies = snapshot.copies() if snapshot else None
    with reading_from(copies):
        source = earlier or original
        job = replace(
            _prepare_or_install(request, source.record.trial if source else None), snapshot=snapshot
        )
        note_taken_flags(job, taken_flags)
        if needs_cpu_flag(job):
            note("the job has no GPU, so the script gets --device cpu")
        if request.verb.is_sweep:
            return _perform_sweep(job)
        job = _completed(job, earlier, original)
        point = _check_resumable(job, earlier) if earlier else None
        if request.dry_run:
            env = trust_variables(job) if point or job.trusts_checkpoint else {}
            return Reply.output(preview(job, earlier.folder if earlier else None, point, env))
    return _admit_and_carry_out(job, earlier, copies)


def _admit_and_carry_out(job: Job, earlier: Run | None, copies: Mapping[str, str] | None) -> Reply:
    with closing(Standby()) as standby:
        if job.launcher.is_one_keeper and system.POSIX and not job.request.detach:
            standby.start()
        from .supervise import admission, detach

        with reading_from(copies):
            run = admission.admit(job, earlier)
        if job.request.detach:
            detach.hand_over(job, run)
            return Reply.output(run.id, run.location)
        with _reading_from_snapshot(run):
            return _carry_out(job, run, standby)


def _reading_from_snapshot(run: Run) -> ContextManager[None]:
    from .records.snapshot import snapshot_of

    snapshot = snapshot_of(run)
    return reading_from(snapshot.copies() if snapshot else None)


def _completed(job: Job, earlier: Run | None, original: Run | None) -> Job:
    """With what depends on other runs: the one to wait for, a checkpoint, and a work dir."""
    if job.request.after:
        from .supervise.waiting import with_forerunner

        job = with_forerunner(job)
    if job.request.verb.needs_checkpoint and not job.request.after:
        from .supervise.tested import with_checkpoint

        return with_checkpoint(job)
    if original and job.request.verb.trains:
        from .supervise.work_dirs import beside

        job = beside(job, original)
    return _as_training(job, is_new=not earlier) if job.request.verb.trains else job


def take_over(folder: Path, pasted: Request | None = None) -> Reply:
    """Carry out a run that was handed over. A batch script pasted from a dry run has only its request."""
    from .records.run import Run
    from .supervise import admission

    if pasted:
        job = prepare(replace(pasted, is_batch_job=True))
        admission.admit_batch_job(_as_training(job, is_new=True), folder)
    run = Run.load(folder)
    try:
        if not run.state.is_live:  # its cluster has started the job again
            run.change_state(Verdict(State.PENDING))
        if run.stop_request():
            run.change_state(Verdict(State.STOPPED, TERMINATED, "stopped by `mimtrain stop`"))
            return Reply(TERMINATED, f"run {run.id} was stopped")
        with _reading_from_snapshot(run):
            request = replace(run.request(), is_batch_job=run.record.batch)
            job = replace(prepare(request, run.record.trial), trusts_checkpoint=run.record.trusted)
            return _carry_out(job, run, Standby())
    except Refusal as refusal:
        if run.state.is_live:
            run.change_state(Verdict.refused(refusal))
        raise
    finally:
        if run.record.trial and run.record.batch:
            from .sweep.in_queue import after_trial

            after_trial(run)


def install(name: str, yes: bool, reason: str = "") -> None:
    from .codebase.install import install_package

    install_package(name, lambda plan: messages.agrees(plan, yes), reason)


def _prepare_or_install(request: Request, trial: Trial | None) -> Job:
    try:
        return prepare(request, trial)
    except NotInstalled as missing:
        reason = f"{missing.cause} {missing.next_step}".strip()
        if request.dry_run:
            next_step = f"A dry run installs nothing. Run: mimtrain install {request.package}"
            raise Refusal(reason, next_step) from None
        install(request.package, request.yes, reason)
    try:
        return prepare(request, trial)
    except NotInstalled:
        raise Refusal(
            f"pip installed {request.package}, but it has no training script.", "Check the name."
        ) from None


def _as_training(job: Job, is_new: bool) -> Job:
    if job.request.max_restarts and not can_resume(job):
        name = job.program.script.path.name
        note(f"{name} cannot resume, so --max-restarts applies only until its first checkpoint")
    if loaded_paths(job):
        from .supervise.tested import with_trust

        job = with_trust(job)
    if is_new and job.program.dialect.fresh_work_dir:
        from .supervise.work_dirs import with_fresh_work_dir

        job = with_fresh_work_dir(job)
    if is_new and job.work_dir and job.work_dir.is_dir():
        from .supervise.work_dirs import with_unused_work_dir

        job = with_unused_work_dir(job)
    return job


def _check_resumable(job: Job, earlier: Run) -> ResumePoint | None:
    """Refuse now rather than after the queue."""
    from .supervise.continuation import plan_resume

    says_it_later = not (job.request.detach or job.request.dry_run)
    with listening(None) if says_it_later else nullcontext():
        return plan_resume(job, earlier)


def _perform_sweep(job: Job) -> Reply:
    from .supervise import detach
    from .sweep import search
    from .sweep.admission import admit_sweep, latest_sweep

    job = search.with_folder(job)
    if job.request.frozen and not job.snapshot:
        return _perform(job.request, snapshot=_own_snapshot(latest_sweep(job)))
    trials = search.plan(job)
    if job.request.dry_run:
        return Reply.output(search.list_commands(job.request, trials))
    sweep = admit_sweep(job, trials)
    if job.request.detach and not job.launcher.queue:  # a queue takes the trials one by one
        detach.hand_over(job, sweep)
        return Reply.output(sweep.id, sweep.location)
    from .ui.live import sweep_display

    with _reading_from_snapshot(sweep):
        return search.carry_out(job, sweep, trials, sweep_display)._replace(record=sweep.location)


def _carry_out(job: Job, run: Run, standby: Standby) -> Reply:
    if run.is_sweep:
        from .sweep import search
        from .ui.live import sweep_display

        return search.carry_out(job, run, search.plan(job), sweep_display)
    from .supervise.signals import Signals
    from .supervise.supervisor import Supervisor
    from .warm.client import Servers

    note(f"run {run.id}")
    with Signals(run.record.batch).handled() as signals, Servers() as servers:
        if job.trial:
            from .sweep.trial_run import supervise_trial, with_point

            verdict = supervise_trial(Supervisor(with_point(job, run), run, signals, servers))
        else:
            verdict = Supervisor(job, run, signals, servers, standby=standby).supervise()
    was_stopped = verdict.state is State.STOPPED and not verdict.cause and run.attempts
    if was_stopped and job.request.verb.can_resume and can_resume(job):
        verdict = verdict._replace(next_step=f"`mimtrain resume {run.id}` continues it.")
    return Reply(
        verdict.code or 0, verdict.about(f"run {run.id}"), interrupted_by=signals.stop, record=run.location
    )
