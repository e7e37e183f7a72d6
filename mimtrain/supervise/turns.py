"""Which devices a run gets, and whether it is its turn. A pure policy."""

from __future__ import annotations

from typing import Collection, NamedTuple, Sequence


class Ticket(NamedTuple):
    """A place in the machine's queue. They sort by when they were taken."""

    moment: int
    run: str
    user: str
    wanted: int
    pool: Sequence[str]  # empty for any device


def ahead_of(own: Ticket, tickets: Sequence[Ticket]) -> list[Ticket]:
    """The earlier ones that could use a device that this one could. None is overtaken, so none starves."""
    earlier = [other for other in tickets if other[:2] < own[:2]]
    return [other for other in earlier if not other.pool or not own.pool or set(other.pool) & set(own.pool)]


def choose(pool: Sequence[str], count: int, users: Sequence[str], busy: Collection[str]) -> list[str]:
    """The least used. `users` has a device once for each lease on it, and `busy` those of other programs."""
    chosen = sorted(pool, key=lambda device: users.count(device) + (device in busy))[:count]
    return [device for device in pool if device in chosen]
