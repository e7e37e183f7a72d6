"""How a warm rank's process ends.

Python's own exit takes every library apart, and so copies each page that the rank shares with the server.
That takes two seconds with large libraries. Where nothing can depend on it, only the rank's own
objects are finalised.
"""

from __future__ import annotations

import ctypes
import gc
import glob
import io
import os
import stat
import sys
import threading
from contextlib import suppress
from types import GeneratorType


class Ending:
    def __init__(self) -> None:
        self.code: int | None = None  # that Python would exit with, where it is known

    def leave(self) -> None:
        """The last atexit function."""
        # Anything unforeseen, such as a detached stream, is left to Python's own exit.
        with suppress(Exception):
            if self.code is not None and not _needs_whole_exit():
                _run_finalisers()
                if not _needs_whole_exit():
                    _exit_as_c_does(self.code)
        gc.unfreeze()  # or what a frozen object holds, as `__main__` is, would never be finalised


def _with_finalisers() -> list[object]:
    """Of the objects made since the fork: the server's are frozen, and so not listed."""
    made = gc.get_objects()
    kinds = {kind for kind in set(map(type, made)) if hasattr(kind, "__del__")}
    return [item for item in made if type(item) in kinds]


def _needs_whole_exit() -> bool:
    return any(map(_is_open_stream, _with_finalisers())) or _has_file_to_write() or _has_group_on_devices()


def _is_open_stream(item: object) -> bool:
    """Streams wrap each other, and lose data if they are closed in the wrong order."""
    return isinstance(item, io.IOBase) and not isinstance(item, (io.StringIO, io.BytesIO)) and not item.closed


def _has_file_to_write() -> bool:
    """Native code may have data for it."""
    for path in glob.glob("/proc/self/fd/*"):
        with suppress(OSError):
            if os.path.isfile(path) and os.lstat(path).st_mode & stat.S_IWUSR:
                return True
    return False


def _has_group_on_devices() -> bool:
    """NCCL's threads use the driver until their group is destroyed."""
    groups = sys.modules.get("torch.distributed.distributed_c10d")
    return groups is not None and any(groups.get_backend(group) != "gloo" for group in groups._world.pg_map)


def _run_finalisers() -> None:
    threading.excepthook = lambda _: None  # Python would have stopped the daemon threads by now
    for item in _with_finalisers():
        if not (isinstance(item, GeneratorType) and item.gi_running):
            ctypes.pythonapi.PyObject_CallFinalizer(ctypes.py_object(item))  # which runs each only once


def _exit_as_c_does(code: int) -> None:
    """With native libraries' exit functions. `PyDLL` keeps the GIL, so no other thread runs Python again."""
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        if stream:
            stream.flush()
    ctypes.PyDLL(None).exit(code)
