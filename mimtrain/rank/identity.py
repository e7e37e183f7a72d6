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
BINDINGS = ("SLURM_GPUS_PER_TASK", "SLURM_GPU_BIND", "SLURM_TRES_BIND", "SLURMD_TRES_BIND")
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
    if source == "slurm":
        added, threads, nodes = _from_slurm(env), env.get("SLURM_CPUS_PER_TASK", "1"), "SLURM_STEP_NODELIST"
    else:
        added, nodes = _from_mpi(env), "SLURM_JOB_NODELIST"
        threads = str(max(1, system.usable_cores() // int(added["LOCAL_WORLD_SIZE"])))
    added["OMP_NUM_THREADS"] = env.get("OMP_NUM_THREADS", threads)
    if "MASTER_ADDR" not in env:
        if added["WORLD_SIZE"] == added["LOCAL_WORLD_SIZE"]:
            added["MASTER_ADDR"] = LOOPBACK
        elif env.get(nodes):
            added["MASTER_ADDR"] = first_host(env[nodes])
    return added


def _from_slurm(env: Mapping[str, str]) -> dict[str, str]:
    is_bound = any(name in env for name in BINDINGS)
    visible = env.get("CUDA_VISIBLE_DEVICES") or env.get("ROCR_VISIBLE_DEVICES")
    sees_only_its_own = is_bound and visible and "," not in visible
    return {
        "RANK": env["SLURM_PROCID"],
        "WORLD_SIZE": env["SLURM_STEP_NUM_TASKS"],
        "LOCAL_RANK": "0" if sees_only_its_own else env["SLURM_LOCALID"],
        "LOCAL_WORLD_SIZE": str(tasks_on_node(env["SLURM_STEP_TASKS_PER_NODE"], int(env["SLURM_NODEID"]))),
    }


def _from_mpi(env: Mapping[str, str]) -> dict[str, str]:
    """With Open MPI's names under MPICH too: many scripts know only those."""
    names = OPEN_MPI if "OMPI_COMM_WORLD_RANK" in env else MPICH
    values = [env[name] for name in names]
    return {**dict(zip(OPEN_MPI, values)), **dict(zip(COMMON, values))}


def escape(word: str) -> str:
    """A user's word as a template that stands for itself, and that srun and mpirun leave whole."""
    if word == ":":
        return "@{colon}"
    if word == "":
        return "@{empty}"
    return word.replace("@{", "@{at}{")


def fill(template: str, env: Mapping[str, str], devices: list[str]) -> str:
    """The word that a template stands for in this rank."""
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
    for width in range(1, 10):
        values[f"rank{width}"] = env.get("RANK", "0").zfill(width)
    return re.sub(r"@\{(\w+)\}", lambda match: str(values[match[1]]), template)
