"""The time that a sweep's trials took, and what pruning saved."""

from __future__ import annotations

import statistics
from typing import Sequence

from ..model.results import Spending
from ..model.states import State
from ..records.run import Run


def spending(sweep: Run, trials: Sequence[Run]) -> Spending:
    """A pruned trial would have taken as long as the median finished one."""
    request = sweep.request()
    on_gpus = any(any(attempt.gpus.values()) for trial in trials for attempt in trial.attempts)
    gpus_each = (request.gpus or 1) / request.runs_per_gpu if on_gpus else 1
    finished = [_seconds(trial) for trial in trials if trial.state is State.SUCCEEDED]
    whole = statistics.median(finished) if finished else 0
    saved = sum(max(0, whole - _seconds(trial)) for trial in trials if trial.state is State.PRUNED)
    return Spending(used=gpus_each * sum(map(_seconds, trials)), saved=gpus_each * saved, on_gpus=on_gpus)


def _seconds(trial: Run) -> float:
    return sum(attempt.ended - attempt.started for attempt in trial.attempts if attempt.ended)
