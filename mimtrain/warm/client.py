"""Starts fork servers, one for each environment, and ends them with the command."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Callable, Mapping, NamedTuple

from ..rank import ENTRY
from ..rank.messages import ServerAddress
from .plan import PreloadPlan

PER_ATTEMPT = ("MASTER_PORT", "MASTER_ADDR", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")


class _Server(NamedTuple):
    process: subprocess.Popen[bytes]
    address: ServerAddress


def _start(plan: PreloadPlan, env: Mapping[str, str], cwd: str) -> _Server:
    # An abstract socket leaves no file behind. Each side checks the other's user, and the token the run.
    address = ServerAddress(name=f"mimtrain-{os.urandom(8).hex()}", token=os.urandom(16).hex())
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("\0" + address.name)
        listener.listen(1024)
        process = subprocess.Popen(
            [sys.executable, "-u", ENTRY, "serve"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=env,
            cwd=cwd,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        plan.token = address.token
        plan.listener = listener.fileno()
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.write(plan.encode().encode() + b"\n")
    return _Server(process, address)


class Servers:
    def __init__(self) -> None:
        self._running: dict[object, _Server] = {}
        self._lock = threading.Lock()

    def address(self, plan: Callable[[], PreloadPlan], env: Mapping[str, str], cwd: str) -> ServerAddress:
        """Of the server for this environment, which is started if it is not running."""
        shared = {name: value for name, value in env.items() if name not in PER_ATTEMPT}
        key = frozenset(shared.items())
        with self._lock:
            if key not in self._running or self._running[key].process.poll() is not None:
                self._running[key] = _start(plan(), shared, cwd)
            return self._running[key].address

    def __enter__(self) -> Servers:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for server in self._running.values():
            server.process.kill()
        for server in self._running.values():
            server.process.communicate()
