"""What a run's logged numbers come to: last and best values, and a loss curve."""

from __future__ import annotations

import itertools
import math
from enum import Enum, auto
from pathlib import Path
from typing import Any, Iterable, Mapping, NamedTuple, Sequence

from .metric_names import STEPS, goal_of, is_held_out, is_result, is_training_loss, split_goal, words_of
from .outputs import Holdings
from .printed import printed_rows
from .run import Run
from .scalars import Log, Row, read_rows

CURVE_POINTS = 512
MOST_CURVES = 100
Columns = Mapping[str, Sequence[Any]]


class Source(Enum):
    FILES = auto()
    PATTERN = auto()  # the dialect's, in the output
    OUTPUT = auto()  # any `name: value`, which may as well be a setting


class Range(NamedTuple):
    last: float = math.nan
    lowest: float = math.inf
    highest: float = -math.inf


class Curve:
    """Evenly thinned, so that its memory does not grow with the log."""

    def __init__(self, most: float = CURVE_POINTS) -> None:
        self.most = most
        self.points: list[tuple[float, float]] = []
        self.count = 0
        self._stride = 1

    def extend(self, values: Sequence[Any], steps: Sequence[Any]) -> None:
        before = self.count
        self.count += len(values)
        while self.count // self._stride >= self.most:
            self.points = self.points[1::2]
            self._stride *= 2
        for index in range(-(before + 1) % self._stride, len(values), self._stride):
            step = steps[index] if steps and _is_number(steps[index]) else before + index + 1
            if _is_number(values[index]) and math.isfinite(values[index]):
                self.points.append((step, values[index]))


def _is_number(value: object) -> bool:
    return type(value) is float or type(value) is int


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _shape(row: Row) -> tuple[Any, ...]:
    return (row.get("mode"), *row)


class Metrics:
    def __init__(
        self,
        rows: Iterable[Row],
        preferred: Sequence[str] = (),
        source: Source = Source.FILES,
        whole_curve: str = "",
    ) -> None:
        """`preferred` are the dialect's, as NAME[:min|:max]."""
        self.source = source
        self.goals = dict(map(split_goal, preferred))
        self.ranges: dict[str, Range] = {}
        self.validation: list[str] = []
        self.loss = Curve()
        self.curves = {whole_curve: Curve(math.inf)} if whole_curve else {}
        self.step: float | None = None
        # A column at a time, which is five times as fast as a value at a time.
        for (mode, *names), alike in itertools.groupby(rows, _shape):
            while batch := list(itertools.islice(alike, 1000)):
                self._add(mode, dict(zip(names, zip(*map(dict.values, batch)))))

    def _add(self, mode: object, columns: Columns) -> None:
        loss = next(filter(is_training_loss, columns), None)
        is_validation = mode == "val" or not loss
        counters = {name.lower(): column for name, column in columns.items()}
        steps = next((counters[name] for name in (STEPS[::-1] if mode else STEPS) if name in counters), ())
        for name, column in columns.items():
            name = f"val/{name}" if is_validation and name == loss else name
            self._add_column(name, column, is_validation)
            if name in self.curves:
                self.curves[name].extend(column, steps)
        if loss and not is_validation:
            self.loss.extend(columns[loss], counters.get("step", ()))
            self.step = next((counters[name][-1] for name in STEPS if name in counters), self.loss.count)
            if mode and counters.get("epoch", [1])[-1] != 1:  # mmcv 1.x counts `iter` within the epoch
                self.step = counters["epoch"][-1]

    def _add_column(self, name: str, column: Sequence[Any], is_validation: bool) -> None:
        numbers = [value for value in column if type(value) is float or type(value) is int]
        if not numbers:
            return
        if name not in self.ranges and (is_validation or is_held_out(name)):
            self.validation.append(name)
        if name not in self.curves and len(self.curves) < MOST_CURVES and is_result(name):
            self.curves[name] = Curve()
        known = self.ranges.get(name, Range())
        # NaN never wins a comparison, so it must not come first.
        self.ranges[name] = Range(numbers[-1], min(known.lowest, *numbers), max(known.highest, *numbers))

    @property
    def is_printed(self) -> bool:
        return self.source is not Source.FILES

    def names(self) -> list[str]:
        results = [name for name in self.ranges if name in self.goals or is_result(name)]
        return [
            name
            for name in results
            if self.source is not Source.OUTPUT or name in self.goals or goal_of(name)
        ]

    def spelling_of(self, name: str) -> str:
        """The logged name that differs at most in letter case."""
        alike = [each for each in self.ranges if each.lower() == name.lower()]
        return name if name in alike or not alike else alike[0]

    def goal(self, name: str) -> str | None:
        return self.goals.get(name) or split_goal(name)[1]

    def main(self) -> str | None:
        """The dialect's, else the validation metric, else any other result, else the loss."""

        def distance(name: str) -> tuple[bool, ...]:
            words = words_of(name)
            is_training = "train" in words or name not in self.validation
            is_unknown = self.goal(name) is None
            return (
                is_training,
                "step" in words,  # Lightning's `val_loss_step` is of one batch
                not is_held_out(name),
                is_unknown,
                "loss" in words,
                not is_training_loss(name),
            )

        stated = [name for name in self.goals if name in self.ranges]
        return stated[0] if stated else min(self.names(), key=distance, default=None)

    def last(self, name: str) -> float | None:
        return _finite(self.ranges.get(name, Range()).last)

    def best(self, name: str, goal: str | None) -> float | None:
        if not goal:
            return None
        known = self.ranges.get(name, Range())
        return _finite(known.lowest if goal == "min" else known.highest)

    def summary(self) -> dict[str, dict[str, float | None]]:
        return {
            name: {"last": self.last(name), "best": self.best(name, self.goal(name))} for name in self.names()
        }


