"""Placing ranks on this machine's devices, for every launcher that does."""

from __future__ import annotations

import os

from .. import host
from ..codebase.dialect import Dialect
from ..devices import accelerator, torch_surely_has_none
from ..errors import Refusal
from ..model.options import Request
from ..notes import note
from ..rank.identity import LOOPBACK
from ..rank.system import core_quota, usable_cores
from .base import Placement


def device_pool(request: Request, dialect: Dialect) -> list[str]:
    """--devices if it was given, else all that are visible."""
    if not dialect.sets_cuda_devices:
        return list(request.devices or ())
    visible = accelerator().visible()
    if not request.devices:
        return visible
    is_restricted = accelerator().listed(os.environ) is not None
    for device in request.devices:
        cannot_be_checked = not is_restricted and (not visible or device.startswith(("GPU-", "MIG-")))
        if device not in visible and not cannot_be_checked:
            raise Refusal(f"Device {device} is not visible.", f"Choose from: {', '.join(visible) or 'none'}.")
    return list(request.devices)


def place_here(
    request: Request, dialect: Dialect, one_process: bool = False, fills: bool = False
) -> Placement:
    """A rank for each GPU. With `fills`, the default is every GPU, not one."""
    pool = device_pool(request, dialect)
    is_stated = request.gpus is not None or bool(request.devices)
    gpus = _gpus_wanted(request, len(pool), fills)
    if pool and gpus > len(pool):
        raise Refusal(
            f"--gpus is {gpus}, but only {len(pool)} can be used: {', '.join(pool)}.",
            f"Pass --gpus {len(pool)}, or use --partition for a cluster.",
        )
    devices = pool[:gpus]
    ranks = request.nproc or max(gpus, 1)
    on_cpu = dialect.sets_cuda_devices and not devices and (request.gpus == 0 or torch_surely_has_none())
    if one_process:
        _check_one_process(request, gpus, has_gpus=not on_cpu)
        ranks = 1
    elif on_cpu and request.gpus != 0 and ranks > 1:
        note(f"no GPU is visible: {ranks} ranks run on the CPU")
    hides_others = request.gpus == 0 or (bool(pool) and (is_stated or fills))
    return Placement(
        ranks,
        gpus=len(devices),
        on_cpu=on_cpu,
        devices=devices,
        pool=pool if dialect.sets_cuda_devices else (),
        narrowed=dialect.sets_cuda_devices and hides_others,
        master_addr=request.master_addr or LOOPBACK,
        threads=max(1, usable_cores() // ranks) if ranks > 1 or core_quota() else None,
    )


def _gpus_wanted(request: Request, available: int, fills: bool) -> int:
    if request.gpus is not None:
        return request.gpus
    if request.devices:
        return available
    if request.nproc:
        return min(request.nproc, max(available, 1))
    return max(available, 1) if fills else 1


def _check_one_process(request: Request, gpus: int, has_gpus: bool) -> None:
    if (request.nproc or 1) > 1:
        raise Refusal(f"--nproc {request.nproc} cannot be one process.", "Use --launcher pytorch or spawn.")
    if gpus > 1 and has_gpus:
        note(f"one process gets all {gpus} GPUs")
    elif gpus > 1:
        note("no GPU is visible: one process runs on the CPU")


def torch_and_mpi_leftovers() -> list[str]:
    """Slurm's stay, as under plain Python or torchrun: libraries that find some of them expect them all."""
    return [name for name in host.inherited_rank_variables() if not name.startswith("SLURM_")]
