"""The files through which a supervisor and its keepers talk, on one host or several."""

from __future__ import annotations

import json
import os
from contextlib import suppress

from .messages import Order, Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Iterable, TypeVar

    from .message import Message

    Kind = TypeVar("Kind", bound=Message)

BLANK = b"{}\n"
ORDERS_SIZE = 512
REPORT_SIZE = 32 * 1024


class Slot:
    """A file whose first line is a message.

    It is made in advance and overwritten in place, so that it still works on a full disk, and so that
    NFS, which caches missing names, shows each change to the next reader.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._held: int | None = None

    def hold(self) -> None:
        """Keep it open, so that it still works if its folder is deleted or moved."""
        with suppress(OSError):
            self._held = os.open(self.path, os.O_RDWR)

    def let_go(self) -> None:
        if self._held is not None:
            os.close(self._held)
            self._held = None

    def _open(self, mode: str) -> IO[bytes]:
        try:
            return open(self.path, mode)
        except FileNotFoundError:
            if self._held is None:
                raise
        os.lseek(self._held, 0, os.SEEK_SET)
        return open(self._held, mode, closefd=False)

    def reserve(self, size: int) -> None:
        with open(self.path, "wb") as file:
            file.write(BLANK.ljust(size))

    def write(self, line: str, last: bool = False) -> bool:
        """False if it could not be written. The `last` write gives back the space that is left."""
        try:
            with self._open("r+b") as file:
                file.write(line.encode() + b"\n")
                if last:
                    file.truncate()
        except OSError:
            return False
        return True

    def read_line(self) -> bytes:
        try:
            with self._open("rb") as file:
                return file.readline()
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

    def hold(self, ranks: Iterable[str]) -> None:
        for slot in [self._orders, *map(self.report_slot, ranks)]:
            slot.hold()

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

    def report_slot(self, rank: str) -> Slot:
        if rank not in self._reports:
            self._reports[rank] = Slot(os.path.join(self.path, f"rank-{rank}.json"))
        return self._reports[rank]

    def report(self, rank: str) -> Report:
        return self.report_slot(rank).read(Report) or Report()

    def orders(self) -> dict[Order, int]:
        """How often each was given, so that a keeper acts on each once however seldom it looks."""
        try:
            return {Order(name): count for name, count in json.loads(self._orders.read_line()).items()}
        except ValueError:
            return {}

    def give(self, *orders: Order) -> bool:
        """False if the orders could not be written."""
        counts = self.orders()
        for order in orders:
            counts[order] = counts.get(order, 0) + 1
        return self._orders.write(json.dumps(counts))
