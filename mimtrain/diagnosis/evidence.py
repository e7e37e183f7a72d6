"""Everything that is known about how an attempt went."""

from __future__ import annotations

from typing import Mapping, NamedTuple

from ..model.states import StopReason
from ..rank.messages import Report
from ..rank.slots import AttemptFolder


class Evidence(NamedTuple):
    folder: AttemptFolder
    reports: Mapping[str, Report]  # by rank
    stop: StopReason | None = None
    stalled_for: float = 0
    launcher: str = ""  # the program between us and the keepers, if there is one
    launcher_code: int = 0
    launcher_output: str = ""
    launcher_ended_by_us: bool = False
    job: str | None = None  # the cluster's number for it

    @property
    def signalled_from_outside(self) -> list[str]:
        return [rank for rank, report in self.reports.items() if report.outside_signal]
