"""The numbers that a codebase logs: JSON lines, CSV, or `name: value` blocks."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterable, Iterator, Sequence

from .outputs import own_files
from .store import Run

COUNTERS = ("step", "iter", "iteration", "global_step", "epoch")
NOT_RESULTS = re.compile(r"(.*_)?(lr|time|memory|momentum|seed|grad_norm)")
CURVE_POINTS = 512


def lower_is_better(name: str) -> bool:
    return bool(
        re.search(r"(?i)loss|error|(^|[^a-z])(err|nme|epe|mpjpe|fid|wer|cer|mae|r?mse|ppl|perplexity)", name)
    )


def _blocks(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    row: dict[str, Any] = {}
    for line in lines:
        name, colon, value = line.partition(":")
        if colon:
            row[name.strip()] = value
        elif row:
            yield row
            row = {}


def _json_rows(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    decode = json.JSONDecoder().raw_decode
    for line in lines:
        try:
            row = decode(line)[0]
        except ValueError:  # a line that is still being written
            continue
        if isinstance(row, dict):
            yield row


def _numbers(rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for row in rows:
        numbers = {}
        for name, text in row.items():
            with suppress(ValueError, TypeError):
                numbers[name] = float(text)
        yield numbers


def read_rows(path: Path, last_bytes: int = 0) -> Iterator[dict[str, Any]]:
    with path.open("rb") as raw:
        if last_bytes and path.suffix != ".csv":
            raw.seek(max(0, path.stat().st_size - last_bytes))
        lines = io.TextIOWrapper(raw, encoding="utf-8-sig", errors="replace", newline="")
        if path.suffix == ".csv":
            yield from _numbers(csv.DictReader(lines))
        else:
            yield from _numbers(_blocks(lines)) if path.suffix == ".txt" else _json_rows(lines)


class Metrics:
    """Last, lowest and highest values and a loss curve, in memory that does not grow with the log."""

    def __init__(self, paths: Sequence[Path], preferred: Sequence[str] = (), last_bytes: int = 0) -> None:
        self.preferred = preferred
        self.ranges: dict[str, list[float]] = {}  # last, lowest, highest
        self.validation: dict[str, None] = {}
        self.curve: list[tuple[float, float]] = []
        self.step: float | None = None
        self._losses = 0
        self._stride = 1
        for path in paths:
            with suppress(OSError, csv.Error):
                for row in read_rows(path, last_bytes):
                    self._add(row)

    def _add(self, row: dict[str, Any]) -> None:
        ranges = self.ranges
        loss = "loss" if "loss" in row else "train_loss" if "train_loss" in row else None
        is_validation = row.get("mode") == "val" or not loss
        if is_validation and loss:
            row = {("val/" + name if name == loss else name): value for name, value in row.items()}
        for name, value in row.items():
            if type(value) is float or type(value) is int:
                found = ranges.get(name)
                if found is None:
                    found = ranges[name] = [value, math.inf, -math.inf]
                    if is_validation or re.match("val|test|eval", name):
                        self.validation[name] = None
                found[0] = value
                if value < found[1]:
                    found[1] = value
                if value > found[2]:
                    found[2] = value
        if loss and not is_validation and isinstance(row[loss], (int, float)):
            self._losses += 1
            # mmcv 1.x counts `iter` within the epoch.
            counters = ("epoch",) if "mode" in row and row.get("epoch", 1) > 1 else COUNTERS
            self.step = next((row[name] for name in counters if name in row), self._losses)
            if self._losses % self._stride == 0 and math.isfinite(row[loss]):
                step = row.get("step")
                self.curve.append((step if isinstance(step, (int, float)) else self._losses, row[loss]))
                if len(self.curve) >= CURVE_POINTS:
                    self.curve, self._stride = self.curve[1::2], self._stride * 2

    def names(self) -> list[str]:
        return [name for name in self.ranges if name not in COUNTERS and not NOT_RESULTS.fullmatch(name)]

    def main(self) -> str | None:
        """The validation metric, else the loss."""
        names = self.names()
        validation = sorted(
            (name for name in self.validation if name in names), key=lambda name: "loss" in name
        )
        return next(
            (name for name in [*self.preferred, *validation, "loss", *names] if name in self.ranges), None
        )

    def last(self, name: str) -> float | None:
        value = self.ranges.get(name, [math.nan])[0]
        return value if math.isfinite(value) else None

    def summary(self) -> dict[str, dict[str, float | None]]:
        best = {name: self.ranges[name][1 if lower_is_better(name) else 2] for name in self.names()}
        return {
            name: {"last": self.last(name), "best": value if math.isfinite(value) else None}
            for name, value in best.items()
        }


def run_metrics(run: Run, last_bytes: int = 0) -> Metrics:
    return Metrics(own_files(run, "scalars"), run.data.get("metrics", ()), last_bytes)
