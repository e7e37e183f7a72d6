"""One rank of a job that something else has started."""

from __future__ import annotations

import os
from dataclasses import replace

from ..codebase.program import Program
from ..errors import Refusal
from ..model.options import Request
from .base import Command, Launcher, Placement, Process, RankSpec, numbered
from .local import place_here
from .outer import OuterJob, shared_port


class Joined(Launcher):
    name = "joined"

    def __init__(self, request: Request, program: Program, outer: OuterJob) -> None:
        super().__init__(request, program)
        self.outer = outer
        self.convention = outer.source

    def place(self) -> Placement:
        request, outer = self.request, self.outer
        master = request.master_addr or outer.address
        if not master:
            raise Refusal("These MPI tasks are on several hosts.", "Pass --master-addr with rank 0's host.")
        # The job has given out the devices, so only --devices and `--gpus 0` narrow them.
        count = 0 if request.gpus == 0 else None
        here = place_here(replace(request, gpus=count, nproc=1), self.dialect)
        return replace(
            here,
            ranks=outer.members,
            nodes=max(1, outer.members // outer.on_this_host),
            master_addr=master,
            first_rank=outer.number,
            is_partial=True,
            pool=(),
            threads=None if outer.source else here.threads,
        )

    def port(self, place: Placement) -> int:
        return shared_port(self.outer, self.request)

    def leftovers(self) -> list[str]:
        return []

    def command(self, spec: RankSpec) -> Command:
        if self.convention:
            process = Process([*spec.keeper, f"--from={self.convention}", *spec.script])
        else:
            process = Process([*spec.keeper, *spec.script], {"LOCAL_RANK": os.environ.get("LOCAL_RANK", "0")})
        # MPI hands its tasks descriptors.
        return Command([process], numbered(1, spec.place.first_rank), direct=True, inherits_files=True)


LAUNCHER = Joined
