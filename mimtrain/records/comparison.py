"""Runs side by side: the settings in which they differ, and one metric."""

from __future__ import annotations

from collections import Counter
from typing import Mapping, NamedTuple, Sequence

from ..model.states import State
from . import provenance
from .metric_names import split_goal
from .metrics import run_metrics
from .observer import Observer
from .run import Run
from .snapshot import digest_of, snapshot_of


class Compared(NamedTuple):
    id: str
    label: str | None
    state: State
    settings: Mapping[str, str | None]
    last: float | None
    best: float | None
    curve: Sequence[tuple[float, float]]
    loss_curve: Sequence[tuple[float, float]]


class Comparison(NamedTuple):
    keys: Sequence[str]
    metric: str | None
    runs: Sequence[Compared]

    def table(self) -> list[list[object]]:
        rows: list[list[object]] = [
            ["run", "label", "state", *self.keys, f"last {self.metric or 'metric'}", "best"]
        ]
        return rows + [
            [run.id, run.label, str(run.state), *run.settings.values(), run.last, run.best]
            for run in self.runs
        ]


def settings_of(run: Run) -> dict[str, str]:
    """A record of 0.1.0 has only its words."""
    point = run.record.trial.point if run.record.trial else {}
    words = {"config": run.record.config or "", "arguments": " ".join(run.record.request["args"]), **point}
    return provenance.read_table(provenance.settings_file(run)) or words


def _code(run: Run) -> str:
    """A short name for its Python files, less its config."""
    snapshot = snapshot_of(run)
    if not snapshot or not (run.store / snapshot.id).exists():
        return ""
    config = str((run.cwd / (run.record.config or "")).resolve())
    code = [digest for path, digest in snapshot.digests().items() if path.endswith(".py") and path != config]
    return digest_of(" ".join(code).encode())[:6]


def compare(runs: Sequence[Run], metric: str | None = None) -> Comparison:
    codes = {run.record.snapshot: run for run in runs}
    names = {snapshot: _code(run) for snapshot, run in codes.items()}
    tables = [{**settings_of(run), "code": names[run.record.snapshot]} for run in runs]
    keys = [
        key
        for key in dict.fromkeys(key for table in tables for key in table)
        if len({table.get(key) for table in tables}) > 1
    ]
    metrics = [run_metrics(run) for run in runs]
    usual = Counter(filter(None, (each.main() for each in metrics))).most_common(1)
    name, goal = split_goal(metric or (usual[0][0] if usual else ""))
    observer = Observer()
    compared = []
    for run, table, each in zip(runs, tables, metrics):
        curve = each.curves[name].points if name in each.curves else []
        settings = {key: table.get(key) for key in keys}
        values = each.last(name), each.best(name, goal or each.goal(name))
        compared.append(
            Compared(
                run.id, run.label, observer.status(run).state, settings, *values, curve, each.loss.points
            )
        )
    return Comparison(keys, name or None, compared)
