"""Asynchronous successive halving. A pure policy."""

from __future__ import annotations

from typing import Sequence

FACTOR = 3  # one in this many goes on from each rung
MOST_RUNGS = 3
IDLE_LOOK_SECONDS = 0.25  # a look with no log to read is quick, but still asks the file server


def rungs_of(steps: Sequence[float]) -> list[float]:
    """From the steps at which a finished trial logged: a third of the way, a ninth, and so on."""
    counts = {-(-len(steps) // FACTOR**power) for power in range(1, MOST_RUNGS + 1)}
    return sorted(steps[count - 1] for count in counts if 0 < count < len(steps))


def falls_behind(value: float, rivals: Sequence[float], goal: str) -> bool:
    """`rivals` are the other points' values at the same step."""
    if len(rivals) < FACTOR - 1:
        return False
    better = sum(rival < value if goal == "min" else rival > value for rival in rivals)
    return better >= max(1, (len(rivals) + 1) // FACTOR)


def time_to_next_look(reading: float, age: float) -> float:
    """A trial runs a twentieth past a rung unseen, if reading its logs then takes 2 to 20% of the time."""
    affordable = min(max(age / 20, 5 * reading), 50 * reading)
    return max(affordable, min(age / 20, IDLE_LOOK_SECONDS))
