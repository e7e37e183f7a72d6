"""The one way from a request to its outcome, for the CLI and the API alike."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from .codebase.lookup import NotInstalled
from .errors import Refusal
from .model.options import Request
from .plan.job import Job, prepare
from .plan.preview import ADOPT, Outcome, preview
from .ui import messages


def install(name: str, yes: bool, reason: str = "") -> None:
    from .codebase.install import install_package

    install_package(name, lambda plan: messages.agrees(plan, yes), reason)


def _prepare_or_install(request: Request, taken_flags: tuple[str, ...]) -> Job:
    try:
        return prepare(request, taken_flags)
    except NotInstalled as missing:
        reason = f"{missing.cause} {missing.next_step}".strip()
        if request.dry_run:
            raise Refusal(
                reason, f"A dry run installs nothing. Run: mimtrain install {request.package}"
            ) from None
        install(request.package, request.yes, reason)
    try:
        return prepare(request, taken_flags)
    except NotInstalled:
        raise Refusal(
            f"pip installed {request.package}, but it has no training script.", "Check the name."
        ) from None


def perform(request: Request, taken_flags: tuple[str, ...] = ()) -> Outcome:
    if ADOPT in os.environ:
        return adopt(request)
    job = _prepare_or_install(request, taken_flags)
    if request.verb == "gridsearch":
        from .sweep.search import gridsearch
        from .ui.live import sweep_display

        return gridsearch(job, sweep_display)
    if request.dry_run and request.verb != "test":
        return Outcome(0, preview(job), is_output=True)
    from .supervise.launch import launch

    return launch(job)


def adopt(fallback: Request | None = None) -> Outcome:
    """Take up the run that MIMTRAIN_ADOPT names, in a detached process or a batch job."""
    from .records.store import Run
    from .supervise import launch
    from .sweep import array, search
    from .ui.live import sweep_display

    if ADOPT not in os.environ:
        raise Refusal("`adopt` is how mimtrain starts a detached run.", "Use --detach.")
    folder = os.environ.pop(ADOPT)
    if fallback:
        return launch.adopt(folder, fallback)
    sys.stdin.read()  # ends when whoever started us has written the record
    run = Run.load(folder)
    if run.is_sweep:
        return search.gridsearch(prepare(run.request()), sweep_display, run)
    try:
        return launch.adopt(folder)
    finally:
        if Path(folder).parent.name == "trials":
            array.after_task(Run.load(folder))
