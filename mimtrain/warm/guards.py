"""What an import may not do in a process that is going to fork."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` would make an enum of each of 64 answers
import ctypes
import os
import sys
from contextlib import suppress

from .unseen_reads import READ_AT_LOAD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Sequence

# For each generator: what a seed changes, and what a draw changes.
GENERATORS: dict[str, Callable[[Any], tuple[object, object]]] = {
    "random": lambda module: (module.getstate()[1][:-1], module.getstate()),
    "numpy.random": lambda module: (module.get_state()[1].tobytes(), module.get_state()[2:]),
    "torch": lambda module: (module.initial_seed(), module.get_rng_state().tolist()),
}


class Unsafe(BaseException):
    """Why an import cannot be done ahead. Not an Exception, so that no library's `except` swallows it."""


def native_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ if READ_AT_LOAD.match(name)}


def _open_files() -> set[str]:
    found = set()
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            found.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return found - {"/dev/null", "/dev/urandom"}


def _settings() -> list[object]:
    return [os.getcwd(), sys.stdout, sys.stderr, *map(_signal.getsignal, range(1, _signal.NSIG))]


def _has_started(library: str, count: str, not_started: int) -> bool:
    try:
        function = getattr(ctypes.CDLL(library, os.RTLD_NOLOAD), count)
    except (OSError, AttributeError):
        return False
    return bool(function(ctypes.byref(ctypes.c_int())) != not_started)


def _other_threads(harmless: Sequence[str]) -> list[str]:
    names = []
    for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        with suppress(OSError), open(f"/proc/self/task/{thread}/comm") as file:
            names.append(file.read())
    return [name for name in names if not name.startswith(tuple(harmless))]


def _has_thread_across_fork(harmless: Sequence[str]) -> bool:
    """OpenBLAS stops its pool for a fork and restarts it on use, so count after one."""
    if _other_threads(harmless):
        pid = ctypes.PyDLL(None).fork()  # os.fork() would warn about the threads
        if not pid:
            os._exit(0)
        os.waitpid(pid, 0)
    return bool(_other_threads(harmless))


class ProcessState:
    """As it is before an import."""

    def __init__(self) -> None:
        self.files = _open_files()
        self.settings = _settings()

    def check(self, harmless_threads: Sequence[str]) -> None:
        if _has_started("libcuda.so.1", "cuDeviceGetCount", 3) or _has_started(
            "libnvidia-ml.so.1", "nvmlDeviceGetCount_v2", 1
        ):
            raise Unsafe("it starts the GPU's driver")
        left_open = _open_files() - self.files
        if left_open:
            raise Unsafe(f"it leaves {min(left_open)} open")
        if _settings() != self.settings:
            raise Unsafe("it sets a signal handler, a stream or the current folder")
        if _has_thread_across_fork(harmless_threads):
            raise Unsafe("it starts a thread")
