"""Where ranks run. A launcher is a module here with a LAUNCHER, named in `model.options.LAUNCHERS`."""

from __future__ import annotations

import importlib
from dataclasses import replace
from typing import Mapping

from ..codebase.infer import starts_own_ranks
from ..codebase.program import Program
from ..devices import accelerator
from ..errors import Refusal
from ..model.options import OPTIONS, Request
from ..notes import note
from ..rank.system import usable_cores
from .base import Launcher
from .joined import Joined
from .outer import as_one_host, job_to_join


def named(name: str) -> type[Launcher]:
    launcher: type[Launcher] = importlib.import_module(f".{name}", __name__).LAUNCHER
    return launcher


def choose(request: Request, program: Program) -> Launcher:
    counted = _with_ranks_per_host(request)
    outer = job_to_join(counted)
    if outer:
        share = as_one_host(counted, outer)
        if not share:
            return Joined(request, program, outer)
        return named("pytorch")(_with_ranks_per_host(share), program)
    kind = named(_name(counted, program))
    if request.nproc_per_node and counted.nproc:
        request = kind.for_torchrun_counts(request, counted.nproc)
    for name in request.typed:
        option = OPTIONS.get(name)
        if option and option.only not in ("", kind.name):
            flags = "/".join(option.flags)
            note(f"{flags} is for --launcher {option.only} and is unused; the script's own goes after `--`")
    if request.verb.is_sweep and request.gpus is None and not kind.queue:
        request = replace(request, gpus=1)  # --devices is the pool, not one trial's share
    return kind(request, program)


def _with_ranks_per_host(request: Request) -> Request:
    """With torchrun's --nproc-per-node as a number in `nproc`."""
    each = request.nproc_per_node
    if not each:
        return request
    if "nproc" in request.typed:
        raise Refusal("--nproc and --nproc-per-node both count the ranks.", "Give one of them.")
    if each.isdecimal():
        return replace(request, nproc=int(each))
    gpus = 0 if each == "cpu" else len(request.devices or accelerator().visible())
    if each == "gpu" and not gpus:
        raise Refusal("A rank for each GPU was asked for, and none is visible.", "Give a number.")
    return replace(request, nproc=gpus or usable_cores())


def superseded_by(changes: Mapping[str, object], old: Request) -> list[str]:
    """The old request's launch options that new ones would contradict."""
    names = []
    counts = ["gpus", "nproc", "nproc_per_node", "devices"]
    if set(counts) & set(changes):
        names += counts
        if old.launcher in ("none", "pytorch"):  # these follow from the count
            names.append("launcher")
    if "partition" in changes:
        names += ["launcher", "devices"]
    if "launcher" in changes and not named(str(changes["launcher"])).queue:
        names += ["partition", "nnodes"]
    return names


def _name(request: Request, program: Program) -> str:
    if request.launcher and ("launcher" in request.typed or "partition" not in request.typed):
        return request.launcher
    for name, option in OPTIONS.items():
        if option.implies and getattr(request, name):
            return option.only
    dialect = program.dialect
    if dialect.default_launcher:
        return dialect.default_launcher
    if dialect.ranks == "script":
        return "none"
    has_several_ranks = _ranks_asked_for(request) > 1
    if has_several_ranks and not dialect.ranks and starts_own_ranks(program.script):
        return "none"
    if has_several_ranks or (request.nnodes or 1) > 1:
        return "pytorch"
    return "none"


def _ranks_asked_for(request: Request) -> int:
    if request.nproc:
        return request.nproc
    if request.gpus is not None:
        return request.gpus
    if request.devices and not request.verb.is_sweep:
        return len(request.devices)
    return 1
