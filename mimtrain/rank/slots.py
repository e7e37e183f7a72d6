"""The files through which a supervisor and its keepers talk, on one host or several."""

from __future__ import annotations

import json
import os
import signal
import time
from contextlib import suppress

from . import system
from .files import read_file
from .messages import Order, Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterable, TypeVar

    from .message import Message

    Kind = TypeVar("Kind", bound=Message)

BLANK = b"{}\n"
ORDERS_SIZE = 512
REPORT_SIZE = 32 * 1024
USUAL_LINE = 1024
HURRIED_SECONDS = 0.25


class Slot:
    """A file whose first line is a message.

    It is made in advance and overwritten in place, so that it still works on a full disk, and so that
    NFS, which caches missing names, shows each change to the next reader.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.reopen_every: float | None = None
        self._held: int | None = None
        self._opened_at = 0.0

    def hold(self, reopen_every: float | None) -> None:
        """Keep it open: a look then costs a file server nothing, and works if the folder is deleted.

        NFS may show another host's change only to a new open, so across hosts it is reopened now and then.
        """
        self.reopen_every = reopen_every
        self.reopen()

    def reopen(self) -> None:
        self._opened_at = time.monotonic()
        with suppress(OSError):
            held = os.open(self.path, os.O_RDWR) if hasattr(os, "pread") else None
            self.let_go()
            self._held = held

    def let_go(self) -> None:
        if self._held is not None:
            os.close(self._held)
            self._held = None

    def reserve(self, size: int) -> None:
        with open(self.path, "wb") as file:
            file.write(BLANK.ljust(size))

    def write(self, line: str, last: bool = False) -> bool:
        """False if it could not be written. The `last` write gives back the space that is left."""
        data = line.encode() + b"\n"
        if self._held is None or self.reopen_every is not None:
            # Closing the file is what sends it to other hosts.
            with suppress(OSError), open(self.path, "r+b") as file:
                file.write(data)
                if last:
                    file.truncate()
                file.flush()
                return True
        with suppress(OSError):
            if self._held is not None and os.pwrite(self._held, data, 0) == len(data):
                if last:
                    os.ftruncate(self._held, len(data))
                return True
        return False

    def read_line(self) -> bytes:
        if self.reopen_every is not None and time.monotonic() - self._opened_at > self.reopen_every:
            self.reopen()
        with suppress(OSError):
            if self._held is not None:
                data = os.pread(self._held, USUAL_LINE, 0)
                if b"\n" not in data:
                    data = os.pread(self._held, 16 * REPORT_SIZE, 0)
                return data[: data.find(b"\n") + 1]
        try:
            return read_file(self.path).partition(b"\n")[0] + b"\n"
        except OSError:
            return BLANK

    def read(self, kind: type[Kind]) -> Kind | None:
        """None if the slot is blank, missing or being written."""
        line = self.read_line()
        if line == BLANK:
            return None
        try:
            return kind.decode(line)
        except ValueError:
            return None


class AttemptFolder:
    """The supervisor's orders, and a report and a log for each rank."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._orders = Slot(os.path.join(path, "orders.json"))
        self._reports: dict[str, Slot] = {}

    def hold(self, ranks: Iterable[str], reopen_every: float | None) -> None:
        for slot in [self._orders, *map(self.report_slot, ranks)]:
            slot.hold(reopen_every)

    def hurry(self) -> None:
        """Once the attempt is ending, news from other hosts must not wait."""
        for slot in [self._orders, *self._reports.values()]:
            if slot.reopen_every:
                slot.reopen_every = min(slot.reopen_every, HURRIED_SECONDS)

    def let_go(self) -> None:
        for slot in [self._orders, *self._reports.values()]:
            slot.let_go()

    def prepare(self, ranks: Iterable[str]) -> None:
        os.makedirs(self.path, exist_ok=True)
        self._orders.reserve(ORDERS_SIZE)
        for rank in ranks:
            self.report_slot(rank).reserve(REPORT_SIZE)

    def log(self, rank: str) -> str:
        return os.path.join(self.path, f"rank-{rank}.log")

    def seen_path(self, rank: str) -> str:
        return os.path.join(self.path, f"rank-{rank}.seen")

    def seen(self, rank: str, kind: str) -> list[str]:
        """What the rank's witness noted of this kind."""
        try:
            lines = os.fsdecode(read_file(self.seen_path(rank))).split("\n")
        except OSError:
            return []
        return [line[len(kind) + 1 :] for line in lines if line.startswith(f"{kind} ")]

    def report_slot(self, rank: str) -> Slot:
        if rank not in self._reports:
            self._reports[rank] = Slot(os.path.join(self.path, f"rank-{rank}.json"))
        return self._reports[rank]

    def report(self, rank: str) -> Report:
        return self.report_slot(rank).read(Report) or Report()

    def orders(self) -> dict[Order, int]:
        """How often each was given, so that a keeper acts on each once however seldom it looks."""
        line = self._orders.read_line()
        if line == BLANK:
            return {}
        try:
            return {Order(name): count for name, count in json.loads(line).items()}
        except ValueError:
            return {}

    def give(self, *orders: Order) -> bool:
        """False if the orders could not be written."""
        counts = self.orders()
        for order in orders:
            counts[order] = counts.get(order, 0) + 1
        return self._orders.write(json.dumps(counts))


def wake_keepers(reports: Iterable[Report]) -> None:
    """Those on this host. The signal is one that a later owner of the pid would ignore."""
    if not system.POSIX:
        return
    here = os.uname().nodename
    for report in reports:
        if report.keeper and report.host == here and (not report.has_ended or report.code):
            with suppress(OSError):
                os.kill(report.keeper, signal.SIGWINCH)
