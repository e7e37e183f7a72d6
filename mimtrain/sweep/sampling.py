"""Asks Optuna for a trial's point. Each time it is told all that the records hold, and it keeps nothing."""

from __future__ import annotations

import importlib
import importlib.util
import json
import shlex
import sys
import warnings
from typing import Any, Mapping

from ..errors import Refusal
from ..model.results import PointResult
from ..records.run import Run
from .agreeing import agree_on
from .axes import parse_axes
from .ranking import results
from .space import parse_range


def require_optuna() -> None:
    if not importlib.util.find_spec("optuna"):
        command = shlex.join([sys.executable, "-m", "pip", "install", "optuna"])
        raise Refusal("tune needs Optuna, which is the extra mimtrain[tune].", f"Run: {command}")


def _told(optuna: Any, point: PointResult, distributions: Mapping[str, Any], spans: Mapping[str, Any]) -> Any:
    """None for a point that has no outcome yet. One that failed or was pruned counts among the worst."""
    params: dict[str, object] = dict(point.point)
    for key, span in spans.items():
        if span:
            params[key] = int(point.point[key]) if span.kind == "int" else float(point.point[key])
    given = {"params": params, "distributions": dict(distributions)}
    if point.mean is not None:
        return optuna.trial.create_trial(value=point.mean, **given)
    if point.pruned or point.failed:
        reached = {} if point.pruned_at is None else {int(point.pruned_at): point.early_value}
        return optuna.trial.create_trial(
            state=optuna.trial.TrialState.PRUNED, intermediate_values=reached, **given
        )
    return None


def _propose(sweep: Run, number: int) -> dict[str, str]:
    optuna = importlib.import_module("optuna")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    request, kinds = sweep.request(), optuna.distributions
    axes = parse_axes(request.search_args)
    spans = {key: parse_range(key, values) for key, values in axes.items()}
    distributions = {key: kinds.CategoricalDistribution(values) for key, values in axes.items()}
    for key, span in spans.items():
        if span and span.kind == "int":
            distributions[key] = kinds.IntDistribution(span.low, span.high)
        elif span:
            distributions[key] = kinds.FloatDistribution(span.low, span.high, log=span.kind == "log")
    seed = (request.sampler_seed * 100_003 + number) % 2**32  # its own, since trials ask apart
    found = results(sweep) if request.sampler == "tpe" else None
    if found and found.goal:
        direction = "minimize" if found.goal == "min" else "maximize"
        study = optuna.create_study(direction=direction, sampler=optuna.samplers.TPESampler(seed=seed))
        study.add_trials(
            list(filter(None, (_told(optuna, point, distributions, spans) for point in found.points)))
        )
    else:
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
    params = study.ask(distributions).params
    return {key: span.text(params[key]) if span else params[key] for key, span in spans.items()}


def sampled_point(trial: Run) -> dict[str, str]:
    """The repeats of one point get what the first of them was given."""
    file = trial.sweep_folder / "points" / f"{trial.trial.number}.json"
    if file.exists():
        return dict(json.loads(file.read_text()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        point = _propose(Run.load(trial.sweep_folder), trial.trial.number or 0)
    return dict(json.loads(agree_on(file, json.dumps(point))))
