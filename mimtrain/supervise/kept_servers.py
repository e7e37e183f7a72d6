"""Fork servers that outlive their command, for --keep-warm."""

from __future__ import annotations

import hashlib
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .. import __version__
from ..folders import cache_folder
from ..rank import FOLDER
from ..rank.messages import ServerAddress
from ..warm.client import identity, send_plan, start_kept
from ..warm.plan import Entry, Plan

if TYPE_CHECKING:
    import psutil

MOST_KEPT = 4


class Kept(NamedTuple):
    file: Path
    entry: Entry

    def processes(self) -> list[psutil.Process]:
        """Known by its socket's name, so that a later owner of the group's number is never taken for it."""
        import psutil

        found = []
        if f"@{self.entry.name}" in Path("/proc/net/unix").read_text():
            for process in psutil.process_iter():
                with suppress(OSError, psutil.Error):
                    if os.getpgid(process.pid) == self.entry.group and "serve" in process.cmdline():
                        found.append(process)
        return found

    def stop(self) -> None:
        """Ranks that it has started go on."""
        self.file.unlink(missing_ok=True)
        for process in self.processes():
            with suppress(Exception):
                process.send_signal(signal.SIGKILL)


def _folder() -> Path:
    return cache_folder() / "warm" / socket.gethostname()


def _surroundings() -> list[object]:
    """What a forked process inherits and cannot be given afterwards."""
    import resource

    limits = [
        resource.getrlimit(getattr(resource, name)) for name in dir(resource) if name.startswith("RLIMIT_")
    ]
    namespaces = [
        os.readlink(f"/proc/self/ns/{kind}") for kind in ("mnt", "pid", "net", "user", "ipc", "uts")
    ]
    process = [os.nice(0), sorted(os.sched_getaffinity(0)), os.getgid(), os.getgroups()]
    job = [
        Path("/proc/self/cgroup").read_text(),
        os.environ.get("SLURM_JOB_ID"),
        os.environ.get("SLURM_STEP_ID"),
    ]
    return [
        sys.executable,
        FOLDER,
        __version__,
        os.stat(FOLDER).st_mtime_ns,
        limits,
        namespaces,
        process,
        job,
    ]


def _read(file: Path) -> Entry | None:
    try:
        return Entry.decode(file.read_bytes())
    except (OSError, ValueError):
        return None


def any_may_be_kept() -> bool:
    return any(_folder().glob("*.json"))


def all_kept() -> list[Kept]:
    """The latest used first."""
    found = []
    for file in _folder().glob("*.json"):
        with suppress(OSError):
            entry = _read(file)
            if entry:
                found.append((file.stat().st_mtime, Kept(file, entry)))
    return [kept for _, kept in sorted(found, key=lambda pair: -pair[0])]


def kept_address(plan: Plan, minutes: float) -> ServerAddress | None:
    """Of a kept server that now has the plan. With `minutes`, one is started if need be."""
    file = (
        _folder()
        / f"{hashlib.sha256(ascii([identity(plan), _surroundings()]).encode()).hexdigest()[:32]}.json"
    )
    entry = _read(file)
    if not entry or not send_plan(ServerAddress(name=entry.name, token=entry.token), plan):
        if not minutes:
            return None
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        for oldest in all_kept()[MOST_KEPT - 1 :]:
            oldest.stop()
        entry = start_kept(plan, str(file), minutes)
    entry.minutes = minutes or entry.minutes
    scratch = file.with_suffix(f".{os.urandom(4).hex()}")
    scratch.touch(0o600)
    scratch.write_text(entry.encode())
    scratch.replace(file)
    return ServerAddress(name=entry.name, token=entry.token)
