"""Lends devices to trials."""

from __future__ import annotations

from typing import Sequence


class Pool:
    def __init__(
        self, devices: Sequence[str], each: int, runs_per_device: int, most_at_once: int | None
    ) -> None:
        self.load = dict.fromkeys(devices, 0)
        self.each = each if devices else 0
        self.runs_per_device = runs_per_device
        self.leases = 0
        fits = len(devices) * runs_per_device // each if self.each else most_at_once or 1
        self.size = min(fits, most_at_once or fits)

    def with_room(self) -> list[str] | None:
        """The devices that could take one more trial, the least used first. None if a trial must wait."""
        free = [device for device, load in self.load.items() if load < self.runs_per_device]
        if self.leases >= self.size or len(free) < self.each:
            return None
        return sorted(free, key=self.load.__getitem__)

    def lend(self, devices: Sequence[str]) -> list[str]:
        for device in devices:
            self.load[device] += 1
        self.leases += 1
        return [device for device in self.load if device in devices]

    def lease(self) -> list[str] | None:
        """As on a machine that nobody else uses."""
        free = self.with_room()
        return None if free is None else self.lend(free[: self.each])

    def give_back(self, devices: Sequence[str]) -> None:
        self.leases -= 1
        for device in devices:
            self.load[device] -= 1
