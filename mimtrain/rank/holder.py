"""The holder: the direct parent of a script or a launcher, which ends the whole tree below it.

It takes its instructions from a link, and treats the end of that link as the death of its owner. Owner
and holder watch each other, so that either can be killed without leaving a process behind.
"""

from __future__ import annotations

import os
import signal
import socket
import time
from contextlib import suppress

from . import FOLDER, system
from .board import Board
from .link import Link, readable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

HEARD = ("INT", "TERM", "HUP", "USR1", "USR2")


def hold_from_stdin() -> NoReturn:
    hold_cold(Link(socket.socket(fileno=os.dup(0))))


def hold_cold(link: Link) -> NoReturn:
    request = link.receive(None)
    if request is None:
        os._exit(0)
    stacks = fork_held(link, request)
    env = request["env"]
    if stacks is not None:
        os.set_inheritable(stacks, True)
        env["MIMTRAIN_STACK_FD"] = str(stacks)
        startup = os.path.join(FOLDER, "startup")
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, env.get("PYTHONPATH")]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvpe(request["argv"][0], request["argv"], env)
    except OSError as error:
        os.write(2, os.fsencode(f"{request['argv'][0]}: {error.strerror}\n"))
        os._exit(127)


def fork_held(link: Link, request: dict[str, Any]) -> int | None:
    """Become the holder. Returns only in its child: the descriptor for stack dumps, if there is one.

    The link's descriptors are stdin, stdout and stderr; for a rank also the stack pipe and the reading
    ends of its output.
    """
    with suppress(PermissionError):
        os.setsid()
    system.adopt_orphans()
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, system.signals(*HEARD, "CHLD"))
    child = os.fork()
    if child:
        try:
            _Holder(link, request, child).run()
        finally:
            os._exit(0)
    os.setsid()
    system.die_with_parent()
    signal.set_wakeup_fd(-1)
    for number in system.signals(*HEARD, "CHLD"):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if request.get("nohup"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for target, descriptor in enumerate(link.descriptors[:3]):
        os.dup2(descriptor, target)
    stacks = os.dup(link.descriptors[3]) if len(link.descriptors) > 3 else None
    link.close()
    os.chdir(request["cwd"])
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    return stacks


class _Holder:
    def __init__(self, link: Link, request: dict[str, Any], child: int) -> None:
        self.link = link
        self.request = request
        self.child = child
        self.board = Board(request["board"]) if request.get("board") else None
        self.code: int | None = None
        self.killed = False
        self.terminated = False
        self.heard: dict[int, float] = {}
        self.output = link.descriptors[4:]
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in [0, 1, 2, *link.descriptors[:4]]:
            os.dup2(nothing, descriptor)
        self.wakeup, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        for number in system.signals(*HEARD, "CHLD"):
            signal.signal(number, lambda number, _: self.heard.update({number: time.monotonic()}))
        signal.pthread_sigmask(signal.SIG_SETMASK, [])

    def run(self) -> None:
        self.link.send({"pid": self.child})
        while self.code is None and not self.link.closed:
            self.wait(None)
        abandoned_at = time.time()
        if self.code is None:
            self.wind_down()
        self.link.send({"code": self.code, "ended": time.time()})
        with suppress(OSError):
            if not system.LINUX:
                os.killpg(self.child, signal.SIGTERM)
        system.end_descendants(0 if self.killed else self.request["linger"], pause=self.pause)
        if self.link.closed and self.board and "rank" in self.request:
            slot = self.board.report(self.request["rank"])
            slot.write({**slot.read(), "ended": abandoned_at, "code": -9, "lost": "keeper"}, last=True)

    def wait(self, timeout: float | None, reap: bool = True) -> None:
        # With the keeper gone, take the output: a script that is saving must not block on a print.
        watched = self.output if self.link.closed else [self.link.connection.fileno()]
        for descriptor in readable([self.wakeup, *watched], timeout):
            if descriptor == self.wakeup or self.link.closed:
                with suppress(OSError):
                    if os.read(descriptor, 1 << 16):
                        continue
                self.output.remove(descriptor)
        for message in iter(lambda: self.link.receive(0), None):
            # Slurm signals every process itself: a second SIGTERM could interrupt the save.
            if not (message["relayed"] and time.monotonic() - self.heard.get(message["signal"], -9) < 2):
                self.send(message["signal"])
        if reap:
            self.code = system.reap()[0].get(self.child, self.code)

    def pause(self, seconds: float) -> bool:
        self.wait(seconds, reap=False)
        return self.killed

    def send(self, number: int) -> None:
        self.killed |= number == signal.SIGKILL
        self.terminated |= number == signal.SIGTERM
        if self.code is None:
            with suppress(OSError):
                (os.killpg if number in (signal.SIGSTOP, signal.SIGCONT) else os.kill)(self.child, number)

    def wind_down(self) -> None:
        """The owner is gone. Stop as it would have: ranks first, with their time to save."""
        deadline = time.monotonic() + self.request["grace"]
        if self.board and "ranks" in self.request:
            if self.board.order("TERM", "RELEASE"):
                slots = [self.board.report(rank) for rank in self.request["ranks"]]
                while self.code is None and time.monotonic() < deadline:
                    if all("ended" in report or not report for report in (slot.read() for slot in slots)):
                        break
                    self.wait(0.1)
            deadline = time.monotonic() + 3
        if not self.terminated:
            self.send(signal.SIGTERM)
        self.send(signal.SIGCONT)
        while self.code is None:
            if time.monotonic() >= deadline:
                self.send(signal.SIGKILL)
            self.wait(0.05)
