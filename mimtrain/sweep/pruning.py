"""Each trial holds its own metric against the others', through files in its sweep's record."""

from __future__ import annotations

import json
import statistics
import time
from contextlib import suppress

from ..records.metric_names import split_goal
from ..records.metrics import run_metrics
from ..records.run import Run
from ..records.snapshot import digest_of
from . import halving
from .agreeing import agree_on

GOES_ON = "goes on"


class Pruner:
    def __init__(self, trial: Run) -> None:
        self.trial = trial
        self.folder = trial.sweep_folder / "rungs"
        self.point = digest_of(json.dumps(sorted(trial.trial.point.items())).encode())[:12]
        self.passed: set[float] = set()
        self.began = time.monotonic()
        self.look_at = 0.0

    def look(self) -> None:
        started = time.monotonic()
        if started < self.look_at:
            return
        with suppress(OSError, ValueError):  # such as no ladder, until a trial has finished
            if not self._follows_its_point():
                self._climb(may_fall=True)
        self.look_at = started + halving.time_to_next_look(time.monotonic() - started, started - self.began)

    def _follows_its_point(self) -> bool:
        fate = self.folder / f"fate-{self.point}"
        reason = fate.read_text() if fate.exists() else GOES_ON
        if reason != GOES_ON and not self.trial.stop_request():
            self.trial.ask_to_stop(now=False, pruned=reason)
        return reason != GOES_ON

    def finish(self) -> None:
        """For one that succeeded. Its point can no longer fall, and the first such sets the rungs."""
        with suppress(OSError, ValueError):
            agree_on(self.folder / f"fate-{self.point}", GOES_ON)
            if not (self.folder / "ladder").exists():
                self._set_ladder()
            self._climb(may_fall=False)

    def _set_ladder(self) -> None:
        metrics = run_metrics(self.trial)
        name, goal = split_goal(Run.load(self.trial.sweep_folder).request().metric or metrics.main() or "")
        name = metrics.spelling_of(name)
        steps = sorted(self._values(name))
        if steps and (goal or metrics.goal(name)):
            agree_on(
                self.folder / "ladder",
                json.dumps([name, goal or metrics.goal(name), halving.rungs_of(steps)]),
            )

    def _values(self, name: str) -> dict[float, float]:
        return dict(run_metrics(self.trial, whole_curve=name).curves[name].points)

    def _climb(self, may_fall: bool) -> None:
        name, goal, rungs = json.loads((self.folder / "ladder").read_text())
        if self.passed.issuperset(rungs):
            return
        values = self._values(name)
        for step in [step for step in rungs if step in values and step not in self.passed]:
            rung = self.folder / f"step-{step:g}"
            agree_on(rung / f"{self.point}-{self.trial.trial.repeat}", repr(values[step]))
            by_point: dict[str, list[float]] = {}
            for file in rung.glob("[!.]*"):
                by_point.setdefault(file.name.partition("-")[0], []).append(float(file.read_text()))
            own = statistics.fmean(by_point.pop(self.point))
            rivals = [statistics.fmean(each) for each in by_point.values()]
            if may_fall and halving.falls_behind(own, rivals, goal):
                agree_on(self.folder / f"fate-{self.point}", f"{name} {own:.6g} fell behind at step {step:g}")
                if self._follows_its_point():
                    return
            self.passed.add(step)
