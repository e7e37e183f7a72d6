"""torch.distributed.run, in the spelling that torch 1.13 and every later release take."""

from __future__ import annotations

from .base import Command, Launch, Process, numbered


def command(launch: Launch) -> Command:
    place = launch.place
    argv = [launch.script[0], "-m", "torch.distributed.run"]
    argv += [f"--nnodes={place.nodes}", f"--nproc_per_node={place.ranks_per_node}"]
    argv += [f"--node_rank={launch.request.node_rank}", f"--master_addr={place.master_addr}"]
    argv += [f"--master_port={launch.port}", "--monitor_interval=0.1"]
    # Without `--`, torchrun takes a script's --log for an abbreviation of its own flag.
    if launch.bare_script and launch.bare_script[2] != "-m":
        argv.append("--")
        words = launch.bare_script[2:]
    else:
        argv += ["--no_python", "--"]
        words = launch.bare_script or [*launch.keeper, *launch.script]
    argv += [words[0], *(word.replace("$", "$$") for word in words[1:])]
    return Command(
        [Process(argv)], numbered(place.ranks_per_node, place.first_rank), on_failure="hide", chatty=True
    )
