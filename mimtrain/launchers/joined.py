"""One rank of a job that the user's own mpirun or srun has started."""

from __future__ import annotations

import os
import zlib
from typing import Mapping

from .. import host
from ..codebase.program import Program
from ..errors import Refusal
from ..model.options import Request
from ..rank.identity import rank_variables
from .base import Command, Launcher, Placement, Process, RankSpec, numbered

LAUNCH_OPTIONS = {"launcher", "gpus", "nproc", "devices", "nnodes", "partition", "hosts", "hostfile"}
JOB_NAMES = ("SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid")


def outer_launcher(env: Mapping[str, str]) -> str:
    """`mpi` or `slurm`, if this process is one of several tasks that the user's own launcher started."""
    if int(env.get("OMPI_COMM_WORLD_SIZE", 1)) > 1 and "OMPI_COMM_WORLD_LOCAL_SIZE" in env:
        return "mpi"
    if int(env.get("PMI_SIZE", 1)) > 1 and "MPI_LOCALRANKID" in env:
        return "mpi"
    # In an `srun --pty` shell the other tasks are idle.
    if int(env.get("SLURM_STEP_NUM_TASKS", 1)) > 1 and "SLURM_PROCID" in env and "SLURM_PTY_PORT" not in env:
        return "slurm"
    return ""


def applies(request: Request) -> bool:
    if request.verb.is_sweep or LAUNCH_OPTIONS & set(request.typed):
        return False
    return bool(outer_launcher(os.environ))


class Joined(Launcher):
    name = "joined"

    def __init__(self, request: Request, program: Program) -> None:
        super().__init__(request, program)
        self.convention = outer_launcher(os.environ)

    def place(self) -> Placement:
        variables = {**os.environ, **rank_variables(self.convention, os.environ)}
        master = self.request.master_addr or variables.get("MASTER_ADDR")
        if not master:
            raise Refusal("These MPI tasks are on several hosts.", "Pass --master-addr with rank 0's host.")
        ranks = int(variables["WORLD_SIZE"])
        return Placement(
            ranks,
            nodes=max(1, ranks // int(variables["LOCAL_WORLD_SIZE"])),
            on_cpu=not host.visible_devices(),
            master_addr=master,
            first_rank=int(variables["RANK"]),
            is_partial=True,
        )

    def port(self, place: Placement) -> int:
        """Every task must come to the same number by itself."""
        if os.environ.get("MASTER_PORT"):
            return int(os.environ["MASTER_PORT"])
        shared = [os.environ[name] for name in JOB_NAMES if name in os.environ]
        if not shared:
            shared = [str(os.getppid())] if place.nodes == 1 else self.request.words()
        return host.PORTS[zlib.crc32(ascii(shared).encode()) % len(host.PORTS)]

    def leftovers(self) -> list[str]:
        return []

    def command(self, spec: RankSpec) -> Command:
        argv = [*spec.keeper, f"--from={self.convention}", *spec.script]
        # MPI hands its tasks descriptors.
        return Command([Process(argv)], numbered(1, spec.place.first_rank), direct=True, inherits_files=True)


LAUNCHER = Joined
