"""One process for each device, with no torch needed."""

from __future__ import annotations

from .base import Command, Launch, Process, numbered


def command(launch: Launch) -> Command:
    ranks = numbered(launch.place.ranks)
    sizes = dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(len(ranks)))
    processes = [
        Process([*launch.keeper, *launch.script], {"RANK": rank, "LOCAL_RANK": rank, **sizes})
        for rank in ranks
    ]
    if launch.scheduler:
        processes.append(Process([*launch.scheduler, "--name=scheduler", *launch.script], sizes))
        ranks.append("scheduler")
    return Command(processes, ranks, direct=True)
