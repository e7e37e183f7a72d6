"""Where a run stands and why. It becomes text in one place, and no code reads that text."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from ..errors import Refusal
from .causes import Cause
from .states import REFUSED, State


class Verdict(NamedTuple):
    state: State
    code: int | None = None
    headline: str = ""
    details: Sequence[str] = ()  # a traceback, or stacks
    log: str = ""
    next_step: str = ""
    cause: Cause | None = None
    error: str = ""  # what went wrong, in one line that names no rank or host
    afterword: str = ""
    raised: bool = False  # whether `error` is an exception, and not just the script's last words

    @classmethod
    def refused(cls, refusal: Refusal) -> Verdict:
        return cls(State.FAILED, REFUSED, refusal.cause, next_step=refusal.next_step, error=refusal.cause)

    @property
    def cause_name(self) -> str | None:
        return self.cause.name if self.cause else None

    def text(self) -> str:
        lines = [self.headline, *(f"  {line}" for line in self.details)]
        if self.log:
            lines.append(f"Log: {self.log}")
        if self.next_step:
            lines.append(f"Next: {self.next_step}")
        if self.afterword:
            lines.append(self.afterword)
        return "\n".join(lines)

    def about(self, subject: str) -> str:
        """Such as `run ID failed: ...`. The headline of a plain success or stop already has its state."""
        if self.state is State.SUCCEEDED or (self.state is State.STOPPED and not self.cause):
            return f"{subject} {self.text()}"
        return f"{subject} {self.state}: {self.text()}"
