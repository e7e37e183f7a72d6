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


def _gist(verdict: Verdict) -> str:
    """Without the paths and addresses that differ between two trials that fail alike."""
    return re.sub(r"\S*/\S*|0x\w+", "", verdict.error or verdict.headline)


class Progress:
    def __init__(self, trials: Sequence[Trial], succeeded: int = 0) -> None:
        self.total = len(trials)
        self.has_one_point = all(trial.point == trials[0].point for trial in trials)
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

    def common_failure(self) -> Verdict | None:
        """If the first few trials all failed with it. One bad point's repeats do not count."""
        if self.counts[State.SUCCEEDED] or len(self.failures) < SAME_FAILURES:
            return None
        first = self.failures[0]
        if not self.has_one_point and all(failure.point == first.point for failure in self.failures):
            return None
        if all(_gist(failure.verdict) == _gist(first.verdict) for failure in self.failures):
            return first.verdict
        return None
