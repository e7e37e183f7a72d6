"""A run's states, and the changes between them that are allowed."""

from __future__ import annotations

from enum import Enum


class State(str, Enum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    PRUNED = "pruned"  # by its sweep, for falling behind
    LOST = "lost"
    UNKNOWN = "unknown"  # only ever observed: its cluster cannot be asked

    def __str__(self) -> str:
        return str(self.value)

    @property
    def is_live(self) -> bool:
        """Not known to have ended."""
        return self in _LIVE

    @property
    def is_failure(self) -> bool:
        return self in (State.FAILED, State.LOST)

    def may_become(self, other: State) -> bool:
        """An ending is never rewritten: a run that has ended can only be opened again."""
        return self.is_live or other is State.PENDING


_LIVE = frozenset({State.PENDING, State.RUNNING, State.UNKNOWN})


class StopReason(str, Enum):
    """Why ranks that had not failed were told to end. The first three are signals to mimtrain."""

    INT = "INT"
    TERM = "TERM"
    HUP = "HUP"
    REQUEST = "request"  # `mimtrain stop`
    TIME_LIMIT = "time limit"

    @property
    def is_signal(self) -> bool:
        return self in (StopReason.INT, StopReason.TERM, StopReason.HUP)

    @property
    def exit_code(self) -> int:
        return {StopReason.HUP: 129, StopReason.INT: 130}.get(self, TERMINATED)


REFUSED = 2
STALLED = 124  # as timeout(1) exits
KILLED = 137
TERMINATED = 143
