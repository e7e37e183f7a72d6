"""The one loop of a sweep, whether its trials run here or in a cluster's queue."""

from __future__ import annotations

import time
from collections import deque
from contextlib import closing
from typing import NamedTuple, Protocol, Sequence

from ..model.states import State, StopReason
from ..model.verdict import Verdict
from ..plan.job import Job
from ..records.run import Run
from ..supervise.signals import Signals
from ..supervise.supervisor import HEARTBEAT_SECONDS
from .progress import Change, Progress


class Task(NamedTuple):
    """A trial that is still to be run."""

    job: Job
    run: Run


class Executor(Protocol):
    """Where trials run."""

    @property
    def is_busy(self) -> bool:
        """Whether a trial that it took has not been reported as ended."""

    def take(self, waiting: deque[Task]) -> None:
        """Remove from the front, and start, as many as there is room for."""

    def changes(self) -> list[Change]:
        """Waits briefly for trials to start or end."""

    def stop(self, now: bool) -> None:
        """Every trial that it took. It is called again and again."""

    def close(self) -> None:
        """Nothing that it started outlives this."""


def _put_last_point_first(waiting: deque[Task], progress: Progress) -> None:
    first, last = waiting[0].run.trial.point, waiting[-1].run.trial.point
    if last == progress.last_point and first != last and progress.wants_last_point():
        waiting.rotate()


def schedule(
    sweep: Run, tasks: Sequence[Task], executor: Executor, progress: Progress, signals: Signals
) -> None:
    waiting = deque(tasks)
    next_beat = 0.0
    with closing(executor), sweep.watching_for_stop(reopen_every=2):
        while True:
            request = sweep.stop_request()
            if request:
                signals.ask_to_stop(StopReason.REQUEST, request.now)
            if signals.stop:
                executor.stop(signals.kill)
            elif waiting and not progress.common_failure():
                _put_last_point_first(waiting, progress)
                executor.take(waiting)
            else:
                executor.take(deque())
            if not executor.is_busy:
                break
            for change in executor.changes():
                progress.add(change)
            signals.suspend_if_asked()
            if time.monotonic() > next_beat:
                next_beat = time.monotonic() + HEARTBEAT_SECONDS
                sweep.heartbeat()
    for task in waiting:
        task.run.change_state(Verdict(State.STOPPED, None, "stopped before it started"))
