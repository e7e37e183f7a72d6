"""The job that mimtrain was started in: a pod's, or the user's own srun, mpirun or torchrun."""

from __future__ import annotations

import os
import zlib
from dataclasses import replace
from typing import Mapping, NamedTuple

from .. import host
from ..model.options import Request
from ..notes import note
from ..rank.identity import rank_variables

JOB_NAMES = ("SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid")
OWN_LAYOUT = {"nnodes", "node_rank", "partition", "hosts", "hostfile"}


class OuterJob(NamedTuple):
    source: str  # `slurm`, `mpi`, or empty for plain variables
    members: int  # processes like this one
    number: int  # of this one
    on_this_host: int
    address: str | None
    port: int | None
    ranks_each: str | None = None  # where each member is to start ranks


def _number(env: Mapping[str, str], name: str) -> int | None:
    return int(env[name]) if env.get(name, "").isdecimal() else None


def _task_of(env: Mapping[str, str]) -> str:
    """`mpi` or `slurm`, if this process is one of several tasks that the user's own launcher started."""
    if (_number(env, "OMPI_COMM_WORLD_SIZE") or 1) > 1 and "OMPI_COMM_WORLD_LOCAL_SIZE" in env:
        return "mpi"
    if (_number(env, "PMI_SIZE") or 1) > 1 and "MPI_LOCALRANKID" in env:
        return "mpi"
    # In an `srun --pty` shell the other tasks are idle.
    if (
        (_number(env, "SLURM_STEP_NUM_TASKS") or 1) > 1
        and "SLURM_PROCID" in env
        and "SLURM_PTY_PORT" not in env
    ):
        return "slurm"
    return ""


def _from_pet(env: Mapping[str, str]) -> OuterJob | None:
    nodes = _number(env, "PET_NNODES") or (1 if "PET_NNODES" not in env else 0)
    index, each = _number(env, "PET_NODE_RANK"), env.get("PET_NPROC_PER_NODE")
    address = env.get("PET_MASTER_ADDR") or env.get("MASTER_ADDR")
    port = _number(env, "PET_MASTER_PORT") or _number(env, "MASTER_PORT")
    if nodes == 1 and each:
        return OuterJob("", 1, 0, 1, None, None, each)
    if nodes > 1 and index is not None and index < nodes and address:
        return OuterJob("", nodes, index, 1, address, port, each or "1")
    return None


def find_outer_job(env: Mapping[str, str]) -> OuterJob | None:
    # Under torchrun, the PET_ variables have already been used.
    pet = None if "TORCHELASTIC_RUN_ID" in env else _from_pet(env)
    if pet:
        return pet
    source = "" if "TORCHELASTIC_RUN_ID" in env else _task_of(env)
    if source:
        env = {**env, **rank_variables(source, env)}
    index, members = _number(env, "RANK"), _number(env, "WORLD_SIZE") or 1
    address, port = env.get("MASTER_ADDR"), _number(env, "MASTER_PORT")
    if index is None or members == 1 or index >= members or not (source or (address and port)):
        return None
    on_this_host = _number(env, "LOCAL_WORLD_SIZE") or (members if "LOCAL_RANK" in env else 1)
    return OuterJob(source, members, index, on_this_host, address, port)


def shared_port(outer: OuterJob, request: Request) -> int:
    """Every member must come to the same number by itself."""
    if outer.port:
        return outer.port
    shared = [os.environ[name] for name in JOB_NAMES if name in os.environ]
    if not shared:
        shared = [str(os.getppid())] if outer.on_this_host == outer.members else [request.package]
    return host.PORTS[zlib.crc32(ascii(shared).encode()) % len(host.PORTS)]


def _ranks_typed(request: Request) -> int | None:
    if "nproc" in request.typed or request.nproc_per_node:
        return request.nproc
    if "gpus" in request.typed:
        return request.gpus or None
    return len(request.devices) if request.devices else None


def _contradiction(request: Request, outer: OuterJob) -> str | None:
    """The typed option that cannot hold in this job."""
    if "nnodes" in request.typed and request.nnodes != outer.members:
        return "--nnodes"
    if "node_rank" in request.typed and request.node_rank != outer.number:
        return "--node-rank"
    elsewhere = {"partition", "hosts", "hostfile"}.intersection(request.typed)
    if elsewhere:
        return f"--{min(elsewhere)}"
    if "launcher" in request.typed and request.launcher not in ("pytorch", outer.source):
        return "--launcher"
    if outer.on_this_host > 1 and _ranks_typed(request) not in (None, 1, outer.members, outer.on_this_host):
        return "the number of ranks"
    return None


def job_to_join(request: Request) -> OuterJob | None:
    if request.verb.is_sweep or request.standalone or request.is_batch_job:
        return None
    outer = find_outer_job(os.environ)
    if not outer:
        stray = [name for name in ("WORLD_SIZE", "PET_NNODES") if os.environ.get(name, "1") != "1"]
        if stray and not OWN_LAYOUT.intersection(request.typed):
            note(f"{stray[0]} is set, but a rank, address or port is not: this run joins no other job")
        return None
    option = _contradiction(request, outer)
    if option:
        note(f"this was started in a job of {outer.members}, but {option} says otherwise, and wins")
        return None
    return outer


def as_one_host(request: Request, outer: OuterJob) -> Request | None:
    """The request for this host's share of the ranks. None if this process is itself one rank."""
    typed = _ranks_typed(request)
    if outer.on_this_host > 1 or not (outer.ranks_each or (typed or 1) > 1):
        return None
    return replace(
        request,
        launcher="pytorch",
        nnodes=outer.members,
        node_rank=outer.number,
        master_addr=request.master_addr or outer.address,
        port=request.port or (shared_port(outer, request) if outer.members > 1 else None),
        nproc_per_node=request.nproc_per_node if typed else outer.ranks_each,
    )
