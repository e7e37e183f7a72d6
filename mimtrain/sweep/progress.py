"""What a running sweep knows of its trials, for whoever shows them."""

from __future__ import annotations

import re
from collections import Counter
from typing import Sequence

from ..notes import note
from ..records.store import Run
from .grid import label

SAME_FAILURES = 3


def trial_name(run: Run) -> str:
    request = run.data["request"]
    tag = "seed" if request["seed"] is not None else "repeat"
    return label({**request["overrides"], **({tag: request[tag]} if request[tag] is not None else {})})


def error_line(verdict: str) -> str:
    lines = [line for line in verdict.splitlines() if re.match(r"  \S", line)] or verdict.splitlines()[:1]
    return lines[-1].strip() if lines else ""


def gist(verdict: str) -> str:
    """Without what differs between two trials that fail alike."""
    return re.sub(r"\S*/\S*|rank \d+ on \S+|0x\w+", "", error_line(verdict))


class Progress:
    def __init__(self, total: int, succeeded: int) -> None:
        self.total = total
        self.counts = Counter({"succeeded": succeeded})
        self.active: dict[str, tuple[Run, Sequence[str]]] = {}
        self.failures: list[tuple[str, str]] = []  # point, verdict
        self.points = 1

    @property
    def done(self) -> int:
        return sum(self.counts.values())

    def started(self, run: Run, devices: Sequence[str]) -> None:
        self.active[run.id] = run, devices
        note(
            f"started {trial_name(run)}"
            + (f" on GPU {','.join(devices)}" if devices else "")
            + f" ({run.id})"
        )

    def ended(self, run: Run, state: str, verdict: str) -> None:
        self.active.pop(run.id, None)
        self.counts[state] += 1
        why = ""
        if state in ("failed", "lost"):
            self.failures.append((label(run.data["request"]["overrides"]), verdict))
            why = f": {error_line(verdict)} (`mimtrain show {run.id}`)"
        note(f"[{self.done}/{self.total}] {state} {trial_name(run)}{why}")

    def common_failure(self) -> str | None:
        """The verdict, if the first few trials all failed with it. One bad point's repeats do not count."""
        if self.counts["succeeded"] or len(self.failures) < SAME_FAILURES:
            return None
        if self.points > 1 and len({point for point, _ in self.failures}) == 1:
            return None
        return self.failures[0][1] if len({gist(verdict) for _, verdict in self.failures}) == 1 else None
