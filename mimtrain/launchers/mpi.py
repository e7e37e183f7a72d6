"""mpirun, from Open MPI or MPICH."""

from __future__ import annotations

from .base import Command, Launch, Process, numbered


def command(launch: Launch) -> Command:
    place = launch.place
    argv = [launch.request.mpirun, "-n", str(place.ranks)]
    hosts = ",".join(f"{host}:{count}" for host, count in place.hosts)
    if place.open_mpi:
        argv += ["--allow-run-as-root", "--oversubscribe"]
        if "--bind-to" not in launch.request.mpi_args:
            argv += ["--bind-to", "none"]  # its default gives a rank and all its workers one core
        argv += ["--host", hosts] if hosts else []
        # MPICH passes on the whole environment by itself.
        argv += [word for name in launch.env for word in ("-x", name)]
    elif hosts:
        argv += ["-hosts", hosts]
    argv += [*launch.request.mpi_args, *launch.keeper, "--from=mpi", *launch.script]
    return Command([Process(argv)], numbered(place.ranks), on_failure="hide", output="bypass")
