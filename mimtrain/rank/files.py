"""Reading from a network file system, where one read can fail and the next succeed."""

from __future__ import annotations

import errno
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, TypeVar

    Result = TypeVar("Result")

PASSING = (errno.ESTALE, errno.EIO, errno.ETIMEDOUT)


def patiently(read: Callable[[], Result]) -> Result:
    for pause in (0.01, 0.2):
        try:
            return read()
        except OSError as error:
            if error.errno not in PASSING:
                raise
            time.sleep(pause)
    return read()


def read_file(path: str | os.PathLike[str], most: int = -1) -> bytes:
    def read() -> bytes:
        with open(path, "rb", buffering=0 if most < 0 else -1) as file:  # a buffer only slows a whole read
            return file.read(most)

    return patiently(read)
