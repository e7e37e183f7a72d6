"""The owner's side of a holder: start a process warm or cold, signal it, and learn how it ended."""

from __future__ import annotations

import os
import signal
import socket
import time

from . import ISOLATED, system
from .holder import hold_cold
from .link import Link, Streams, readable
from .messages import Greeting, News, ServerAddress, Signal, Spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from subprocess import Popen
    from typing import Callable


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

    def wait_or_wake(self, timeout: float, wakeup: int) -> None:
        """Also returns once `wakeup` can be read."""
        self.wait(min(timeout, 0.1))

    def close(self) -> None:
        """Let go. A holder whose process is still running stops it."""


class Held(Child):
    """A process behind a holder."""

    def __init__(self, link: Link, reap_holder: Callable[[], object] | None = None) -> None:
        self.link = link
        self.reap_holder = reap_holder
        self.why_cold = ""

    def send(self, number: int, relayed: bool = False) -> None:
        self.link.send(Signal(number=number, relayed=relayed))

    def wait(self, timeout: float) -> None:
        news = self.link.receive(News, timeout)
        if news:
            self._take(news)
        if self.link.closed and not self.gone:
            self.gone = True
            if self.code is None:
                self.code = -signal.SIGKILL
                self.ended = time.time()
                self.holder_lost = True

    def wait_or_wake(self, timeout: float, wakeup: int) -> None:
        if not self.link.has_unread:
            readable([self.link.connection.fileno(), wakeup], timeout)
        self.wait(0)

    def _take(self, news: News) -> None:
        if news.kind == "warm":
            self.start_note = f"warm: {news.note}"
        elif news.kind == "cold":
            self.why_cold = news.note
        elif news.kind == "failed":
            raise OSError(news.code, os.strerror(news.code))
        elif news.kind == "started":
            self.pid = news.pid
        else:
            self.code = news.code
            self.ended = news.at

    def close(self) -> None:
        self.link.close()
        if self.reap_holder and self.gone:
            self.reap_holder()


class Direct(Child):
    """A plain subprocess: a keeper, which has a holder of its own, or anything on Windows."""

    def __init__(
        self, spawn: Spawn, streams: Streams, inherit: bool = False, started: Popen[bytes] | None = None
    ) -> None:
        import subprocess
        import threading

        self.process = started or subprocess.Popen(
            spawn.argv,
            env=spawn.env,
            cwd=spawn.cwd,
            stdin=streams.stdin,
            stdout=streams.stdout,
            stderr=streams.stderr,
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
            self.code = self.process.returncode
            self.ended = time.time()
            self.gone = True

    def close(self) -> None:
        self.send(signal.SIGTERM)


def _start_cold(spawn: Spawn, streams: Streams, may_fork: bool) -> Child:
    if not system.POSIX:
        return Direct(spawn, streams)
    ours, theirs = socket.socketpair()
    reap_holder = None
    if not may_fork:
        import subprocess

        holder = subprocess.Popen([*ISOLATED, "hold"], stdin=theirs.fileno(), start_new_session=True)
        reap_holder = holder.wait
    elif os.fork() == 0:
        try:
            ours.close()
            for descriptor in streams.written():
                os.close(descriptor)
            hold_cold(Link(theirs))
        finally:
            os._exit(1)
    theirs.close()
    child = Held(Link(ours), reap_holder)
    child.link.send(spawn, streams.descriptors())
    while not (child.pid or child.gone):
        child.wait(1)
    return child


def _ask_server(spawn: Spawn, streams: Streams, server: ServerAddress, cancelled: Callable[[], bool]) -> Held:
    """The child has a pid only if the server started it."""
    child = Held(Link(socket.socket(socket.AF_UNIX)))
    if child.link.connect(server.name):
        spawn.umask = system.umask()
        child.link.send(Greeting(token=server.token))
        child.link.send(spawn, streams.descriptors())
        while not (child.pid or child.gone or child.why_cold or cancelled()):
            child.wait(0.05)
    return child


def start(
    spawn: Spawn,
    streams: Streams,
    server: ServerAddress | None,
    cancelled: Callable[[], bool],
    may_fork: bool = False,
) -> Child | None:
    """Warm if the fork server agrees, else cold. None if cancelled while the server was importing.

    `may_fork` is for a caller with no threads, and saves an interpreter's start.
    """
    note = ""
    if server:
        warm = _ask_server(spawn, streams, server, cancelled)
        if warm.pid:
            return warm
        warm.close()
        note = "cold: " + (warm.why_cold or "the fork server ended")
    if cancelled():
        return None
    child = _start_cold(spawn, streams, may_fork)
    child.start_note = note
    return child
