"""How far a sweep is, and whether its trials all fail for one reason."""

from __future__ import annotations

import re
from collections import Counter
from typing import Mapping, NamedTuple, Sequence

from ..model.states import State
from ..model.trial import Trial
from ..model.verdict import Verdict
from ..notes import note
from ..records.run import Run

SAME_FAILURES = 3


class Change(NamedTuple):
    """A trial is running, or has ended."""

    run: Run
    status: Verdict
    devices: Sequence[str] = ()


class Failure(NamedTuple):
    point: Mapping[str, str]
    verdict: Verdict


def _exception(verdict: Verdict) -> str | None:
    """Without the addresses that differ between two trials that fail alike."""
    return re.sub(r"0x\w+", "", verdict.error) if verdict.raised else None


class Progress:
    def __init__(self, trials: Sequence[Trial], succeeded: int = 0) -> None:
        self.total = len(trials)
        self.last_point = trials[-1].point
        self.varied = [key for key in self.last_point if len({trial.point.get(key) for trial in trials}) > 1]
        self.counts = Counter({State.SUCCEEDED: succeeded})
        self.active: dict[str, Change] = {}
        self.failures: list[Failure] = []
        self.notes_starts = True  # a live table shows them instead

    @property
    def done(self) -> int:
        return sum(self.counts.values())

    def add(self, change: Change) -> None:
        run, status = change.run, change.status
        if status.state.is_live:
            if run.id not in self.active and self.notes_starts:
                where = f" on GPU {','.join(change.devices)}" if change.devices else ""
                note(f"started {run.trial.label()}{where} ({run.id})")
            self.active[run.id] = change
            return
        self.active.pop(run.id, None)
        self.count(run.trial, status)
        line = f"[{self.done}/{self.total}] {status.state} {run.trial.label()}"
        if status.state.is_failure:
            line += f": {status.error or status.headline} (`mimtrain show {run.id}`)"
        note(line)

    def count(self, trial: Trial, verdict: Verdict) -> None:
        """One that has ended."""
        self.counts[verdict.state] += 1
        if verdict.state.is_failure:
            self.failures.append(Failure(trial.point, verdict))

    def _all_fail_alike(self, at_least: int) -> bool:
        if self.counts[State.SUCCEEDED] or len(self.failures) < at_least:
            return False
        exceptions = {_exception(failure.verdict) for failure in self.failures}
        return len(exceptions) == 1 and None not in exceptions

    def _last_point_failed(self) -> bool:
        is_sampled = not self.last_point  # or there is only one
        return is_sampled or any(failure.point == self.last_point for failure in self.failures)

    def wants_last_point(self) -> bool:
        """The first points may only be a bad corner of the grid, which the opposite corner would show."""
        is_running = any(change.run.trial.point == self.last_point for change in self.active.values())
        return self._all_fail_alike(SAME_FAILURES - 1) and not self._last_point_failed() and not is_running

    def common_failure(self) -> Verdict | None:
        """If one exception has struck every trial so far, at both ends of the grid and in every key."""
        if not self._all_fail_alike(SAME_FAILURES) or not self._last_point_failed():
            return None
        for key in self.varied:
            if len({failure.point.get(key) for failure in self.failures}) == 1:
                return None
        return self.failures[0].verdict
