"""The file by which a work dir names its run. Keepers write it, so it outlasts a killed supervisor."""

from __future__ import annotations

import os
from contextlib import suppress

from .files import read_file
from .message import Message

MARK = ".mimtrain-run"


class Mark(Message):
    """The time of its last change is the run's last sign of life, on the work dir's own clock."""

    run: str
    record: str
    attempt: int = 0
    inodes: str = ""  # of the work dir and of this file, which a copy does not share


def claims_name(work_dir_name: str) -> str:
    """Of the folder beside a work dir that holds the claims on it."""
    return f".{work_dir_name[:200]}.mimtrain"


def read_mark(folder: str | os.PathLike[str]) -> Mark | None:
    try:
        mark = Mark.decode(read_file(os.path.join(folder, MARK), 1 << 16))
    except (OSError, ValueError):
        return None
    is_whole = all(isinstance(vars(mark).get(name), str) for name in ("run", "record"))
    return mark if is_whole else None


def inodes_of(folder: str | os.PathLike[str], file: str | os.PathLike[str]) -> str:
    return f"{os.stat(folder).st_ino} {os.stat(file).st_ino}"


def leave_mark(folder: str, mark: Mark) -> None:
    """Only in a folder that already holds something: scripts refuse one that exists or is not empty."""
    path = os.path.join(folder, MARK)
    with suppress(OSError):
        if mark.inodes and os.path.exists(path) and inodes_of(folder, path) == mark.inodes:
            os.utime(path)
            return
        with os.scandir(folder) as entries:
            if next(entries, None) is None:
                return
        scratch = f"{path}.{os.urandom(4).hex()}"
        with open(scratch, "w") as file:
            mark.inodes = inodes_of(folder, scratch)
            file.write(mark.encode() + "\n")
        os.replace(scratch, path)
