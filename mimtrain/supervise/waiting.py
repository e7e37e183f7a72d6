"""What a run may wait for before it starts: another run's success, and free devices."""

from __future__ import annotations

import time
from dataclasses import replace

from ..errors import Refusal
from ..model.states import TERMINATED, State, StopReason
from ..model.verdict import Verdict
from ..notes import note
from ..plan.job import Job
from ..records.observer import Observer
from ..records.run import Run
from ..records.store import find_run
from .leasing import Claimant, Holding
from .signals import Signals


def with_forerunner(job: Job) -> Job:
    """With `after` as a whole id, and as the cluster's job to wait for where there is one."""
    first = find_run(job.cwd, job.request.after)
    state = Observer().status(first).state
    if not state.is_live and state is not State.SUCCEEDED:
        raise Refusal(f"Run {first.id} has ended as {state}, so nothing can follow it.", "Resume it first.")
    job = replace(job, request=replace(job.request, after=first.id))
    if not state.is_live or not (job.request.detach and job.launcher.queue):
        return job
    if not first.batch_job():
        raise Refusal(
            f"Run {first.id} is not a batch job, so the cluster cannot wait for it.", "Leave out --detach."
        )
    return replace(job, after_jobs=str(first.batch_job()).split(","))


def await_forerunner(job: Job, run: Run, signals: Signals) -> Verdict | None:
    """The verdict for a run that is not to start."""
    first, observer = find_run(job.cwd, job.request.after), Observer()
    if observer.status(first).state.is_live:
        note(f"waiting for run {first.id}")
        run.change_state(Verdict(State.PENDING, headline=f"after {first.id}"))
    while True:
        first.reload()
        state = observer.status(first).state
        if signals.stop or run.stop_request():
            return stopped_before_start(signals)
        if not state.is_live:
            return (
                None
                if state is State.SUCCEEDED
                else Verdict(State.STOPPED, TERMINATED, f"stopped, since run {first.id} ended as {state}")
            )
        run.heartbeat()
        time.sleep(0.5)


def await_devices(job: Job, run: Run, signals: Signals) -> Holding | None:
    """None if it is stopped first."""
    claimant = Claimant(run.id, job.place.pool, len(job.place.devices))
    if not job.request.queue:
        holding = claimant.take_now(run.id, job.place.pool)
        if holding.shared_with:
            note(f"sharing {'; '.join(holding.shared_with)}; --queue would wait")
        return holding
    while not (signals.stop or run.stop_request()):
        turn = claimant.take_in_turn(run.id, job.place.pool)
        if turn:
            return turn
        if claimant.reason != run.record.verdict:
            note(f"waiting: {claimant.reason}")
            run.change_state(Verdict(State.PENDING, headline=claimant.reason))
        run.heartbeat()
        time.sleep(0.25)
    claimant.leave_queue()
    return None


def stopped_before_start(signals: Signals) -> Verdict:
    return Verdict(State.STOPPED, (signals.stop or StopReason.REQUEST).exit_code, "stopped before it started")
