"""Facts about this machine, found without importing torch."""

from __future__ import annotations

import os
import random
import re
import socket
import subprocess
from collections import deque
from contextlib import suppress
from typing import Mapping, Sequence

from .errors import Refusal
from .rank import system
from .rank.message import Message

PORTS = range(20000, 30001)
# What an outer launcher leaves behind, and a script or torchrun would take for its own.
RANK_VARIABLE = re.compile(
    r"(LOCAL_|GROUP_|NODE_|ROLE_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)|RANK_(ID|SIZE)|MPI_LOCAL\w+|MS_ROLE"
    r"|(PET|TORCHELASTIC|OMPI_COMM_WORLD|PMI|SLURM_CPU_BIND)(_\w+)?|SLURM_(PROCID|LOCALID)|MIMTRAIN_KEEPER"
)

_random = random.Random()  # not the global one, which the API's caller may have seeded
_recent_ports: deque[int] = deque(maxlen=2000)


def ask(
    argv: Sequence[str],
    timeout: float = 30,
    input: str = "",
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a short command. One that is missing or hangs is one that failed."""
    try:
        return subprocess.run(
            argv,
            input=input,
            env=env,
            cwd=cwd,
            timeout=timeout,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(argv, 127, "", str(error))


def port_is_free(port: int) -> bool:
    with socket.socket() as probe:
        if os.name == "posix":
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("", port))
        except OSError:
            return False
    return True


def free_port() -> int:
    for port in _random.sample(PORTS, 100):
        if port not in _recent_ports and port_is_free(port):
            _recent_ports.append(port)
            return port
    raise Refusal("No port from 20000 to 30000 is free.", "Choose one with --port.")


def inherited_rank_variables() -> list[str]:
    return sorted(name for name in os.environ if RANK_VARIABLE.fullmatch(name))


class ProcessId(Message):
    """What tells a live process from a later owner of its pid."""

    host: str
    pid: int
    born: float  # seconds since boot: the wall clock can be set while we run

    @property
    def is_on_this_host(self) -> bool:
        return self.host == socket.gethostname()

    def is_alive(self) -> bool:
        """For a process on this host."""
        now = identify_process(self.pid)
        return now is not None and abs(now.born - self.born) < 1.1


def _born(pid: int) -> float | None:
    if system.LINUX:  # importing psutil would be a twentieth of a kept launch
        return system.seconds_from_boot_to_start(pid)
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return float(process.create_time() - psutil.boot_time())
    return None


def identify_process(pid: int) -> ProcessId | None:
    """None if it has ended."""
    born = _born(pid)
    return None if born is None else ProcessId(host=socket.gethostname(), pid=pid, born=round(born, 2))


def lived_at(pid: int, moment: float) -> bool:
    """Whether a process with this pid is alive, and already was at that time."""
    import psutil

    process = identify_process(pid)
    return process is not None and psutil.boot_time() + process.born <= moment + 1.1
