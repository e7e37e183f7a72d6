"""mpirun, from Open MPI or MPICH."""

from __future__ import annotations

import math
import os
import re
import shutil
import socket
from dataclasses import replace
from typing import Mapping

from .. import host
from ..errors import Refusal
from ..model.options import Request
from ..rank.identity import LOOPBACK
from ..rank.messages import OnFailure, Route
from .base import Command, Launcher, Placement, Process, RankSpec, numbered
from .hostfile import Host, read_hosts
from .local import place_here

# Open MPI gives other hosts only the variables that it is told to.
FORWARDED = re.compile(
    r"(NCCL|GLOO|TORCH|PYTORCH|UCX|FI|HF|HCCL|RCCL)_\w+|CUDA_(?!VISIBLE_DEVICES)\w+|(LD_LIBRARY_)?PATH|OMP_NUM_THREADS"
)


def deal(ranks: int, room: Mapping[str, int | None]) -> dict[str, int]:
    """Each host's ranks: evenly where they fit, else filling the hosts in order."""
    if not room:
        return {}
    even = math.ceil(ranks / len(room))
    fits_evenly = all(most is None or most >= even for most in room.values())
    counts, left = {}, ranks
    for name, most in room.items():
        share = even if fits_evenly else most or left
        if left:
            counts[name] = min(left, share)
            left -= counts[name]
    if left:
        raise Refusal(f"The hosts have room for {ranks - left} ranks, not {ranks}.", "Add hosts or slots.")
    return counts


def _is_open_mpi(request: Request) -> bool:
    """By the program's real name if that tells, since a dry run runs nothing that a project's file names."""
    real = os.path.basename(os.path.realpath(shutil.which(request.mpirun) or ""))
    if re.search("orterun|prterun|openmpi|hydra|mpich", real):
        return not re.search("hydra|mpich", real)
    if request.dry_run and request.mpirun != "mpirun" and "mpirun" not in request.typed:
        return True
    return bool(re.search(r"Open ?(MPI|RTE)", host.ask([request.mpirun, "--version"]).stdout))


class Mpirun(Launcher):
    name = "mpi"
    program = "mpirun"
    convention = "mpi"
    is_open_mpi = False
    hosts: Mapping[str, Host] = {}
    ranks_by_host: Mapping[str, int] = {}

    @classmethod
    def for_torchrun_counts(cls, request: Request, each: int) -> Request:
        return replace(request, nproc=each * max(1, len(read_hosts(request))))

    def place(self) -> Placement:
        request = self.request
        if not self.dialect.mpi_env:
            self.refuse_own_ranks()
        self.refuse_nnodes()
        if not shutil.which(request.mpirun):
            raise Refusal(
                f"{request.mpirun} is not on PATH.", "Install Open MPI or MPICH, or use --launcher spawn."
            )
        self.is_open_mpi = _is_open_mpi(request)
        self.hosts = read_hosts(request)
        slots = {name: each.slots for name, each in self.hosts.items()}
        if not slots and int(os.environ.get("SLURM_JOB_NUM_NODES", 1)) == 1:
            return place_here(request, self.dialect)
        return self._across_hosts(slots)

    def _across_hosts(self, slots: Mapping[str, int | None]) -> Placement:
        request = self.request
        devices = list(request.devices or ())
        usual = request.gpus_per_node or len(devices) or None
        room = {name: count or usual for name, count in slots.items()}
        ranks = request.nproc or request.gpus or sum(count or 1 for count in room.values()) or 1
        self.ranks_by_host = deal(ranks, room)
        return Placement(
            ranks,
            nodes=max(1, len(self.ranks_by_host)),
            gpus=ranks if request.gpus is None else request.gpus,
            on_cpu=request.gpus == 0,
            devices=devices,
            narrowed=request.gpus == 0 or bool(devices),
            master_addr=request.master_addr or self._first_host(),
            is_remote=bool(self.ranks_by_host),
        )

    def _first_host(self) -> str | None:
        if not self.ranks_by_host:
            return None
        if list(self.ranks_by_host) == ["localhost"]:
            return LOOPBACK
        name = next(iter(self.ranks_by_host)).rpartition("@")[2]
        if len(self.ranks_by_host) > 1 and os.environ.get("MASTER_ADDR"):
            return os.environ["MASTER_ADDR"]
        return socket.gethostname() if name == "localhost" else name

    def command(self, spec: RankSpec) -> Command:
        argv = [self.request.mpirun, "-n", str(spec.place.ranks)]
        if self.is_open_mpi:
            argv += self._open_mpi_flags(spec)
        files = {}
        if list(self.ranks_by_host) == ["localhost"] and not self.is_open_mpi:
            argv += ["-localhost", LOOPBACK]  # or its helpers look for it by this host's name
        if any(each.rest for each in self.hosts.values()):
            path = str(spec.folder / "hosts")
            lines = [
                self.hosts[name].line(count, self.is_open_mpi) for name, count in self.ranks_by_host.items()
            ]
            files[path] = "".join(lines)
            argv += ["--hostfile" if self.is_open_mpi else "-f", path]
        elif self.ranks_by_host:
            flag = "--host" if self.is_open_mpi else "-hosts"
            argv += [flag, ",".join(f"{name}:{count}" for name, count in self.ranks_by_host.items())]
        argv += [*self.request.mpi_args, *spec.keeper, "--from=mpi", *spec.script]
        ranks = numbered(spec.place.ranks)
        return Command([Process(argv)], ranks, on_failure=OnFailure.HIDE, route=Route.BYPASS, files=files)

    def _open_mpi_flags(self, spec: RankSpec) -> list[str]:
        flags = ["--allow-run-as-root", "--oversubscribe"]
        if "--bind-to" not in self.request.mpi_args:
            flags += ["--bind-to", "none"]  # its default gives a rank and all its workers one core
        names = [*spec.variables, *(filter(FORWARDED.fullmatch, os.environ) if self.ranks_by_host else ())]
        for name in dict.fromkeys(names):  # MPICH passes on the whole environment by itself
            flags += ["-x", name]
        return flags


LAUNCHER = Mpirun
