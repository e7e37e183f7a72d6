"""Which launcher, how many ranks, and on which devices and hosts."""

from __future__ import annotations

import os
import re
import shutil
import socket
from dataclasses import replace
from pathlib import Path

from .. import host, slurm
from ..codebase.infer import starts_own_ranks
from ..codebase.program import Program
from ..errors import Refusal
from ..launchers.base import Placement
from ..model.options import OPTIONS, Request
from ..notes import note
from ..rank.identity import LOOPBACK, rank_variables
from ..rank.system import usable_cores

LAUNCH_OPTIONS = {"launcher", "gpus", "nproc", "devices", "nnodes", "partition", "hosts", "hostfile"}


def choose_launcher(request: Request, program: Program) -> str:
    if request.launcher and ("launcher" in request.typed or "partition" not in request.typed):
        return request.launcher
    if request.partition:
        return "slurm"
    if request.hosts or request.hostfile:
        return "mpi"
    if program.dialect.default_launcher:
        return program.dialect.default_launcher
    ranks = request.nproc or (len(request.devices or ()) if request.gpus is None else request.gpus)
    if program.dialect.ranks == "script":
        return "none"
    if ranks > 1 and not program.dialect.ranks and starts_own_ranks(program.script):
        return "none"
    return "pytorch" if ranks > 1 or (request.nnodes or 1) > 1 else "none"


def place(request: Request, program: Program) -> Placement:
    if request.verb == "gridsearch" and request.gpus is None and choose_launcher(request, program) != "slurm":
        request = replace(request, gpus=1)  # --devices is the pool, not one trial's share
    outer = host.outer_launcher(os.environ)
    if outer and not LAUNCH_OPTIONS & set(request.typed) and request.verb != "gridsearch":
        return _joined(request, outer)
    launcher = choose_launcher(request, program)
    for name in request.typed:
        if name in OPTIONS and OPTIONS[name].only not in ("", launcher):
            flags = "/".join(OPTIONS[name].flags)
            note(
                f"{flags} is for --launcher {OPTIONS[name].only} and is unused; "
                "the script's own goes after `--`"
            )
    once = program.dialect.ranks == "script"
    if once and (launcher == "pytorch" or (launcher == "mpi" and not program.dialect.mpi_env)):
        raise Refusal(f"{program.codebase.name} starts its own ranks.", f"Leave out --launcher {launcher}.")
    if (request.nnodes or 1) > 1 and launcher not in ("pytorch", "slurm"):
        raise Refusal(
            f"--nnodes does not work with --launcher {launcher}.", "Use pytorch or slurm; mpi has --hosts."
        )
    if launcher == "slurm":
        return _slurm(request, once)
    if launcher == "mpi":
        return _mpi(request, program)
    placed = _local(request, program, "none" if once else launcher)
    return _across_hosts(request, placed) if launcher == "pytorch" else placed


def device_pool(request: Request, cuda: bool = True) -> list[str]:
    visible = host.visible_devices() if cuda else []
    if not request.devices:
        return visible
    limited = cuda and (visible or "CUDA_VISIBLE_DEVICES" in os.environ)
    by_name = "CUDA_VISIBLE_DEVICES" not in os.environ
    for device in request.devices:
        if limited and device not in visible and not (by_name and device.startswith(("GPU-", "MIG-"))):
            raise Refusal(f"Device {device} is not visible.", f"Choose from: {', '.join(visible) or 'none'}.")
    return list(request.devices)


