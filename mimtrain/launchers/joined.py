"""One rank of a job that the user's own mpirun or srun has started."""

from __future__ import annotations

from .base import Command, Launch, Process, numbered


def command(launch: Launch) -> Command:
    argv = [*launch.keeper, f"--from={launch.place.outer}", *launch.script]
    return Command([Process(argv)], numbered(1, launch.place.first_rank), direct=True)
