"""One process."""

from __future__ import annotations

from .base import Command, Launcher, Placement, Process, RankSpec
from .local import place_here, torch_and_mpi_leftovers


class Alone(Launcher):
    name = "none"
    sets_rank = False
    starts_warm = True
    is_one_keeper = True

    def place(self) -> Placement:
        self.refuse_nnodes()
        return place_here(self.request, self.dialect, one_process=True)

    def leftovers(self) -> list[str]:
        return torch_and_mpi_leftovers()

    def command(self, spec: RankSpec) -> Command:
        argv = spec.bare_script or [*spec.keeper, *spec.script]
        return Command([Process(argv)], ["0"], direct=True)


LAUNCHER = Alone
