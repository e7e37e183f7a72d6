"""The user's own folders. A container's user may have no home."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Callable

import platformdirs


def _own(find: Callable[[str], str]) -> Path:
    try:
        path = Path(find("mimtrain"))
    except (RuntimeError, KeyError):
        path = Path("~")
    return path if path.is_absolute() else private_temporary_folder()


def private_temporary_folder() -> Path:
    """The same one each time. If another user has taken its name, it is one that holds nothing."""
    import tempfile

    path = Path(tempfile.gettempdir(), f"mimtrain-user-{os.getuid()}")
    try:
        path.mkdir(0o700, exist_ok=True)
        if path.lstat().st_uid == os.getuid():
            return path
    except OSError:
        pass
    return Path(os.devnull)


def config_folder() -> Path:
    return _own(platformdirs.user_config_dir)


def cache_folder() -> Path:
    return _own(platformdirs.user_cache_dir)


def state_folder() -> Path:
    return _own(platformdirs.user_state_dir)
