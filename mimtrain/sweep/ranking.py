"""A sweep's results: its points in order, with mean and spread over the repeats that succeeded."""

from __future__ import annotations

import statistics
from collections import Counter
from contextlib import suppress
from typing import Sequence

from ..errors import did_you_mean
from ..model.results import PointResult, SweepResults, TrialResult
from ..model.states import State
from ..records.csv_text import csv_text
from ..records.metric_names import split_goal
from ..records.metrics import Metrics, run_metrics
from ..records.observer import Observer
from ..records.run import Run
from .spending import spending


def results(sweep: Run, observer: Observer | None = None) -> SweepResults:
    observer = observer or Observer()
    runs = sweep.trials()
    metrics = [run_metrics(run) for run in runs]
    name, goal = _chosen_metric(sweep, runs, metrics)
    best_by = goal if sweep.request().rank_by == "best" else None
    trials = [_trial(run, each, name or "", best_by, observer) for run, each in zip(runs, metrics)]
    scored = [trial for trial in trials if trial.value is not None and trial.state is State.SUCCEEDED]
    points = [_point(group, bool(scored)) for group in _by_point(trials)]
    best = best_command = None
    if goal and scored:
        sign = 1 if goal == "min" else -1
        points.sort(
            key=lambda point: (
                point.mean is None,
                -(point.pruned_at or 0),
                sign * (point.mean or point.early_value or 0),
            )
        )
        best = min(scored, key=lambda trial: sign * (trial.value or 0))
        if sweep.record.snapshot:
            of_best_point = next(trial for trial in scored if trial.point == points[0].point)
            best_command = f"mimtrain rerun {of_best_point.id}"
    return SweepResults(
        id=sweep.id,
        metric=name,
        goal=goal,
        rank_by=sweep.request().rank_by,
        from_output=any(each.is_printed and name in each.ranges for each in metrics),
        counts=dict(Counter(str(trial.state) for trial in trials)),
        points=points,
        best=best,
        best_command=best_command,
        spending=spending(sweep, runs),
        trials=trials,
        csv=str(sweep.work_dir / sweep.record.results_file) if sweep.work_dir else None,
        problem=_problem(name, goal, trials, metrics) or _where_we_looked(runs, metrics),
        warning=_sameness(trials, metrics),
    )


def _chosen_metric(
    sweep: Run, runs: Sequence[Run], metrics: Sequence[Metrics]
) -> tuple[str | None, str | None]:
    """Its name and its goal."""
    asked = sweep.request().metric
    if asked:
        name, goal = split_goal(asked)
        name = next((each.spelling_of(name) for each in metrics if each.ranges), name)
        return name, goal or dict(map(split_goal, sweep.record.metrics)).get(name)
    # A trial that ended early has only its loss, so the finished ones choose.
    finished = [each for run, each in zip(runs, metrics) if run.state is State.SUCCEEDED]
    for each in finished or metrics:
        main = each.main()
        if main:
            return main, each.goal(main)
    return None, None


def _trial(run: Run, metrics: Metrics, name: str, best_by: str | None, observer: Observer) -> TrialResult:
    status = observer.status(run)
    value = _score(run, metrics, name, best_by) if status.state in (State.SUCCEEDED, State.PRUNED) else None
    curve = metrics.curves[name].points if name in metrics.curves else []
    return TrialResult(
        id=run.id,
        point=run.trial.point,
        seed=run.trial.seed,
        repeat=run.trial.repeat,
        state=status.state,
        exit_code=status.code,
        value=value,
        step=curve[-1][0] if curve and status.state is State.PRUNED else None,
        work_dir=str(run.work_dir) if run.work_dir else None,
    )


def _score(run: Run, metrics: Metrics, name: str | None, best_by: str | None) -> float | None:
    """None also for a run that was resumed after its last step, and so skipped its last validation."""
    if not name:
        return None
    if best_by:
        return metrics.best(name, best_by)
    last = len(run.attempts)
    if last > 1 and name not in run_metrics(run, attempt=last).ranges:
        return None
    return metrics.last(name)


def _by_point(trials: Sequence[TrialResult]) -> list[list[TrialResult]]:
    groups: dict[frozenset[tuple[str, str]], list[TrialResult]] = {}
    for trial in trials:
        groups.setdefault(frozenset(trial.point.items()), []).append(trial)
    if len(groups) > 1:
        groups.pop(frozenset(), None)  # those whose points are yet to be sampled
    return list(groups.values())


def _point(trials: Sequence[TrialResult], has_scores: bool) -> PointResult:
    values = [trial.value for trial in trials if trial.value is not None and trial.state is State.SUCCEEDED]
    pruned = [trial for trial in trials if trial.state is State.PRUNED]
    furthest = max(
        (trial for trial in pruned if trial.value is not None),
        key=lambda trial: trial.step or 0,
        default=None,
    )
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
        unfinished=len(trials) - succeeded - failed - len(pruned),
        pruned=len(pruned),
        early_value=furthest.value if furthest else None,
        pruned_at=furthest.step if furthest else None,
    )


def _sameness(trials: Sequence[TrialResult], metrics: Sequence[Metrics]) -> str | None:
    """Points that logged the very same numbers were most likely the same training."""
    alike: dict[str, list[str]] = {}
    for trial, each in zip(trials, metrics):
        if trial.state is State.SUCCEEDED and each.names():
            logged = [trial.repeat, [each.ranges[name] for name in each.names()], each.loss.points]
            alike.setdefault(repr(logged), []).append(" ".join(map("=".join, trial.point.items())))
    for points in alike.values():
        if len(set(points)) > 1:
            return (
                f"Warning: {len(points)} points logged identical values, such as {points[0]} and "
                f"{points[1]}. What differs between them may have no effect."
            )
    return None


def _where_we_looked(runs: Sequence[Run], metrics: Sequence[Metrics]) -> str | None:
    if any(each.names() for each in metrics) or not any(run.state is State.SUCCEEDED for run in runs):
        return None
    patterns = ", ".join(runs[0].record.patterns.scalars).replace("**/", "")
    return f"No metric was found in the output, or in {patterns}. `mimtrain inspect` says what to state."


def _problem(
    name: str | None, goal: str | None, trials: Sequence[TrialResult], metrics: Sequence[Metrics]
) -> str | None:
    logged = {found for each in metrics for found in each.ranges if found == name or found in each.names()}
    if not name or not logged:
        return None
    unscored = [trial for trial in trials if trial.state is State.SUCCEEDED and trial.value is None]
    if unscored and name in logged:
        return f"No final, finite {name} from {len(unscored)} trial(s), such as {unscored[0].id}."
    if name not in logged and all(trial.value is None for trial in trials):
        return f"No trial logged {name}. " + did_you_mean(
            name, logged, f"Logged: {', '.join(sorted(logged))}."
        )
    if not goal:
        return f"Not ranked: give the command again with --metric {name}:min or :max. No trial is rerun."
    return None


def save_csv(found: SweepResults) -> None:
    rows: list[list[object]] = [
        ["rank", *found.keys, "metric", "mean", "std", "succeeded", "failed", "unfinished", "pruned"]
    ]
    for rank, point in found.ranked():
        figures = [point.mean, point.std, point.succeeded, point.failed, point.unfinished, point.pruned]
        rows.append([rank, *map(point.point.get, found.keys), found.metric, *figures])
    if found.csv:
        with suppress(OSError), open(found.csv, "w", encoding="utf-8", errors="replace", newline="") as file:
            file.write(csv_text(rows))
