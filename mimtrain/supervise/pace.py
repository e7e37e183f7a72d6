"""How often a supervisor and its keepers look at their files. A pure policy."""

from __future__ import annotations

from typing import NamedTuple


class Pace(NamedTuple):
    poll: float  # the supervisor's
    keeper_poll: float  # on one host a keeper is woken for each order, and this is only a fallback
    heartbeat: float
    reopen_every: float | None  # None where every process is on one host

    @property
    def news_delay(self) -> float:
        """The longest that output can take to show in a report."""
        return self.heartbeat + self.poll + self.keeper_poll + (self.reopen_every or 0)


def pace_for(ranks: int, is_on_this_host: bool, stall_timeout: float) -> Pace:
    heartbeat = min(10, stall_timeout / 8 or 10)
    if not is_on_this_host:
        return Pace(0.25, 0.5, heartbeat, heartbeat)
    return Pace(min(max(0.05, ranks / 500), 0.5), min(max(0.1, ranks / 25), heartbeat), heartbeat, None)
