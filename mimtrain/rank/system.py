"""Everything that only Linux can do for a process tree. Elsewhere each function does the lesser thing."""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Container, Mapping

LINUX = sys.platform == "linux"
POSIX = os.name == "posix"
KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


def signals(*names: str) -> list[signal.Signals]:
    """Those of the named signals that this system has."""
    return [signal_number(name) for name in names if hasattr(signal, f"SIG{name}")]


def signal_number(name: str) -> signal.Signals:
    return signal.Signals[f"SIG{name}"]


def signal_name(number: int) -> str:
    """Such as TERM."""
    return signal.Signals(number).name[len("SIG") :]


def _prctl(option: int, value: int) -> None:
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def adopt_orphans() -> None:
    """Descendants that lose their parent become our children, whatever session they are in."""
    _prctl(PR_SET_CHILD_SUBREAPER, 1)


def on_parents_death(number: int) -> None:
    """Get this signal then."""
    _prctl(PR_SET_PDEATHSIG, number)


def wake_on_signals() -> int:
    """A descriptor that can be read after any handled signal, SIGWINCH and the parent's death."""
    if not POSIX:
        return -1
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    os.set_blocking(writer, False)
    signal.signal(signal.SIGWINCH, lambda *_: None)
    signal.set_wakeup_fd(writer)
    on_parents_death(signal.SIGWINCH)
    return reader


def drain(descriptor: int) -> None:
    with suppress(OSError):
        os.read(descriptor, 1 << 16)


def _text(path: str) -> str:
    with suppress(OSError), open(path) as file:
        return file.read()
    return ""


def core_quota(root: str = "/sys/fs/cgroup", memberships: str = "/proc/self/cgroup") -> int | None:
    """The cores' worth of time that this process's cgroup and those above it allow."""
    quotas = []
    for line in _text(memberships).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        parts = [part for part in group.split("/") if part]
        for depth in range(len(parts) + 1):
            folder = "/".join([root, controllers, *parts[:depth]])
            if controllers:  # the first version of cgroups
                words = [_text(f"{folder}/cpu.cfs_{name}_us").strip() for name in ("quota", "period")]
            else:
                words = _text(f"{folder}/cpu.max").split()
            if words and all(map(str.isdecimal, words)):
                quotas.append(max(1, int(words[0]) // int(words[1])))
    return min(quotas, default=None)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if LINUX else os.cpu_count() or 1
    return min(cores, core_quota() or cores)


def gpus_seen(env: Mapping[str, str]) -> str:
    """Such as `0,1 (NVIDIA H100)`, as far as that is told without a tool."""
    names = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")
    listed = next((env[name] for name in names if name in env), None)
    folder, models = "/proc/driver/nvidia/gpus", set()
    with suppress(OSError):
        models = {
            _text(f"{folder}/{card}/information").partition("\n")[0][len("Model:") :].strip()
            for card in os.listdir(folder)
        }
    if listed in ("", "-1") or not models:
        return "" if listed == "-1" else listed or ""
    return f"{listed or 'all'} ({', '.join(sorted(models))})"


def umask() -> int | None:
    """Read, since setting it to learn it would race with other threads."""
    found = [line.split()[1] for line in _text("/proc/self/status").splitlines() if line.startswith("Umask:")]
    return int(found[0], 8) if found else None


def spare_descriptors() -> int:
    """How many files one attempt may keep open."""
    return min(os.sysconf("SC_OPEN_MAX"), 1 << 16) // 3 if POSIX else 0


def _stat_fields(pid: int) -> list[bytes]:
    """Those after its name, which may hold any bytes. Empty if there is no such process."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b")")[2].split()
    return []


def cpu_ticks(pid: int) -> int:
    """The processor time that a process has used. 0 where that cannot be told."""
    return sum(map(int, _stat_fields(pid)[11:13]))


def seconds_from_boot_to_start(pid: int) -> float | None:
    """None if the process has ended."""
    fields = _stat_fields(pid)
    return int(fields[19]) / os.sysconf("SC_CLK_TCK") if fields and fields[0] != b"Z" else None


def catches(pid: int, number: int) -> bool:
    """Whether the process has a handler for the signal."""
    with suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
        mask = next(line for line in status if line.startswith(b"SigCgt:"))
        return bool(int(mask.split()[1], 16) >> (number - 1) & 1)
    return False


def children(of: int) -> list[int]:
    """Those that have not ended."""
    if not LINUX:
        return []
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(ValueError):
            state, parent, *rest = _stat_fields(pid)
            has_ended = state == b"Z" and rest[15] == b"1"  # its other threads may outlive the first
            if int(parent) == of and not has_ended:
                found.append(pid)
    return found


class Reaped:
    def __init__(self, codes: dict[int, int], any_left: bool) -> None:
        self.codes = codes  # by pid; negative for a signal
        self.any_left = any_left


def reap() -> Reaped:
    """Collect every child that has ended."""
    codes: dict[int, int] = {}
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return Reaped(codes, any_left=False)
        if not pid:
            return Reaped(codes, any_left=True)
        codes[pid] = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def end_descendants(
    patience: float, spare: Container[int] = (), pause: Callable[[float], bool | None] = time.sleep
) -> None:
    """SIGTERM from the top down, and SIGKILL after `patience`, or once `pause` returns True.

    Only our own unreaped children are signalled, so a reused pid cannot be hit.
    """
    deadline = time.monotonic() + patience
    asked: set[int] = set()
    while reap().any_left:
        left = [pid for pid in children(os.getpid()) if pid not in spare]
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


def kill_adopted_by(child: int) -> None:
    """Stopped first, the child collects none of them, so no pid is reused while they are killed."""
    os.kill(child, signal.SIGSTOP)
    deadline = time.monotonic() + 2  # one may be stuck in a driver
    while (left := children(child)) and time.monotonic() < deadline:
        for pid in left:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def shell_code(code: int) -> int:
    """As a shell reports it: 128 + N for signal N."""
    return 128 - code if code < 0 else code
