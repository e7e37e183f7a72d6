"""The one way from a request to its reply, for the CLI and the API alike.

Every job is prepared, admitted to a record, and carried out. A detached one is carried out by another
process, which comes in at `take_over`.
"""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Mapping, Sequence

from .codebase.lookup import NotInstalled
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
from .ui import messages

if TYPE_CHECKING:
    from .plan.attempt_spec import ResumePoint
    from .records.run import Run

# The rest is imported where it is used, so that a dry run does not pay for it.


def perform(request: Request, earlier: Run | None = None, taken_flags: tuple[str, ...] = ()) -> Reply:
    """`earlier` is the run that it resumes. `taken_flags` are ours that stood on the command line."""
    job = _prepare_or_install(request, earlier.record.trial if earlier else None)
    note_taken_flags(job, taken_flags)
    if needs_cpu_flag(job):
        note("the job has no GPU, so the script gets --device cpu")
    if request.verb.is_sweep:
        return _perform_sweep(job)
    if request.verb.needs_checkpoint:
        from .supervise.tested import with_checkpoint

        job = with_checkpoint(job)
    elif request.verb.trains:
        job = _as_training(job, is_new=not earlier)
    point = _check_resumable(job, earlier) if earlier else None
    if request.dry_run:
        env = trust_variables(job) if point or job.trusts_checkpoint else {}
        return Reply.output(preview(job, earlier.folder if earlier else None, point, env))
    from .supervise import admission, detach

    run = admission.admit(job, earlier)
    if request.detach:
        detach.hand_over(job, run)
        return Reply.output(run.id)
    return _carry_out(job, run)


def resume(
    run: Run, changes: Mapping[str, object], args: Sequence[str] = (), after_dashes: bool = False
) -> Reply:
    from .supervise.resume import resumed_request

    return perform(resumed_request(run, changes, args, after_dashes), run)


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
        request = replace(run.request(), is_batch_job=run.record.batch)
        job = replace(prepare(request, run.record.trial), trusts_checkpoint=run.record.trusted)
        return _carry_out(job, run)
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
    from .sweep.admission import admit_sweep

    job = search.with_folder(job)
    trials = search.plan(job)
    if job.request.dry_run:
        return Reply.output(search.list_commands(trials))
    sweep = admit_sweep(job, trials)
    if job.request.detach and not job.launcher.queue:  # a queue takes the trials one by one
        detach.hand_over(job, sweep)
        return Reply.output(sweep.id)
    from .ui.live import sweep_display

    return search.carry_out(job, sweep, trials, sweep_display)


def _carry_out(job: Job, run: Run) -> Reply:
    if run.is_sweep:
        from .sweep import search
        from .ui.live import sweep_display

        return search.carry_out(job, run, search.plan(job), sweep_display)
    from .supervise.signals import Signals
    from .supervise.supervisor import Supervisor
    from .warm.client import Servers

    note(f"run {run.id}")
    with Signals(run.record.batch).handled() as signals, Servers() as servers:
        verdict = Supervisor(job, run, signals, servers).supervise()
    if (
        verdict.state is State.STOPPED
        and not verdict.cause
        and job.request.verb.can_resume
        and can_resume(job)
    ):
        verdict = verdict._replace(next_step=f"`mimtrain resume {run.id}` continues it.")
    return Reply(verdict.code or 0, verdict.about(f"run {run.id}"), interrupted_by=signals.stop)
