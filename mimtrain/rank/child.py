"""The owner's side of a holder: start a process warm or cold, signal it, and learn how it ended."""

from __future__ import annotations

import os
import signal
import socket
import time

from . import ISOLATED, system
from .holder import hold_cold
from .link import Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


class Child:
    """`code` is set when the process has ended, and `gone` when its descendants have too."""

    pid = 0
    code: int | None = None
    ended = 0.0
    gone = False
    holder_lost = False
    start_note = ""

    def send(self, number: int, relayed: bool = False) -> None:
        raise NotImplementedError

    def wait(self, timeout: float) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Let go. A holder whose process is still running stops it."""


class Held(Child):
    def __init__(self, link: Link, reap: Callable[[], object] | None = None) -> None:
        self.link = link
        self.reap = reap
        self.refusal = ""

    def send(self, number: int, relayed: bool = False) -> None:
        self.link.send({"signal": number, "relayed": relayed})

    def wait(self, timeout: float) -> None:
        message = self.link.receive(timeout) or {}
        self.pid = message.get("pid", self.pid)
        self.refusal = message.get("cold", self.refusal)
        self.start_note = message.get("warm", self.start_note)
        if "code" in message:
            self.code, self.ended = message["code"], message["ended"]
        if self.link.closed and not self.gone:
            if self.code is None:
                self.code, self.ended, self.holder_lost = -signal.SIGKILL, time.time(), True
            self.gone = True

    def close(self) -> None:
        self.link.close()
        if self.reap and self.gone:
            self.reap()


class Direct(Child):
    """A plain subprocess: a keeper, which has a holder of its own, or anything on Windows."""

    def __init__(self, request: dict[str, Any], descriptors: list[int], inherit: bool = False) -> None:
        import subprocess
        import threading

        self.process = subprocess.Popen(
            request["argv"],
            env=request["env"],
            cwd=request["cwd"],
            stdin=descriptors[0],
            stdout=descriptors[1],
            stderr=descriptors[2],
            start_new_session=True,
            close_fds=not inherit,
        )
        self.pid = self.process.pid
        self.waiter = threading.Thread(target=self.process.wait, daemon=True)
        self.waiter.start()

    def send(self, number: int, relayed: bool = False) -> None:
        self.process.send_signal(number if system.POSIX else signal.SIGTERM)

    def wait(self, timeout: float) -> None:
        self.waiter.join(timeout)
        if self.process.returncode is not None and not self.gone:
            self.code, self.ended, self.gone = self.process.returncode, time.time(), True

    def close(self) -> None:
        self.send(signal.SIGTERM)


def start_cold(request: dict[str, Any], descriptors: list[int], may_fork: bool) -> Child:
    """`may_fork` is for a caller with no threads, and saves an interpreter's start."""
    if not system.POSIX:
        return Direct(request, descriptors)
    ours, theirs = socket.socketpair()
    reap = None
    if not may_fork:
        import subprocess

        reap = subprocess.Popen([*ISOLATED, "hold"], stdin=theirs.fileno(), start_new_session=True).wait
    elif not os.fork():
        try:
            ours.close()
            for descriptor in descriptors[1:4]:
                os.close(descriptor)
            hold_cold(Link(theirs))
        finally:
            os._exit(1)
    theirs.close()
    child = Held(Link(ours), reap)
    child.link.send(request, descriptors)
    while not (child.pid or child.gone):
        child.wait(1)
    return child


def start(
    request: dict[str, Any],
    descriptors: list[int],
    server: dict[str, str] | None,
    cancelled: Callable[[], bool],
    may_fork: bool = False,
) -> Child | None:
    """Warm if the fork server agrees, else cold. None if cancelled while the server was importing."""
    reason = ""
    if server:
        warm = Held(Link(socket.socket(socket.AF_UNIX)))
        if warm.link.connection.connect_ex("\0" + server["name"]) == 0 and warm.link.peer_is_this_user():
            warm.link.send({**request, "token": server["token"]}, descriptors)
            while not (warm.pid or warm.gone or warm.refusal or cancelled()):
                warm.wait(0.05)
        if warm.pid:
            return warm
        warm.close()
        reason = "cold: " + (warm.refusal or "the fork server ended")
    if cancelled():
        return None
    child = start_cold(request, descriptors, may_fork)
    child.start_note = reason
    return child
