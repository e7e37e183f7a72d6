"""Reads the TOML files that users write, and those that ship with mimtrain."""

from __future__ import annotations

import os
import stat
import sys
from pathlib import Path
from typing import Any

from .errors import Refusal
from .notes import note

LIMIT = 1_000_000
PROJECT_FILE = "mimtrain.toml"


def parse_toml(text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    return tomllib.loads(text)


def may_obey(path: Path, cwd: Path) -> bool:
    """False for a file above the launch folder that a stranger could have put there, as in /scratch."""
    if os.name != "posix" or path.parent not in cwd.parents:
        return True
    for status in (path.lstat(), path.stat()):
        is_open_to_all = status.st_mode & stat.S_IWOTH and not stat.S_ISLNK(status.st_mode)
        if status.st_uid not in (os.getuid(), 0) or is_open_to_all:
            note(f"{path} is ignored: another user owns it, or anyone can write it")
            return False
    return True


def read_toml(path: Path, copy: Path | None = None) -> dict[str, Any]:
    """`copy` is read in its place."""
    with (copy or path).open("rb") as file:
        data = file.read(LIMIT + 1)
    if len(data) > LIMIT:
        raise Refusal(f"{path} is over 1 MB.", "A settings or dialect file is a few lines: check the path.")
    try:
        return parse_toml(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path} is not valid TOML: {error}.", 'Lines look like: key = "text"') from None
