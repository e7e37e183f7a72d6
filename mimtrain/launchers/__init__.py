"""Where ranks run. A launcher is a module here with a LAUNCHER, named in `model.options.LAUNCHERS`."""

from __future__ import annotations

import importlib
from dataclasses import replace
from typing import Mapping

from ..codebase.infer import starts_own_ranks
from ..codebase.program import Program
from ..model.options import OPTIONS, Request
from ..notes import note
from . import joined
from .base import Launcher


def named(name: str) -> type[Launcher]:
    launcher: type[Launcher] = importlib.import_module(f".{name}", __name__).LAUNCHER
    return launcher


def choose(request: Request, program: Program) -> Launcher:
    if joined.applies(request):
        return joined.Joined(request, program)
    kind = named(_name(request, program))
    for name in request.typed:
        option = OPTIONS.get(name)
        if option and option.only not in ("", kind.name):
            flags = "/".join(option.flags)
            note(f"{flags} is for --launcher {option.only} and is unused; the script's own goes after `--`")
    if request.verb.is_sweep and request.gpus is None and not kind.queue:
        request = replace(request, gpus=1)  # --devices is the pool, not one trial's share
    return kind(request, program)


def superseded_by(changes: Mapping[str, object], old: Request) -> list[str]:
    """The old request's launch options that new ones would contradict."""
    names = []
    if {"gpus", "nproc", "devices"} & set(changes):
        names += ["gpus", "nproc", "devices"]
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
