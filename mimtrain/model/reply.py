"""What a command answers: the CLI prints it and exits, and the API returns it."""

from __future__ import annotations

from typing import NamedTuple

from .results import SweepResults
from .states import StopReason


class Reply(NamedTuple):
    code: int
    message: str
    is_output: bool = False  # a command or an id for stdout, not a verdict
    interrupted_by: StopReason | None = None
    results: SweepResults | None = None
    record: str | None = None  # the run's folder

    @classmethod
    def output(cls, text: str, record: str | None = None) -> Reply:
        return cls(0, text, is_output=True, record=record)
