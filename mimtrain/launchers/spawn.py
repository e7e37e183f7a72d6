"""One process for each device, with no torch needed."""

from __future__ import annotations

from ..rank.messages import SCHEDULER
from .base import Command, Launcher, Placement, Process, RankSpec, numbered
from .local import place_here


class Spawner(Launcher):
    name = "spawn"
    starts_warm = True
    starts_scheduler = True

    def place(self) -> Placement:
        self.refuse_nnodes()
        starts_own_ranks = self.dialect.ranks == "script"
        return place_here(
            self.request, self.dialect, one_process=starts_own_ranks, fills=not starts_own_ranks
        )

    def command(self, spec: RankSpec) -> Command:
        ranks = numbered(spec.place.ranks)
        sizes = {"WORLD_SIZE": str(len(ranks)), "LOCAL_WORLD_SIZE": str(len(ranks))}
        processes = [
            Process([*spec.keeper, *spec.script], {"RANK": rank, "LOCAL_RANK": rank, **sizes})
            for rank in ranks
        ]
        if spec.scheduler:
            processes.append(Process([*spec.scheduler, f"--name={SCHEDULER}", *spec.script], sizes))
            ranks.append(SCHEDULER)
        return Command(processes, ranks, direct=True)


LAUNCHER = Spawner
