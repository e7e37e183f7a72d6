"""A sweep's results, as `--json` prints them."""

from __future__ import annotations

from typing import Mapping, Sequence

from ..rank.message import Message
from .states import State


class TrialResult(Message):
    id: str
    point: Mapping[str, str]
    seed: int | None
    repeat: int | None
    state: State
    exit_code: int | None
    value: float | None
    step: float | None  # of a pruned one's value
    work_dir: str | None


class PointResult(Message):
    point: Mapping[str, str]
    mean: float | None
    std: float | None
    values: Sequence[float]
    succeeded: int
    failed: int
    unfinished: int
    pruned: int
    early_value: float | None  # of those that were pruned, which is never ranked
    pruned_at: float | None  # the step of that value


class Spending(Message):
    """In seconds, of each GPU if there were any."""

    used: float
    saved: float  # by pruning; an estimate
    on_gpus: bool


class SweepResults(Message):
    id: str
    metric: str | None
    goal: str | None
    rank_by: str
    from_output: bool  # whether the values were read from what the trials printed
    counts: Mapping[str, int]  # of trials, by state
    points: Sequence[PointResult]  # best first
    best: TrialResult | None
    best_command: str | None  # trains the best point again
    spending: Spending
    trials: Sequence[TrialResult]
    csv: str | None
    problem: str | None
    warning: str | None  # that the ranking means nothing

    def ranked(self) -> list[tuple[int | None, PointResult]]:
        """Each point with its place, which only a value and a goal can give it."""
        return [
            (place if self.best and point.mean is not None else None, point)
            for place, point in enumerate(self.points, 1)
        ]

    @property
    def keys(self) -> list[str]:
        """Those that were searched."""
        return list(self.points[0].point) if self.points else []
