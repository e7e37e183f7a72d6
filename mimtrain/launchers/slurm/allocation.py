"""The Slurm job that this process is in, and whether a request is a step of it."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import NamedTuple, Sequence

from ...model.options import Request
from . import client
from .site import SiteFlag

OF_A_NEW_JOB = {"time", "mem", "account", "qos", "constraint"}
OF_A_STEP_TOO = {"exclusive", "nodelist", "exclude", "mem-per-cpu", "mem-per-gpu"}


class Allocation(NamedTuple):
    nodes: int
    gpus_per_node: int
    cpus_per_node: int
    tasks: int | None
    cpus_per_task: int | None
    partition: str | None


def _number(name: str) -> int | None:
    """The first in such as `8(x2),4`, or the last in `a100:2`."""
    found = re.match(r"\d+", os.environ.get(name, "").rpartition(":")[2])
    return int(found[0]) if found else None


def _gpus_per_node(nodes: int) -> int:
    count = (
        _number("SLURM_GPUS_ON_NODE")
        or _number("SLURM_GPUS_PER_NODE")
        or (_number("SLURM_GPUS") or 0) // nodes
    )
    if count or "SLURMD_NODENAME" in os.environ:
        return count
    # salloc's shell is on the login node, and is not told.
    asked = client.job_fields(os.environ["SLURM_JOB_ID"]).get("TresPerNode", "")
    found = re.search(r"gpu(?::[^:,]+)??(?::(\d+))?(?:,|$)", asked)
    return int(found[1] or 1) if found else 0


def current_allocation() -> Allocation | None:
    if "SLURM_JOB_ID" not in os.environ:
        return None
    nodes = _number("SLURM_JOB_NUM_NODES") or 1
    return Allocation(
        nodes,
        _gpus_per_node(nodes),
        _number("SLURM_JOB_CPUS_PER_NODE") or 1,
        _number("SLURM_NTASKS"),
        _number("SLURM_CPUS_PER_TASK"),
        os.environ.get("SLURM_JOB_PARTITION"),
    )


def wants_new_job(request: Request, site: Sequence[SiteFlag], allocation: Allocation) -> bool:
    """For what a step cannot be given."""
    typed_site = [flag for flag in site if flag.option in request.typed]
    if any(not flag.is_for_step and flag.name not in OF_A_STEP_TOO for flag in typed_site):
        return True
    if OF_A_NEW_JOB.intersection(request.typed):
        return True
    if "partition" in request.typed and allocation.partition not in str(request.partition).split(","):
        return True
    too_many_gpus = (request.gpus or 0) > allocation.nodes * allocation.gpus_per_node
    return bool(request.partition) and (too_many_gpus or (request.nnodes or 1) > allocation.nodes)


def filling(request: Request, allocation: Allocation, one_process: bool) -> Request:
    """A request that gives no count takes the whole allocation."""
    if request.gpus is not None or request.nproc or request.nnodes or "gpus_per_node" in request.typed:
        return request
    nodes = 1 if one_process else allocation.nodes
    if allocation.gpus_per_node:
        return replace(request, nnodes=nodes, gpus=nodes * allocation.gpus_per_node)
    return replace(request, nnodes=nodes, nproc=allocation.tasks, gpus_per_node=None)
