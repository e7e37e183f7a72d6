"""A sweep from its job to its results. The same request again takes up the same sweep."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Callable, ContextManager, Mapping, Sequence

from ..errors import Refusal
from ..model.options import Request
from ..model.reply import Reply
from ..model.states import TERMINATED, State, StopReason
from ..model.trial import Trial
from ..model.verdict import Verdict
from ..notes import listening, note
from ..plan.command import check_spellable
from ..plan.job import Job
from ..plan.preview import preview
from ..records import claims
from ..records.run import Run
from ..records.snapshot import snapshot_of
from ..supervise.signals import Signals
from . import in_queue
from .axes import parse_axes
from .grid import make_trials
from .local import LocalExecutor, make_pool, on_devices
from .progress import Progress
from .ranking import results, save_csv
from .scheduler import Executor, Task, schedule
from .trials import open_trial

Display = Callable[[Progress], ContextManager[object]]


def with_folder(job: Job) -> Job:
    given = job.request.work_dir or job.arguments().given("work_dir") or f"work_dirs/{job.stem}_search"
    return replace(job, request=replace(job.request, work_dir=os.path.normpath(os.path.expanduser(given))))


def plan(job: Job) -> dict[str, Job]:
    """Each trial's job, by its key."""
    if job.place.is_partial:
        raise Refusal("A sweep cannot span hosts that are started by hand.", "Use --launcher slurm.")
    trials = make_trials(job)
    check_spellable(next(iter(trials.values())))
    return trials


def with_example_point(job: Job, sweep: Request) -> Job:
    """For a dry run, a point that is yet to be sampled shows its ranges."""
    if not job.trial or job.trial.number is None:
        return job
    point = {key: "|".join(values) for key, values in parse_axes(sweep.search_args).items()}
    point = {
        key: "true" if value.lower() in ("true|false", "false|true") else value
        for key, value in point.items()
    }
    return replace(job, trial=Trial.from_json({**vars(job.trial), "point": point}))


def list_commands(sweep: Request, trials: Mapping[str, Job]) -> str:
    jobs = [with_example_point(job, sweep) for job in trials.values()]
    if not jobs[0].launcher.queue:
        pool = make_pool(jobs[0], len(jobs))
        leases = list(iter(pool.lease, None))
        jobs = [on_devices(job, leases[index % len(leases)], pool) for index, job in enumerate(jobs)]
    with listening(None):
        return "\n".join(map(preview, jobs))


def carry_out(job: Job, sweep: Run, trials: Mapping[str, Job], display: Display) -> Reply:
    queue = job.launcher.queue
    with Signals().handled() as signals:
        try:
            tasks = _open_trials(sweep, trials)
            if queue and tasks and job.request.detach:
                submissions = in_queue.submit(queue, job, sweep, [task.run for task in tasks])
                note(f"submitted as {queue.title} job {', '.join(submissions)}")
                return Reply.output(sweep.id)
            progress = Progress(
                [each.trial for each in trials.values() if each.trial], len(trials) - len(tasks)
            )
            with display(progress):
                schedule(sweep, tasks, _executor(job, sweep, tasks, signals), progress, signals)
        except Refusal as refusal:
            sweep.change_state(Verdict.refused(refusal))
            raise
    reply = _conclude(sweep, progress, signals.stop)
    return Reply.output(sweep.id) if job.request.detach else reply


def _open_trials(sweep: Run, trials: Mapping[str, Job]) -> list[Task]:
    snapshot = snapshot_of(sweep)
    opened = [
        open_trial(replace(job, snapshot=snapshot), sweep.trial_folder(key)) for key, job in trials.items()
    ]
    tasks = [task for task in opened if task]
    sweep.record.trials = list(trials)
    sweep.change_state(Verdict(State.RUNNING))
    line = f"sweep {sweep.id}: {len(trials)} trials"
    if len(tasks) < len(trials):
        line += f", {len(trials) - len(tasks)} already done"
    note(line)
    return tasks


def _executor(job: Job, sweep: Run, tasks: Sequence[Task], signals: Signals) -> Executor:
    if job.launcher.queue:
        return in_queue.QueueExecutor(job.launcher.queue, job, sweep)
    return LocalExecutor(make_pool(job, len(tasks)), sweep, signals)


def _conclude(sweep: Run, progress: Progress, stop: StopReason | None) -> Reply:
    found = results(sweep)
    save_csv(found)
    counts = ", ".join(f"{count} {state}" for state, count in sorted(found.counts.items(), reverse=True))
    common = progress.common_failure()
    if stop or sweep.stop_request():
        verdict = Verdict(State.STOPPED, stop.exit_code if stop else TERMINATED, counts)
    elif common:
        verdict = Verdict(
            State.FAILED, 1, f"{counts}. The first trials all failed alike:", afterword=common.text()
        )
    elif all(trial.is_settled for trial in sweep.trials()):
        verdict = Verdict(State.SUCCEEDED, 0, counts)
    else:
        verdict = Verdict(State.FAILED, 1, counts)
    sweep.record.result = [found.metric, found.points[0].mean] if found.best else []
    sweep.change_state(verdict)
    if sweep.work_dir:
        claims.release(sweep.work_dir, sweep)
    message = f"sweep {sweep.id} {verdict.state}: {verdict.text()}"
    return Reply(verdict.code or 0, message, interrupted_by=stop, results=found)
