"""Turns each launcher's own variables into the ones that every script reads."""

from __future__ import annotations

import re

from . import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Mapping

LOOPBACK = "127.0.0.1"
COMMON = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
OPEN_MPI = tuple(f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"))
MPICH = ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS")


def first_host(nodes: str) -> str:
    """The first name in a Slurm host list such as `gpu[03-07,12],cpu1`."""
    first = re.split(r",(?![^\[]*\])", nodes)[0]
    return re.sub(r"\[(\w+)[^\]]*\]", r"\1", first)


def tasks_on_node(counts: str, node: int) -> int:
    """Slurm writes three nodes of 2, 2 and 1 tasks as `2(x2),1`."""
    pairs = re.findall(r"(\d+)(?:\(x(\d+)\))?", counts)
    return [int(tasks) for tasks, times in pairs for _ in range(int(times or 1))][node]


def rank_variables(source: str, env: Mapping[str, str]) -> dict[str, str]:
    """What to add for a task of `source`, which is `slurm` or `mpi`."""
    added: dict[str, str] = {}
    if source == "slurm":
        local_size = tasks_on_node(env["SLURM_STEP_TASKS_PER_NODE"], int(env["SLURM_NODEID"]))
        values = [env["SLURM_PROCID"], env["SLURM_STEP_NUM_TASKS"], env["SLURM_LOCALID"], str(local_size)]
        threads = int(env.get("SLURM_CPUS_PER_TASK", 1))
    else:
        values = [env[name] for name in (OPEN_MPI if OPEN_MPI[0] in env else MPICH)]
        added.update(zip(OPEN_MPI, values))
        threads = max(1, system.usable_cores() // int(values[3]))
    added.update(zip(COMMON, values))
    added["OMP_NUM_THREADS"] = env.get("OMP_NUM_THREADS", str(threads))
    if "MASTER_ADDR" not in env:
        nodes = env.get("SLURM_STEP_NODELIST" if source == "slurm" else "SLURM_JOB_NODELIST")
        if values[1] == values[3]:
            added["MASTER_ADDR"] = LOOPBACK
        elif nodes:
            added["MASTER_ADDR"] = first_host(nodes)
    return added


def escape(word: str) -> str:
    """A user's word as a template that stands for itself, and that srun and mpirun leave whole."""
    return {":": "@{colon}", "": "@{empty}"}.get(word) or word.replace("@{", "@{at}{")


def fill(template: str, env: Mapping[str, str], devices: list[str]) -> str:
    local_rank = int(env.get("LOCAL_RANK", 0))
    size = int(env.get("WORLD_SIZE", 1))
    values = {
        "rank": env.get("RANK", 0),
        "local_rank": local_rank,
        "world_size": size,
        "nodes": size // int(env.get("LOCAL_WORLD_SIZE", 1)),
        "device": devices[local_rank % len(devices)] if devices else local_rank,
        "master_addr": env.get("MASTER_ADDR", LOOPBACK),
        "at": "@",
        "colon": ":",
        "empty": "",
    }
    return re.sub(r"@\{(\w+)\}", lambda match: str(values[match[1]]), template)
