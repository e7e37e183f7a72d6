"""Everything that only Linux can do for a process tree. Elsewhere each function does the lesser thing."""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Container

LINUX = sys.platform == "linux"
POSIX = os.name == "posix"


def signals(*names: str) -> list[signal.Signals]:
    return [getattr(signal, f"SIG{name}") for name in names if hasattr(signal, f"SIG{name}")]


def _prctl(option: int, value: int) -> None:
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def adopt_orphans() -> None:
    """Descendants that lose their parent become our children, whatever session they are in."""
    _prctl(36, 1)


def die_with_parent() -> None:
    _prctl(1, signal.SIGKILL)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if LINUX else os.cpu_count() or 1


def catches(pid: int, number: int) -> bool:
    """Whether the process has a handler for the signal."""
    with suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
        mask = next(line for line in status if line.startswith(b"SigCgt:"))
        return bool(int(mask.split()[1], 16) >> (number - 1) & 1)
    return False


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if LINUX else ()):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def reap() -> tuple[dict[int, int], bool]:
    """The codes of children that have ended (negative for a signal), and whether any child is left."""
    codes: dict[int, int] = {}
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return codes, False
        if not pid:
            return codes, True
        codes[pid] = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def end_descendants(
    patience: float, spare: Container[int] = (), pause: Callable[[float], bool | None] = time.sleep
) -> None:
    """SIGTERM from the top down, and SIGKILL after `patience`, or once `pause` returns True.

    Only our own unreaped children are signalled, so a reused pid cannot be hit.
    """
    deadline = time.monotonic() + patience
    asked: set[int] = set()
    while reap()[1]:
        left = [pid for pid in children() if pid not in spare]
        if not left and (spare or not LINUX):
            return
        for pid in left:
            with suppress(OSError):
                if time.monotonic() >= deadline:
                    os.kill(pid, signal.SIGKILL)
                elif pid not in asked:
                    asked.add(pid)
                    os.kill(pid, signal.SIGTERM)
                    os.kill(pid, signal.SIGCONT)
        if pause(0.02):
            deadline = 0


def shell_code(code: int) -> int:
    return 128 - code if code < 0 else code
