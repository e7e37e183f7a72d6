"""The holder: the direct parent of a script or a launcher, which ends the whole tree below it.

It takes its instructions from a link, and treats the end of that link as the death of its owner. Owner
and holder watch each other, so that either can be killed without leaving a process behind.
"""

from __future__ import annotations

import errno
import os
import signal
import socket
import time
from contextlib import suppress

from . import FOLDER, system
from .leases import hold_too
from .link import Link, Streams, readable
from .messages import News, Order, Signal, Spawn
from .slots import AttemptFolder, wake_keepers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

HEARD = ("INT", "TERM", "HUP", "USR1", "USR2")
SAME_SIGNAL_SECONDS = 2
LAUNCHER_EXIT_SECONDS = 3


def hold_from_stdin() -> NoReturn:
    hold_cold(Link(socket.socket(fileno=os.dup(0))))


def hold_cold(link: Link) -> NoReturn:
    """Start the process that the link asks for as a new program, and hold it."""
    spawn = link.receive(Spawn, None)
    if spawn is None:
        os._exit(0)
    stacks = fork_held(link, spawn)
    become(spawn, stacks)


def become(spawn: Spawn, stacks: int | None) -> NoReturn:
    """Replace this process with a new program."""
    env = dict(spawn.env)
    if stacks is not None:
        os.set_inheritable(stacks, True)
        env["MIMTRAIN_STACK_FD"] = str(stacks)
        startup = os.path.join(FOLDER, "startup")
        env["PYTHONPATH"] = startup + os.pathsep + env["PYTHONPATH"] if env.get("PYTHONPATH") else startup
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvpe(spawn.argv[0], list(spawn.argv), env)
    except OSError as error:
        os.write(2, os.fsencode(f"{spawn.argv[0]}: {error.strerror}\n"))
        os._exit(127)


def fork_held(link: Link, spawn: Spawn) -> int | None:
    """Become the holder. Returns only in its child: the descriptor for stack dumps, if there is one."""
    with suppress(PermissionError):
        os.setsid()
    system.adopt_orphans()
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, system.signals(*HEARD, "CHLD"))
    try:
        if link.lost_descriptors:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        spare = [os.open(os.devnull, os.O_RDWR), *os.pipe()]
        child = os.fork()
    except OSError as error:  # a limit on processes or files
        link.send(News(kind="failed", code=error.errno or 0))
        os._exit(0)
    streams = Streams(*link.descriptors)
    for descriptor in spare:  # they only kept room for the holder's own
        os.close(descriptor)
    if child:
        try:
            _Holder(link, spawn, streams, child).run()
        finally:
            os._exit(0)
    os.setsid()
    system.on_parents_death(signal.SIGKILL)
    _reset_signals(spawn.nohup)
    os.dup2(streams.stdin, 0)
    os.dup2(streams.stdout, 1)
    os.dup2(streams.stderr, 2)
    stacks = None if streams.stacks is None else os.dup(streams.stacks)
    link.close()
    os.chdir(spawn.cwd)
    if spawn.umask is not None:
        os.umask(spawn.umask)
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    return stacks


def _reset_signals(nohup: bool) -> None:
    signal.set_wakeup_fd(-1)
    for number in system.signals(*HEARD, "CHLD"):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if nohup:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)


class _Holder:
    def __init__(self, link: Link, spawn: Spawn, streams: Streams, child: int) -> None:
        self.link = link
        self.spawn = spawn
        self.child = child
        self.folder = AttemptFolder(spawn.folder) if spawn.folder else None
        self.code: int | None = None
        self.sent: set[int] = set()
        self.heard_at: dict[int, float] = {}
        self.output = streams.readers
        self.leases = hold_too(list(spawn.leases))
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in [0, 1, 2, streams.stdin, *streams.written()]:
            os.dup2(nothing, descriptor)
        self.wakeup, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        for number in system.signals(*HEARD, "CHLD"):
            signal.signal(number, self.hear)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])

    def hear(self, number: int, _frame: object) -> None:
        self.heard_at[number] = time.monotonic()

    def run(self) -> None:
        self.link.send(News(kind="started", pid=self.child))
        while self.code is None and not self.link.closed:
            self.wait_for_child(None)
        abandoned_at = time.time()
        if self.code is None:
            self.wind_down()
        assert self.code is not None
        self.link.send(News(kind="ended", code=self.code, at=time.time()))
        if not system.LINUX:
            with suppress(OSError):
                os.killpg(self.child, signal.SIGTERM)
        linger = 0 if signal.SIGKILL in self.sent else self.spawn.linger
        system.end_descendants(linger, pause=self.pause)
        if self.link.closed and self.spawn.role == "rank":
            self.report_lost_keeper(abandoned_at)

    def report_lost_keeper(self, moment: float) -> None:
        if self.folder:
            (rank,) = self.spawn.ranks
            report = self.folder.report(rank)
            report.ended = moment
            report.code = -signal.SIGKILL
            report.lost = "keeper"
            self.folder.report_slot(rank).write(report.encode(), last=True)

    def wait_for_child(self, timeout: float | None) -> None:
        self.wait(timeout)
        self.code = system.reap().codes.get(self.child, self.code)

    def pause(self, seconds: float) -> bool:
        """Returns whether the owner has asked for a kill."""
        self.wait(seconds)
        return signal.SIGKILL in self.sent

    def wait(self, timeout: float | None) -> None:
        # With the keeper gone, take the output: a script that is saving must not block on a print.
        watched = self.output if self.link.closed else [self.link.connection.fileno()]
        for descriptor in readable([self.wakeup, *watched], timeout):
            if descriptor == self.wakeup:
                os.read(descriptor, 1 << 16)
            elif self.link.closed and not _discard_output(descriptor):
                self.output.remove(descriptor)
        while message := self.link.receive(Signal, 0):
            # Slurm signals every process itself: a second SIGTERM could interrupt the save.
            if not (message.relayed and self.just_heard(message.number)):
                self.send(message.number)

    def just_heard(self, number: int) -> bool:
        return number in self.heard_at and time.monotonic() - self.heard_at[number] < SAME_SIGNAL_SECONDS

    def send(self, number: int) -> None:
        self.sent.add(number)
        if self.code is not None:
            return
        with suppress(OSError):
            if number in (signal.SIGSTOP, signal.SIGCONT):
                os.killpg(self.child, number)
            else:
                os.kill(self.child, number)

    def wind_down(self) -> None:
        """The owner is gone. Stop as it would have: ranks first, with their time to save."""
        deadline = time.monotonic() + self.spawn.grace
        if self.folder and self.spawn.role == "launcher":
            self.stop_ranks(self.folder, deadline)
            deadline = time.monotonic() + LAUNCHER_EXIT_SECONDS
        if signal.SIGTERM not in self.sent:
            self.send(signal.SIGTERM)
        self.send(signal.SIGCONT)
        while self.code is None:
            if time.monotonic() >= deadline:
                self.send(signal.SIGKILL)
            self.wait_for_child(0.05)

    def stop_ranks(self, folder: AttemptFolder, deadline: float) -> None:
        if not folder.give(Order.TERM, Order.RELEASE):
            return
        wake_keepers(map(folder.report, self.spawn.ranks))
        while self.code is None and time.monotonic() < deadline:
            if not any(folder.report(rank).is_running for rank in self.spawn.ranks):
                return
            self.wait_for_child(0.1)


def _discard_output(descriptor: int) -> bool:
    """False at its end."""
    try:
        return bool(os.read(descriptor, 1 << 16))
    except OSError:  # a terminal's end of file
        return False
