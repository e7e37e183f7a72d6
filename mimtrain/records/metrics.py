"""The numbers that a codebase logs: JSON lines, CSV, or `name: value` blocks."""

from __future__ import annotations

import csv
import io
import itertools
import json
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Iterable, Iterator, Sequence

from .outputs import own_files
from .run import Run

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


def _decoded(lines: list[str]) -> list[Any]:
    """Many lines in one call, less those that are torn."""
    try:
        return list(json.loads(f"[{','.join(lines)}]"))
    except ValueError:
        half = len(lines) // 2
        return _decoded(lines[:half]) + _decoded(lines[half:]) if half else []


def _json_rows(file: IO[str]) -> Iterator[dict[str, Any]]:
    for lines in iter(lambda: file.readlines(1 << 16), []):
        yield from [row for row in _decoded(lines) if type(row) is dict]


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


def _shape(row: dict[str, Any]) -> tuple[Any, ...]:
    return (row.get("mode"), *row)


class Metrics:
    """Last, lowest and highest values and a loss curve, in memory that does not grow with the log."""

    def __init__(self, paths: Sequence[Path], preferred: Sequence[str] = (), last_bytes: int = 0) -> None:
        self.preferred = preferred
        self.ranges: dict[str, tuple[float, float, float]] = {}  # last, lowest, highest
        self.validation: dict[str, None] = {}
        self.curve: list[tuple[float, float]] = []
        self.step: float | None = None
        self._losses = 0
        self._stride = 1
        for path in paths:
            with suppress(OSError, csv.Error):
                for (mode, *names), alike in itertools.groupby(read_rows(path, last_bytes), _shape):
                    while rows := list(itertools.islice(alike, 1000)):
                        self._add(mode, dict(zip(names, zip(*map(dict.values, rows)))))

    def _add(self, mode: object, columns: dict[str, Sequence[Any]]) -> None:
        loss = "loss" if "loss" in columns else "train_loss" if "train_loss" in columns else None
        is_validation = mode == "val" or not loss
        for name, column in columns.items():
            numbers = [value for value in column if type(value) is float or type(value) is int]
            if numbers:
                name = f"val/{name}" if is_validation and name == loss else name
                if name not in self.ranges and (is_validation or re.match("val|test|eval", name)):
                    self.validation[name] = None
                _, low, high = self.ranges.get(name, (0, math.inf, -math.inf))
                # NaN never wins a comparison, so it must not come first.
                self.ranges[name] = (numbers[-1], min(low, *numbers), max(high, *numbers))
        if loss and not is_validation:
            self._extend_curve(columns[loss], columns.get("step"))
            # mmcv 1.x counts `iter` within the epoch.
            counters = ("epoch",) if mode and columns.get("epoch", [1])[-1] != 1 else COUNTERS
            self.step = next((columns[name][-1] for name in counters if name in columns), self._losses)

    def _extend_curve(self, losses: Sequence[Any], steps: Sequence[Any] | None) -> None:
        before = self._losses
        self._losses += len(losses)
        while self._losses // self._stride >= CURVE_POINTS:
            self.curve, self._stride = self.curve[1::2], self._stride * 2
        for index in range(-(before + 1) % self._stride, len(losses), self._stride):
            step = steps[index] if steps and isinstance(steps[index], (int, float)) else before + index + 1
            if isinstance(losses[index], (int, float)) and math.isfinite(losses[index]):
                self.curve.append((step, losses[index]))

    def names(self) -> list[str]:
        return [name for name in self.ranges if name not in COUNTERS and not NOT_RESULTS.fullmatch(name)]

    def main(self) -> str | None:
        """The validation metric, else the loss."""
        names = self.names()
        validation = sorted(
            (name for name in self.validation if name in names),
            key=lambda name: ("train" in name, not re.search("val|test", name), "loss" in name),
        )
        return next(
            (name for name in [*self.preferred, *validation, "loss", *names] if name in self.ranges), None
        )

    def last(self, name: str) -> float | None:
        value = self.ranges[name][0] if name in self.ranges else math.nan
        return value if math.isfinite(value) else None

    def summary(self) -> dict[str, dict[str, float | None]]:
        best = {name: self.ranges[name][1 if lower_is_better(name) else 2] for name in self.names()}
        return {
            name: {"last": self.last(name), "best": value if math.isfinite(value) else None}
            for name, value in best.items()
        }


def run_metrics(run: Run, last_bytes: int = 0) -> Metrics:
    return Metrics(own_files(run, run.record.patterns.scalars), run.record.metrics, last_bytes)
