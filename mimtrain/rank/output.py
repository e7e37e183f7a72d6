"""Copies a process's output to its log and to the console."""

from __future__ import annotations

import os
import stat
import threading
import time
from contextlib import suppress

from . import system
from .folding import FILLER, fold
from .link import readable
from .messages import Relay

if system.POSIX:
    import fcntl
    import termios

CHUNK = 1 << 20
TAIL = 16 * 1024
AGAIN = b"\x1emimtrain starts again\x1e"
PROMPT_SECONDS = 0.2
OUTPUT_MODES = 1  # their place among a terminal's attributes


def open_stream(console: int, as_terminal: bool) -> tuple[int, int]:
    """The reading and writing ends for a script's stdout or stderr."""
    if as_terminal and system.POSIX and os.isatty(console):
        reader, writer = os.openpty()
        modes = termios.tcgetattr(writer)
        # The real terminal adds the carriage returns, and the log gets none.
        modes[OUTPUT_MODES] &= ~termios.OPOST
        termios.tcsetattr(writer, termios.TCSANOW, modes)
        copy_size(console, reader)
        return reader, writer
    return os.pipe()


def copy_size(console: int, reader: int) -> None:
    with suppress(OSError):
        fcntl.ioctl(reader, termios.TIOCSWINSZ, fcntl.ioctl(console, termios.TIOCGWINSZ, bytes(8)))


def open_log(path: str) -> int | None:
    """None if it cannot be opened, which must never end training."""
    try:
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0), 0o666)
    except OSError:
        return None


def relay_to(stream: int, pipe: int) -> Relay:
    return Relay(stream=stream, path=f"/proc/{os.getpid()}/fd/{pipe}", pipe=f"pipe:[{os.fstat(pipe).st_ino}]")


def redirect(relay: Relay) -> None:
    """Write straight to another process's pipe, if that process is on this host."""
    with suppress(OSError):
        if os.readlink(relay.path) == relay.pipe:
            pipe = os.open(relay.path, os.O_WRONLY)
            os.dup(relay.stream)  # MPICH takes the end of a rank's output for its exit
            os.dup2(pipe, relay.stream)
            os.close(pipe)


def write_all(descriptor: int, data: bytes) -> bool:
    """False if the file is full or closed, which must never end training."""
    left = memoryview(data)
    while left:
        try:
            left = left[os.write(descriptor, left) :]
        except BlockingIOError:
            time.sleep(0.005)
        except OSError:
            return False
    return True


class Console:
    """One of the console's streams. When it is shared, only whole lines and progress bars are written."""

    turn = threading.Lock()

    def __init__(self, descriptor: int, shared: bool, folds_as: str = "") -> None:
        self.descriptor = descriptor
        self.folds_as = folds_as  # the rank, where lines must be folded
        self.shared = shared
        self.partial = b""
        # A long write to a pipe or terminal can be interleaved with another process's.
        self.locks = system.POSIX and not stat.S_ISREG(os.fstat(descriptor).st_mode)

    def write(self, data: bytes) -> None:
        if not self.shared:
            self._send(data)
            return
        data = self.partial + data
        cut = data.rfind(b"\n") + 1
        if data.find(b"\r", cut) >= 0 or len(data) - cut > CHUNK:
            cut = len(data)
        self.partial = data[cut:]
        if cut:
            with self.turn:
                self._lock(True)
                self._send(data[:cut])
                self._lock(False)

    @property
    def holds_prompt(self) -> bool:
        """Perhaps. Only a person at a terminal could answer one."""
        return bool(self.partial) and system.POSIX and os.isatty(self.descriptor)

    def show_prompt(self) -> None:
        with self.turn:
            self._send(self.partial)
        self.partial = b""

    def _send(self, data: bytes) -> None:
        write_all(self.descriptor, fold(data, self.folds_as) if self.folds_as else data)

    def finish(self) -> None:
        if self.partial:
            self.write(b"\n")
        if self.folds_as:
            write_all(self.descriptor, FILLER * 16)
            deadline = time.monotonic() + 10
            while self._is_unread() and time.monotonic() < deadline:
                time.sleep(0.01)

    def _is_unread(self) -> bool:
        return any(fcntl.ioctl(self.descriptor, termios.FIONREAD, bytes(4)))

    def _lock(self, taken: bool) -> None:
        if self.locks:
            with suppress(OSError):
                fcntl.lockf(self.descriptor, fcntl.LOCK_EX if taken else fcntl.LOCK_UN)


class Repeats:
    """A warm script that must start again cold writes AGAIN, and then what it has already written."""

    def __init__(self) -> None:
        self.passed = 0
        self.to_skip = 0

    def removed_from(self, data: bytes) -> bytes:
        before = b""
        if self.passed < CHUNK and AGAIN in data:
            before, _, data = data.partition(AGAIN)
            self.to_skip = self.passed + len(before)
        skipped = min(self.to_skip, len(data))
        self.to_skip -= skipped
        self.passed += len(data)
        return before + data[skipped:] if before or skipped else data


class Pump(threading.Thread):
    """A thread, so that a slow console never delays a signal."""

    def __init__(self, reader: int, console: Console | None, log: int | None = None) -> None:
        super().__init__(daemon=True)
        self.reader = reader
        self.console = console
        self.log = log
        self.repeats = Repeats()
        self.tail = b""
        self.chunks = 0
        self.writing = False
        self.traceback_at = 0.0

    def run(self) -> None:
        with suppress(OSError):  # a terminal's end of file
            for data in iter(lambda: os.read(self.reader, CHUNK), b""):
                data = self.repeats.removed_from(data)
                self.writing = True
                self.chunks += 1
                self.tail = (self.tail + data.replace(FILLER[:1], b"")[-TAIL:])[-TAIL:]
                if b"Traceback (most" in self.tail[-len(data) - 16 :]:
                    self.traceback_at = time.time()
                if self.log is not None:
                    write_all(self.log, data)
                if self.console:
                    self.console.write(data)
                    if self.console.holds_prompt and not readable([self.reader], PROMPT_SECONDS):
                        self.console.show_prompt()
                self.writing = False
        if self.console:
            self.writing = True
            self.console.finish()

    def finish(self) -> None:
        """Wait for what is left, but not for a process outside the run that was handed the pipe."""
        seen = -1
        while self.is_alive() and (self.writing or seen != self.chunks):
            seen = self.chunks
            self.join(0.5)

    def text(self) -> str:
        return self.tail.decode(errors="replace")
