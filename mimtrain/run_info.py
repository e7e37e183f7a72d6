"""A run as the Python API gives it."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from .model.states import State
from .model.verdict import Verdict
from .records.choosing import all_checkpoints, best_checkpoints, latest_checkpoint
from .records.metrics import run_metrics
from .records.observer import Observer
from .records.outputs import Holdings
from .records.run import Run


class Metric(NamedTuple):
    last: float | None
    best: float | None


class RunInfo:
    """Its state is from when it was asked for. Its work dir is read when a property first needs it."""

    def __init__(self, run: Run, status: Verdict) -> None:
        self._run = run
        self.id: str = run.id
        self.state: State = status.state
        self.exit_code: int | None = status.code
        self.label: str | None = run.label
        self.work_dir: Path | None = run.work_dir

    def __repr__(self) -> str:
        return f"RunInfo({self.id}, {self.state})"

    @cached_property
    def _holdings(self) -> Holdings:
        return Holdings(self._run)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return {name: Metric(**values) for name, values in run_metrics(self._run).summary().items()}

    @property
    def checkpoints(self) -> list[Path]:
        return sorted(each.path for each in all_checkpoints(self._holdings) if each.is_whole())

    @property
    def latest_checkpoint(self) -> Path | None:
        return latest_checkpoint(self._holdings)

    @property
    def best_checkpoint(self) -> Path | None:
        found = best_checkpoints(self._holdings)
        return found[0] if len(found) == 1 else None

    @property
    def trials(self) -> list[RunInfo]:
        observer = Observer()
        return [RunInfo(trial, observer.status(trial)) for trial in self._run.trials()]
