"""The files through which a supervisor and its keepers talk, on one host or several."""

from __future__ import annotations

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Slot:
    """One line of JSON with one writer.

    It is made in advance and overwritten in place, so that it still works on a full disk, and so that
    NFS, which caches missing names, shows each change to the next reader.
    """

    def __init__(self, path: str) -> None:
        self.path = path

    def reserve(self, size: int) -> None:
        with open(self.path, "wb") as file:
            file.write(b"{}\n".ljust(size))

    def write(self, content: dict[str, Any], last: bool = False) -> bool:
        try:
            with open(self.path, "r+b") as file:
                file.write(json.dumps(content).encode() + b"\n")
                if last:
                    file.truncate()
        except OSError:
            return False
        return True

    def read(self) -> dict[str, Any]:
        """Empty if the slot is missing or being written."""
        try:
            with open(self.path, "rb") as file:
                return dict(json.loads(file.readline()))
        except (OSError, ValueError):
            return {}


class Board:
    """An attempt's folder: the supervisor's orders, and a report and a log for each rank."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.orders = Slot(os.path.join(folder, "orders.json"))

    def report(self, rank: str) -> Slot:
        return Slot(os.path.join(self.folder, f"rank-{rank}.json"))

    def log(self, rank: str) -> str:
        return os.path.join(self.folder, f"rank-{rank}.log")

    def prepare(self, ranks: list[str]) -> None:
        os.makedirs(self.folder, exist_ok=True)
        self.orders.reserve(512)
        for rank in ranks:
            self.report(rank).reserve(32 * 1024)

    def order(self, *names: str) -> bool:
        """Orders are counters, so that a keeper acts on each once however seldom it looks."""
        counts = self.orders.read()
        return self.orders.write({**counts, **{name: counts.get(name, 0) + 1 for name in names}})
