"""Which records `clean` may remove."""

from __future__ import annotations

from typing import Iterable, NamedTuple

from .observer import Observer
from .outputs import Holdings
from .run import Run


class Sorted(NamedTuple):
    in_use: list[Run]  # not known to have ended, or with a work dir inside the record
    resumable: list[Run]  # whose checkpoints still exist
    spent: list[Run]


def _holds_work(run: Run, part: Run) -> bool:
    return part.work_dir is not None and run.folder in [part.work_dir, *part.work_dir.parents]


def _has_checkpoints(run: Run) -> bool:
    if not run.attempts:
        return False
    holdings = Holdings(run)
    return bool(holdings.own_saved() or holdings.doubtful.intersection(holdings.others_saved()))


def sort_for_cleaning(runs: Iterable[Run]) -> Sorted:
    observer = Observer()
    found = Sorted([], [], [])
    for run in runs:
        parts = [run, *run.trials()]
        if any(_holds_work(run, part) or observer.status(part).state.is_live for part in parts):
            found.in_use.append(run)
        elif any(map(_has_checkpoints, parts)):
            found.resumable.append(run)
        else:
            found.spent.append(run)
    return found
