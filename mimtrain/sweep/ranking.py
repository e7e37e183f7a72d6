"""A sweep's results: its points in order, with mean and spread over the repeats that succeeded."""

from __future__ import annotations

import csv
import io
import re
import statistics
from collections import Counter
from contextlib import suppress
from typing import Any

from ..errors import did_you_mean
from ..records.metrics import Metrics, lower_is_better, run_metrics
from ..records.outputs import own_files
from ..records.state import Observer
from ..records.store import Run
from .grid import label

RESULTS = "results.csv"


def split_metric(text: str | None) -> tuple[str | None, str | None]:
    name, _, goal = (text or "").rpartition(":")
    return (name, goal) if goal in ("min", "max") else (text, None)


def results(sweep: Run, observer: Observer | None = None) -> dict[str, Any]:
    observer = observer or Observer()
    runs = sweep.trials()
    metrics = [run_metrics(run) for run in runs]
    name, goal = split_metric(sweep.data["request"].get("metric"))
    logged = {found for each in metrics for found in each.names()}
    # A trial that ended early has only its loss, so the finished ones choose.
    mains = [each.main() for run, each in zip(runs, metrics) if run.data["state"] == "succeeded"]
    name = name or next(filter(None, mains or [each.main() for each in metrics]), None)
    goal = goal or ("min" if name and lower_is_better(name) else "max")
    trials = []
    for run, each in zip(runs, metrics):
        status, request = observer.status(run), run.data["request"]
        trials.append(
            {
                "id": run.id,
                "point": request["overrides"],
                "seed": request["seed"],
                "repeat": request["repeat"],
                "state": status.state,
                "exit_code": status.exit_code,
                "value": _score(run, each, name) if name and status.state == "succeeded" else None,
                "work_dir": str(run.work_dir) if run.work_dir else None,
            }
        )
    grouped: dict[str, list[dict[str, Any]]] = {}
    for trial in trials:
        grouped.setdefault(label(dict(sorted(trial["point"].items()))), []).append(trial)
    sign = 1 if goal == "min" else -1
    scored = [trial for trial in trials if trial["value"] is not None]
    points = [_point(group, bool(scored)) for group in grouped.values()]
    points.sort(key=lambda point: (point["mean"] is None, sign * (point["mean"] or 0)))
    unscored = [trial["id"] for trial in trials if trial["state"] == "succeeded" and trial["value"] is None]
    problem = None
    if unscored and name in logged:
        problem = f"No final, finite {name} from {len(unscored)} trial(s), such as {unscored[0]}."
    elif name and logged and name not in logged and not scored:
        problem = f"No trial logged {name}. " + did_you_mean(
            name, logged, f"Logged: {', '.join(sorted(logged))}."
        )
    return {
        "id": sweep.id,
        "metric": name,
        "goal": goal,
        "counts": dict(Counter(trial["state"] for trial in trials)),
        "points": points,
        "best": min(scored, key=lambda trial: sign * trial["value"], default=None),
        "trials": trials,
        "csv": str(sweep.work_dir / RESULTS) if sweep.work_dir else None,
        "problem": problem,
    }


def _score(run: Run, metrics: Metrics, name: str) -> float | None:
    """None also for a run that was resumed after its last step, and so skipped its last validation."""
    last = len(run.attempts)
    if last > 1 and name not in Metrics(own_files(run, "scalars", [last])).ranges:
        return None
    return metrics.last(name)


def _point(trials: list[dict[str, Any]], has_scores: bool) -> dict[str, Any]:
    values = [trial["value"] for trial in trials if trial["value"] is not None]
    states = Counter(trial["state"] for trial in trials)
    unscored = states["succeeded"] - len(values) if has_scores else 0  # as when it diverged to NaN
    return {
        "point": trials[0]["point"],
        "mean": statistics.fmean(values) if values else None,
        "std": statistics.stdev(values) if len(values) > 1 else None,
        "values": values,
        "succeeded": states["succeeded"] - unscored,
        "failed": states["failed"] + states["lost"] + unscored,
        "unfinished": states["pending"] + states["running"] + states["stopped"],
    }


def as_text(cell: object) -> object:
    """A spreadsheet takes a cell that starts with one of these for a formula."""
    is_number = re.fullmatch(r"-?\d*\.?\d+(e[-+]?\d+)?", str(cell))
    return f"'{cell}" if re.match(r"[\t\r]|\s*[=+@-]", str(cell)) and not is_number else cell


def save_csv(found: dict[str, Any]) -> None:
    keys = list(found["points"][0]["point"]) if found["points"] else []
    columns = ("mean", "std", "succeeded", "failed", "unfinished")
    rows = [["rank", *keys, "metric", *columns]]
    for rank, point in enumerate(found["points"], 1):
        rows.append(
            [rank, *map(point["point"].get, keys), found["metric"], *(point[name] for name in columns)]
        )
    text = io.StringIO()
    # Text is quoted, so that a spreadsheet that splits at semicolons finds no formula inside a cell either.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(as_text, row) for row in rows)
    with suppress(OSError), open(found["csv"], "w", encoding="utf-8", errors="replace", newline="") as file:
        file.write(text.getvalue())
