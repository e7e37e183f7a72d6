"""torch.distributed.run, in the spelling that torch 1.13 and every later release take."""

from __future__ import annotations

import os
import sys
from dataclasses import replace

from ..errors import Refusal
from ..rank import LOOPBACK_AGENT
from ..rank.identity import LOOPBACK
from ..rank.messages import OnFailure
from .base import Command, Launcher, Placement, Process, RankSpec, numbered
from .local import place_here, torch_and_mpi_leftovers

SHARED_PORT = 29500  # hosts that are started by hand cannot agree on a free one


class Torchrun(Launcher):
    name = "pytorch"
    program = "torchrun"
    always_distributed = True
    starts_warm = True
    imports_torch = True

    def place(self) -> Placement:
        self.refuse_own_ranks()
        request = self.request
        here = place_here(request, self.dialect)
        nodes = request.nnodes or 1
        if request.node_rank >= nodes:
            raise Refusal(
                f"--node-rank {request.node_rank} needs more than {nodes} host(s).", "Check --nnodes."
            )
        if nodes > 1:
            here = replace(here, master_addr=request.master_addr or os.environ.get("MASTER_ADDR"))
        if not here.master_addr:
            raise Refusal(
                "--nnodes needs --master-addr.", "Give the address of the host that has --node-rank 0."
            )
        first_rank = here.ranks * request.node_rank
        return replace(
            here, ranks=here.ranks * nodes, nodes=nodes, first_rank=first_rank, is_partial=nodes > 1
        )

    def port(self, place: Placement) -> int:
        if place.is_partial and not os.environ.get("MASTER_PORT", "").isdecimal():
            return self.request.port or SHARED_PORT
        return self.request.port or super().port(place)

    def leftovers(self) -> list[str]:
        return torch_and_mpi_leftovers()

    def command(self, spec: RankSpec) -> Command:
        place = spec.place
        argv = [sys.executable, "-m", "torch.distributed.run"]
        if place.master_addr == LOOPBACK and not place.is_partial and spec.is_supervised:
            argv = [sys.executable, LOOPBACK_AGENT]
        argv += [f"--nnodes={place.nodes}", f"--nproc_per_node={place.ranks_per_node}"]
        argv += [f"--node_rank={self.request.node_rank}", f"--master_addr={place.master_addr}"]
        argv += [f"--master_port={spec.port}", "--monitor_interval=0.1", *self.request.torchrun_args]
        program, *arguments = spec.bare_script or [*spec.keeper, *spec.script]
        if spec.bare_script and "-m" not in arguments[:2]:
            _unbuffered, program, *arguments = arguments  # torchrun adds `python -u` itself
        else:
            argv.append("--no_python")
        # Without `--`, torchrun takes a script's --log for an abbreviation of its own flag.
        argv += ["--", program, *(word.replace("$", "$$") for word in arguments)]
        ranks = numbered(place.ranks_per_node, place.first_rank)
        return Command([Process(argv)], ranks, on_failure=OnFailure.HIDE, prints_traceback=True)


LAUNCHER = Torchrun