def run_metrics(
    run: Run,
    last_bytes: int = 0,
    attempt: int | None = None,
    holdings: Holdings | None = None,
    whole_curve: str = "",
) -> Metrics:
    """`last_bytes` of each log are enough for a live view. `attempt` keeps to the logs that it wrote."""
    logged, printed = _sources(holdings or Holdings(run), last_bytes, attempt)
    return _better(run, logged, printed, whole_curve)


def _sources(holdings: Holdings, last_bytes: int, attempt: int | None) -> tuple[Iterable[Row], Iterable[Row]]:
    """The rows of its log files, and those of its output. Neither is read until it is asked for."""
    run = holdings.run
    logs = []
    for name in holdings.own_logs():
        start = holdings.inherited_bytes(name)
        if last_bytes:
            start = max(start, holdings.present[name].size - last_bytes)
        if attempt in (None, holdings.own[name]):
            logs.append(Log(holdings.folder / name, start))
    numbers = [number for number, _ in enumerate(run.attempts, 1) if attempt in (None, number)]
    outputs = [Path(run.attempt_folder(number).log(run.attempts[number - 1].ranks[0])) for number in numbers]
    printed = (
        row for output in outputs for row in printed_rows(output, run.record.patterns.printed, last_bytes)
    )
    return itertools.chain.from_iterable(map(read_rows, logs)), printed


def _better(run: Run, logged_rows: Iterable[Row], output_rows: Iterable[Row], whole_curve: str) -> Metrics:
    logged, patterns = (
        Metrics(logged_rows, run.record.metrics, Source.FILES, whole_curve),
        run.record.patterns.printed,
    )
    if logged.names() and not patterns:
        return logged
    printed = Metrics(
        output_rows, run.record.metrics, Source.PATTERN if patterns else Source.OUTPUT, whole_curve
    )
    return printed if printed.ranges else logged


def main_result(holdings: Holdings) -> list[object]:
    """The main metric's name and last value, from the end of the logs. Empty if there is none."""
    metrics = run_metrics(holdings.run, 1 << 17, holdings=holdings)
    name = metrics.main()
    return [name, metrics.last(name)] if name else []
