"""Where a run really stands: what its record says, held against its supervisor or its batch job."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import Mapping

from .. import launchers
from ..launchers.queue import Queue
from ..model.states import TERMINATED, State
from ..model.verdict import Verdict
from .run import RECORD, Run

SILENT_FOR_TOO_LONG = 90  # seconds without a heartbeat from another host
# A sweep with no supervisor is in the first of these states that one of its trials is in.
SWEEP_STATES = (State.RUNNING, State.PENDING, State.FAILED, State.LOST, State.STOPPED)


def queue_of(run: Run) -> Queue:
    """For a run that has a batch job."""
    queue = launchers.named(run.record.launcher).queue
    assert queue
    return queue


def _supervisor_is_alive(run: Run) -> bool:
    owner = run.record.owner
    if owner and owner.is_on_this_host:
        return owner.is_alive()
    with suppress(OSError):
        return time.time() - os.stat(run.folder / RECORD).st_mtime < SILENT_FOR_TOO_LONG
    return False


class Observer:
    """Asks a cluster once at most, however many runs it is shown."""

    def __init__(self) -> None:
        self._answers: dict[Queue, Mapping[str, Verdict] | None] = {}

    def status(self, run: Run) -> Verdict:
        """The headline is a pending run's reason, or an ended one's whole verdict."""
        status = self._status(run)
        if status.state.is_live or not run.state.is_live:
            return status
        run.reload()  # it may have ended well between our read and our look for its supervisor
        return self._status(run)

    def _status(self, run: Run) -> Verdict:
        record = run.record
        if not record.state.is_live:
            return Verdict(record.state, record.exit_code, record.verdict, error=record.error)
        job = run.batch_job()
        if job and run.is_sweep:
            return self._of_trials(run)
        if job:
            return self._of_batch_job(run, job)
        if _supervisor_is_alive(run):
            return Verdict(record.state)
        if run.stop_request():
            return Verdict(State.STOPPED, TERMINATED, "stopped")
        return Verdict(State.LOST, None, "Its supervisor was killed. `mimtrain resume` continues it.")

    def _of_batch_job(self, run: Run, job: str) -> Verdict:
        queue = queue_of(run)
        if queue not in self._answers:
            self._answers[queue] = queue.jobs()
        jobs = self._answers[queue]
        if jobs is None:
            is_live = run.state is State.PENDING or _supervisor_is_alive(run)
            return Verdict(run.state if is_live else State.LOST, None, f"{queue.title} did not answer")
        status = jobs.get(job, Verdict(State.LOST, None, f"{queue.title} job {job} ended without a verdict."))
        if status.state.is_live or status.state is State.STOPPED:
            return status
        if run.stop_request():
            return Verdict(State.STOPPED, TERMINATED, f"{queue.title} job {job} was cancelled.")
        return status._replace(log=str(run.supervisor_log))

    def _of_trials(self, sweep: Run) -> Verdict:
        states = {self.status(trial).state for trial in sweep.trials()}
        for state in SWEEP_STATES:
            if state in states:
                return Verdict(state, None if state.is_live else 1)
        return Verdict(State.SUCCEEDED, 0)


def is_live(run: Run) -> bool:
    return Observer().status(run).state.is_live