def _local(request: Request, program: Program, launcher: str) -> Placement:
    cuda = program.dialect.sets_cuda_devices
    pool = device_pool(request, cuda)
    gpus = request.gpus
    if gpus is None:
        gpus = len(pool) if request.devices or (launcher == "spawn" and pool and not request.nproc) else None
    wanted = min(request.nproc or 1, len(pool) or 1) if gpus is None else gpus
    if pool and wanted > len(pool):
        raise Refusal(
            f"--gpus is {wanted}, but only {len(pool)} can be used: {', '.join(pool)}.",
            f"Pass --gpus {len(pool)}, or use --partition for a cluster.",
        )
    ranks = request.nproc or max(wanted, 1)
    devices = pool[:wanted]
    if launcher == "none":
        if (request.nproc or 1) > 1:
            raise Refusal(f"--nproc {ranks} cannot be one process.", "Use --launcher pytorch or spawn.")
        if wanted > 1:
            note(
                f"one process gets all {wanted} GPUs"
                if pool
                else "no GPU is visible: one process runs on the CPU"
            )
        ranks = 1
    elif cuda and not pool and request.gpus != 0 and ranks > 1:
        note(f"no GPU is visible: {ranks} ranks run on the CPU")
    return Placement(
        launcher,
        ranks,
        gpus=len(devices),
        on_cpu=cuda and not devices,
        devices=devices,
        narrowed=cuda and (gpus == 0 or (bool(pool) and (gpus is not None or launcher == "spawn"))),
        master_addr=request.master_addr or LOOPBACK,
        threads=max(1, usable_cores() // ranks) if ranks > 1 else None,
    )


def _across_hosts(request: Request, placed: Placement) -> Placement:
    nodes = request.nnodes or 1
    if request.node_rank >= nodes:
        raise Refusal(f"--node-rank {request.node_rank} needs more than {nodes} host(s).", "Check --nnodes.")
    if nodes > 1 and not request.master_addr:
        raise Refusal("--nnodes needs --master-addr.", "Give the address of the host that has --node-rank 0.")
    return replace(
        placed, ranks=placed.ranks * nodes, nodes=nodes, first_rank=placed.ranks * request.node_rank
    )


def _slurm(request: Request, once: bool) -> Placement:
    if request.devices:
        raise Refusal(
            "--devices does not work under Slurm, which chooses them.", "Ask for a number with --gpus."
        )
    if re.search(r"--export[= ](?!ALL\b)", " ".join(request.srun_args)):
        raise Refusal(
            "srun's --export would keep the ranks' variables from them.",
            "Write it as --export=ALL,NAME=VALUE.",
        )
    inside = "SLURM_JOB_ID" in os.environ and not request.detach and request.verb != "gridsearch"
    gpus, each, nodes = request.gpus, request.gpus_per_node, request.nnodes
    if gpus is None:
        gpus = (nodes or 1) * (each if each and (nodes or "gpus_per_node" in request.typed) else 1)
    if not nodes:
        most = each or (gpus > 1 and slurm.largest_node(request.partition)) or 8
        nodes = max(1, -(-gpus // most))
        while gpus % nodes and "gpus_per_node" not in request.typed:
            nodes += 1
    ranks = 1 if once else request.nproc or gpus or nodes
    uneven = each and gpus > each and gpus != each * nodes and "gpus_per_node" in request.typed
    if gpus % nodes or uneven:
        whole = each or gpus // nodes or 1
        raise Refusal(
            f"{gpus} GPUs do not fill {nodes} nodes" + (f" of {each}." if each else " evenly."),
            f"Pass --gpus {whole * nodes}, or a --gpus-per-node that divides {gpus}.",
        )
    if ranks % nodes:
        why = (
            "This codebase starts its own ranks, on one node"
            if once
            else f"{ranks} ranks do not divide evenly"
        )
        raise Refusal(f"{why}, but the job has {nodes} nodes.", "Change --nproc, --gpus or --nnodes.")
    # Inside an allocation that has no GPUs, asking for the default one would fail.
    inherit = inside and request.gpus is None and not each
    return Placement(
        "slurm",
        ranks,
        nodes,
        gpus_per_node=None if inherit else gpus // nodes,
        gpus=gpus,
        on_cpu=gpus == 0,
        narrowed=gpus == 0,
        master_addr=request.master_addr or (LOOPBACK if nodes == 1 else None),
        in_allocation=inside,
    )


def _hosts(request: Request) -> list[tuple[str, int | None]]:
    entries = list(request.hosts or ())
    if request.hostfile and "hosts" not in request.typed:
        text = Path(request.cwd, request.hostfile).read_text(encoding="utf-8-sig", errors="replace")
        entries = [line.partition("#")[0].strip() for line in text.splitlines()]
    slots: dict[str, int | None] = {}
    for entry in filter(None, entries):
        found = re.fullmatch(r"(\w[\w.@-]*)(?:(?::|\s+slots\s*=\s*)([1-9]\d*))?(\s+max[-_]slots=\d+)?", entry)
        if not found:
            raise Refusal(
                f"{request.hostfile or '--hosts'}: {entry!r} is not a host.", "Write `name` or `name:4`."
            )
        count = int(found[2]) if found[2] else None
        slots[found[1]] = (slots[found[1]] or 1) + (count or 1) if found[1] in slots else count
    if request.hostfile and not slots:
        raise Refusal(f"{request.hostfile} lists no host.", "Write one on each line.")
    return list(slots.items())


def _mpi(request: Request, program: Program) -> Placement:
    if not shutil.which(request.mpirun):
        raise Refusal(
            f"{request.mpirun} is not on PATH.", "Install Open MPI or MPICH, or use --launcher spawn."
        )
    open_mpi = bool(re.search(r"Open ?(MPI|RTE)", host.ask([request.mpirun, "--version"]).stdout))
    hosts = _hosts(request)
    if not hosts and int(os.environ.get("SLURM_JOB_NUM_NODES", 1)) == 1:
        return replace(_local(request, program, "mpi"), open_mpi=open_mpi)
    devices = list(request.devices or ())
    most = [slots or request.gpus_per_node or len(devices) or None for _, slots in hosts]
    ranks = request.nproc or request.gpus or sum(count or 1 for count in most) or 1
    even = -(-ranks // (len(hosts) or 1))
    fits_evenly = all(count is None or count >= even for count in most)
    counts, left = [], ranks
    for (name, _), count in zip(hosts, most):
        counts.append((name, min(left, even if fits_evenly else count or left)))
        left -= counts[-1][1]
    if hosts and left:
        raise Refusal(f"The hosts have room for {ranks - left} ranks, not {ranks}.", "Add hosts or slots.")
    counts = [(name, count) for name, count in counts if count]
    first = counts[0][0].rpartition("@")[2] if counts else None
    return Placement(
        "mpi",
        ranks,
        len(counts) or 1,
        gpus=ranks if request.gpus is None else request.gpus,
        on_cpu=request.gpus == 0,
        devices=devices,
        narrowed=request.gpus == 0 or bool(devices),
        master_addr=request.master_addr or (socket.gethostname() if first == "localhost" else first),
        hosts=counts,
        open_mpi=open_mpi,
    )


def _joined(request: Request, outer: str) -> Placement:
    variables = {**os.environ, **rank_variables(outer, os.environ)}
    master = request.master_addr or variables.get("MASTER_ADDR")
    if not master:
        raise Refusal("These MPI tasks are on several hosts.", "Pass --master-addr with rank 0's host.")
    ranks = int(variables["WORLD_SIZE"])
    return Placement(
        "joined",
        ranks,
        max(1, ranks // int(variables["LOCAL_WORLD_SIZE"])),
        on_cpu=not host.visible_devices(),
        master_addr=master,
        outer=outer,
        first_rank=int(variables["RANK"]),
    )
