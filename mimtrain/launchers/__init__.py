"""How ranks start: one pure function each, from a Launch to a Command."""

from __future__ import annotations

from typing import Callable

from . import joined, mpi, none, pytorch, slurm, spawn
from .base import Command, Launch

BUILDERS: dict[str, Callable[[Launch], Command]] = {
    "none": none.command,
    "pytorch": pytorch.command,
    "slurm": slurm.command,
    "mpi": mpi.command,
    "spawn": spawn.command,
    "joined": joined.command,
}
