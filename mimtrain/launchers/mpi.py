"""mpirun, from Open MPI or MPICH."""

from __future__ import annotations

import math
import os
import re
import shutil
import socket
from pathlib import Path
from typing import Mapping

from .. import host
from ..errors import Refusal
from ..model.options import Request
from ..rank.messages import OnFailure, Route
from .base import Command, Launcher, Placement, Process, RankSpec, numbered
from .local import place_here

HOST_LINE = re.compile(r"(\w[\w.@-]*)(?:(?::|\s+slots\s*=\s*)([1-9]\d*))?(\s+max[-_]slots=\d+)?")


def read_hosts(request: Request) -> dict[str, int | None]:
    """Each host's slots, where they are stated."""
    entries = list(request.hosts or ())
    if request.hostfile and "hosts" not in request.typed:
        text = Path(request.cwd, request.hostfile).read_text(encoding="utf-8-sig", errors="replace")
        entries = [line.partition("#")[0].strip() for line in text.splitlines()]
    slots: dict[str, int | None] = {}
    for entry in filter(None, entries):
        found = HOST_LINE.fullmatch(entry)
        if not found:
            source = request.hostfile or "--hosts"
            raise Refusal(f"{source}: {entry!r} is not a host.", "Write `name` or `name:4`.")
        name = found[1]
        count = int(found[2]) if found[2] else None
        if name in slots:
            count = (slots[name] or 1) + (count or 1)
        slots[name] = count
    if request.hostfile and not slots:
        raise Refusal(f"{request.hostfile} lists no host.", "Write one on each line.")
    return slots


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


class Mpirun(Launcher):
    name = "mpi"
    program = "mpirun"
    convention = "mpi"
    is_open_mpi = False
    ranks_by_host: Mapping[str, int] = {}

    def place(self) -> Placement:
        request = self.request
        if not self.dialect.mpi_env:
            self.refuse_own_ranks()
        self.refuse_nnodes()
        if not shutil.which(request.mpirun):
            raise Refusal(
                f"{request.mpirun} is not on PATH.", "Install Open MPI or MPICH, or use --launcher spawn."
            )
        version = host.ask([request.mpirun, "--version"]).stdout
        self.is_open_mpi = bool(re.search(r"Open ?(MPI|RTE)", version))
        slots = read_hosts(request)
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
        name = next(iter(self.ranks_by_host)).rpartition("@")[2]
        return socket.gethostname() if name == "localhost" else name

    def command(self, spec: RankSpec) -> Command:
        argv = [self.request.mpirun, "-n", str(spec.place.ranks)]
        if self.is_open_mpi:
            argv += self._open_mpi_flags(spec)
        if self.ranks_by_host:
            flag = "--host" if self.is_open_mpi else "-hosts"
            argv += [flag, ",".join(f"{name}:{count}" for name, count in self.ranks_by_host.items())]
        argv += [*self.request.mpi_args, *spec.keeper, "--from=mpi", *spec.script]
        ranks = numbered(spec.place.ranks)
        return Command([Process(argv)], ranks, on_failure=OnFailure.HIDE, route=Route.BYPASS)

    def _open_mpi_flags(self, spec: RankSpec) -> list[str]:
        flags = ["--allow-run-as-root", "--oversubscribe"]
        if "--bind-to" not in self.request.mpi_args:
            flags += ["--bind-to", "none"]  # its default gives a rank and all its workers one core
        for name in spec.variables:  # MPICH passes on the whole environment by itself
            flags += ["-x", name]
        return flags


LAUNCHER = Mpirun
