"""A sweep's results: its points in order, with mean and spread over the repeats that succeeded."""

from __future__ import annotations

import csv
import io
import re
import statistics
from collections import Counter
from contextlib import suppress
from typing import Sequence

from ..errors import did_you_mean
from ..model.results import PointResult, SweepResults, TrialResult
from ..model.states import State
from ..records.metrics import Metrics, lower_is_better, run_metrics
from ..records.observer import Observer
from ..records.outputs import own_files
from ..records.run import Run

RESULTS = "results.csv"


def split_metric(text: str | None) -> tuple[str | None, str | None]:
    """NAME[:min|:max] as its name and its goal."""
    name, _, goal = (text or "").rpartition(":")
    if goal in ("min", "max"):
        return name, goal
    return text, None


def results(sweep: Run, observer: Observer | None = None) -> SweepResults:
    observer = observer or Observer()
    runs = sweep.trials()
    metrics = [run_metrics(run) for run in runs]
    name, goal = split_metric(sweep.request().metric)
    name = name or _main_metric(runs, metrics)
    if not goal:
        goal = "min" if name and lower_is_better(name) else "max"
    trials = [_trial(run, each, name, observer) for run, each in zip(runs, metrics)]
    sign = 1 if goal == "min" else -1
    scored = [trial for trial in trials if trial.value is not None]
    points = [_point(group, bool(scored)) for group in _by_point(trials)]
    points.sort(key=lambda point: (point.mean is None, sign * (point.mean or 0)))
    return SweepResults(
        id=sweep.id,
        metric=name,
        goal=goal,
        counts=dict(Counter(str(trial.state) for trial in trials)),
        points=points,
        best=min(scored, key=lambda trial: sign * (trial.value or 0), default=None),
        trials=trials,
        csv=str(sweep.work_dir / RESULTS) if sweep.work_dir else None,
        problem=_problem(name, trials, metrics),
    )


def _main_metric(runs: Sequence[Run], metrics: Sequence[Metrics]) -> str | None:
    # A trial that ended early has only its loss, so the finished ones choose.
    finished = [each for run, each in zip(runs, metrics) if run.state is State.SUCCEEDED]
    return next(filter(None, (each.main() for each in finished or metrics)), None)


def _trial(run: Run, metrics: Metrics, name: str | None, observer: Observer) -> TrialResult:
    status = observer.status(run)
    return TrialResult(
        id=run.id,
        point=run.trial.point,
        seed=run.trial.seed,
        repeat=run.trial.repeat,
        state=status.state,
        exit_code=status.code,
        value=_score(run, metrics, name) if name and status.state is State.SUCCEEDED else None,
        work_dir=str(run.work_dir) if run.work_dir else None,
    )


def _score(run: Run, metrics: Metrics, name: str) -> float | None:
    """None also for a run that was resumed after its last step, and so skipped its last validation."""
    last = len(run.attempts)
    if last > 1 and name not in Metrics(own_files(run, run.record.patterns.scalars, [last])).ranges:
        return None
    return metrics.last(name)


def _by_point(trials: Sequence[TrialResult]) -> list[list[TrialResult]]:
    groups: dict[frozenset[tuple[str, str]], list[TrialResult]] = {}
    for trial in trials:
        groups.setdefault(frozenset(trial.point.items()), []).append(trial)
    return list(groups.values())


def _point(trials: Sequence[TrialResult], has_scores: bool) -> PointResult:
    values = [trial.value for trial in trials if trial.value is not None]
    succeeded = sum(trial.state is State.SUCCEEDED for trial in trials)
    failed = sum(trial.state.is_failure for trial in trials)
    unscored = succeeded - len(values) if has_scores else 0  # as when it diverged to NaN
    return PointResult(
        point=trials[0].point,
        mean=statistics.fmean(values) if values else None,
        std=statistics.stdev(values) if len(values) > 1 else None,
        values=values,
        succeeded=succeeded - unscored,
        failed=failed + unscored,
        unfinished=len(trials) - succeeded - failed,
    )


def _problem(name: str | None, trials: Sequence[TrialResult], metrics: Sequence[Metrics]) -> str | None:
    logged = {found for each in metrics for found in each.names()}
    if not name or not logged:
        return None
    unscored = [trial for trial in trials if trial.state is State.SUCCEEDED and trial.value is None]
    if unscored and name in logged:
        return f"No final, finite {name} from {len(unscored)} trial(s), such as {unscored[0].id}."
    if name not in logged and all(trial.value is None for trial in trials):
        return f"No trial logged {name}. " + did_you_mean(
            name, logged, f"Logged: {', '.join(sorted(logged))}."
        )
    return None


def as_text(cell: object) -> object:
    """A spreadsheet takes a cell that starts with one of these for a formula."""
    is_number = re.fullmatch(r"-?\d*\.?\d+(e[-+]?\d+)?", str(cell))
    if re.match(r"[\t\r]|\s*[=+@-]", str(cell)) and not is_number:
        return f"'{cell}"
    return cell


def save_csv(found: SweepResults) -> None:
    rows: list[list[object]] = [
        ["rank", *found.keys, "metric", "mean", "std", "succeeded", "failed", "unfinished"]
    ]
    for rank, point in enumerate(found.points, 1):
        figures = [point.mean, point.std, point.succeeded, point.failed, point.unfinished]
        rows.append([rank, *map(point.point.get, found.keys), found.metric, *figures])
    text = io.StringIO()
    # Text is quoted, so that a spreadsheet that splits at semicolons finds no formula inside a cell either.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(as_text, row) for row in rows)
    if found.csv:
        with suppress(OSError), open(found.csv, "w", encoding="utf-8", errors="replace", newline="") as file:
            file.write(text.getvalue())
