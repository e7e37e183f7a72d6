"""Which run is using a work dir.

A claim is a link in the user's own state folder: launches from any folder see it, and the work dir is
not made before its script makes it.
"""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from ..errors import Refusal
from .observer import is_live
from .run import Run


def _link(work_dir: Path) -> Path:
    name = hashlib.sha256(os.fsencode(os.path.realpath(work_dir))).hexdigest()[:32]
    return Path(platformdirs.user_state_dir("mimtrain"), "work-dirs", name)


def refuse_if_claimed(work_dir: Path, own: Run | None = None) -> None:
    try:
        other = Run.load(os.readlink(_link(work_dir)))
    except (OSError, Refusal):
        return
    if not (own and own.location == other.location) and is_live(other):
        raise Refusal(
            f"Run {other.id} is still using {work_dir}.",
            f"Choose another work dir, or run `mimtrain stop {other.id}` in {other.cwd}.",
        )


def claim(work_dir: Path, run: Run) -> None:
    link = _link(work_dir)
    with suppress(OSError):  # a read-only home must not stop training
        link.parent.mkdir(parents=True, exist_ok=True)
        for _ in range(3):
            with suppress(FileExistsError):
                return link.symlink_to(run.location)
            refuse_if_claimed(work_dir, run)
            link.unlink(missing_ok=True)


def release(work_dir: Path, run: Run) -> None:
    with suppress(OSError):
        if os.readlink(_link(work_dir)) == run.location:
            _link(work_dir).unlink()
