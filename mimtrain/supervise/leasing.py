"""The machine's GPUs, shared between commands and users with no daemon."""

from __future__ import annotations

import os
import re
import socket
import time
import zlib
from contextlib import contextmanager
from typing import Iterator, NamedTuple, Sequence

from ..devices import programs_by_device
from ..rank import leases, system
from . import turns
from .turns import Ticket

LOOK_SECONDS = 5  # between two questions to the vendor's tool
LONGEST_POOL = 30  # characters, since a name has room for 107


class Lease(NamedTuple):
    device: str
    run: str
    user: str


def _prefix(kind: str) -> str:
    """A Slurm job numbers its own devices. Tests set the variable, to have a machine to themselves."""
    machine = os.environ.get("MIMTRAIN_MACHINE", "") + os.environ.get("SLURM_JOB_ID", "")
    return f"mimtrain{zlib.crc32(machine.encode()):x} {kind} "


def _user() -> str:
    return str(os.getuid()) if hasattr(os, "getuid") else ""


def _short(device: str) -> str:
    return device[:16]  # enough of a UUID


def all_leases() -> list[Lease]:
    found = (re.fullmatch(r"(\S+) (\S+) (\d+) \d*", name) for name in leases.held(_prefix("has")))
    return list(dict.fromkeys(Lease(*each.groups()) for each in found if each))


def all_tickets() -> list[Ticket]:
    found = (
        re.fullmatch(r"(\d+) (\S+) (\d+) (\d+) ([\d,]*)", name) for name in leases.held(_prefix("waits"))
    )
    return sorted(
        Ticket(int(each[1]), each[2], each[3], int(each[4]), re.findall(r"\d+", each[5]))
        for each in found
        if each
    )


@contextmanager
def _alone() -> Iterator[None]:
    """Between looking and leasing. A suspended process that holds it delays others only briefly."""
    deadline = time.monotonic() + (1 if system.LINUX else 0)
    while not (lock := leases.hold(_prefix("looks"))) and time.monotonic() < deadline:
        time.sleep(0.005)
    try:
        yield
    finally:
        if lock:
            lock.close()


class Holding:
    def __init__(self, devices: Sequence[str], run: str, shared_with: Sequence[str] = ()) -> None:
        self.devices = devices
        self.shared_with = shared_with
        self.names = [f"{_prefix('has')}{_short(device)} {run} {_user()} " for device in devices]
        self._held = [leases.hold(name) for name in self.names]

    def release(self) -> None:
        for held in filter(None, self._held):
            held.close()


class Claimant:
    """A run, or a sweep, which counts its own trials' leases itself."""

    def __init__(self, name: str, pool: Sequence[str], count: int) -> None:
        self.name = name
        self.pool = pool
        self.count = count
        self.reason = ""  # why it waits
        self.is_behind_others = False
        self._ticket: Ticket | None = None
        self._place: socket.socket | None = None
        self._programs: dict[str, str] = {}
        self._looked_at = -float("inf")

    def _busy(self) -> dict[str, str]:
        """Programs on devices that no run has leased."""
        if time.monotonic() - self._looked_at > LOOK_SECONDS:
            leased = {lease.device for lease in all_leases()}
            self._programs = {
                device: text for device, text in programs_by_device().items() if _short(device) not in leased
            }
            self._looked_at = time.monotonic()
        return self._programs

    def _others(self) -> dict[str, list[str]]:
        others: dict[str, list[str]] = {device: [] for device in self.pool}
        for lease in all_leases():
            for device in others:
                if lease.device == _short(device) and lease.run.partition(".")[0] != self.name:
                    others[device].append(f"run {lease.run}")
        return others

    def _choose(self, run: str, among: Sequence[str], busy: dict[str, str]) -> Holding:
        others = self._others()
        devices = turns.choose(among, self.count, [device for device in among for _ in others[device]], busy)
        users = {device: others[device] or ([busy[device]] if device in busy else []) for device in devices}
        return Holding(
            devices,
            run,
            [f"GPU {device} with {', '.join(names)}" for device, names in users.items() if names],
        )

    def take_now(self, run: str, among: Sequence[str]) -> Holding:
        """Sharing if it must."""
        busy = self._busy()
        with _alone():
            self.leave_queue()
            return self._choose(run, among, busy)

    def take_in_turn(self, run: str, among: Sequence[str]) -> Holding | None:
        """None while it must wait. It then has a place in the queue."""
        busy = self._busy()
        with _alone():
            if not self._ticket:
                self._join_queue()
            assert self._ticket
            ahead, others = turns.ahead_of(self._ticket, all_tickets()), self._others()
            self.is_behind_others = bool(ahead)
            free = [device for device in among if not others[device] and device not in busy]
            if ahead or len(free) < self.count:
                self.reason = f"place {len(ahead) + 1}, needs {self.count} GPU, {len(free)} free"
                return None
            self.leave_queue()
            return Holding(free[: self.count], run)

    def _join_queue(self) -> None:
        listed = ",".join(self.pool)
        listed = listed if re.fullmatch(r"[\d,]+", listed) and len(listed) <= LONGEST_POOL else ""
        moment = time.monotonic_ns() // 1000
        self._ticket = Ticket(moment, self.name[:18], _user(), self.count, re.findall(r"\d+", listed))
        self._place = leases.hold(
            f"{_prefix('waits')}{moment} {self.name[:18]} {_user()} {self.count} {listed}"
        )

    def leave_queue(self) -> None:
        if self._place:
            self._place.close()
        self._place = self._ticket = None
