"""A run's latest and best checkpoints."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path

from . import checkpoints
from .outputs import Holdings


def latest_checkpoint(holdings: Holdings) -> Path | None:
    whole = checkpoints.latest(holdings.own_series(), holdings.targets).whole
    return whole.path if whole else None


def all_checkpoints(holdings: Holdings) -> list[checkpoints.Checkpoint]:
    patterns = [*holdings.patterns.checkpoints, *holdings.patterns.dead_ends]
    return checkpoints.group(holdings.folder, holdings.own, patterns, holdings.targets)


def best_checkpoints(holdings: Holdings) -> list[Path]:
    """Those that the script itself calls best: several if it keeps one for each of several metrics."""
    for name in holdings.own_logs():
        if name.endswith("trainer_state.json"):
            with suppress(OSError, ValueError, TypeError, KeyError):
                wanted = os.path.basename(
                    json.loads((holdings.folder / name).read_bytes())["best_model_checkpoint"]
                )
                return [each.path for each in all_checkpoints(holdings) if each.path.name == wanted]
    named = [each for each in all_checkpoints(holdings) if "best" in each.name.lower() and each.is_whole()]
    return [series[-1].path for series in checkpoints.in_series(named)]
