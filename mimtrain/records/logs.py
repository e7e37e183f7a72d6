"""Reading and following a run's logs."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Iterator

from ..errors import Refusal
from ..model.states import State
from ..notes import note
from .observer import Observer
from .run import Run


def _paths(run: Run, rank: str | None) -> list[Path]:
    if run.is_sweep:
        return [run.supervisor_log]
    attempts = enumerate(run.attempts, 1)
    return [Path(run.attempt_folder(number).log(rank or attempt.ranks[0])) for number, attempt in attempts]


def _check_has_log(run: Run, rank: str | None) -> None:
    ranks = [name for attempt in run.attempts for name in attempt.ranks]
    if rank and ranks and rank not in ranks:
        raise Refusal(f"Run {run.id} has no rank {rank}.", f"It has {', '.join(dict.fromkeys(ranks))}.")
    if run.is_sweep and not run.supervisor_log.exists():
        raise Refusal(f"{run.id} is a sweep.", f"`mimtrain show {run.id}` lists its trials' ids.")


def _unread(paths: list[Path], positions: dict[Path, int]) -> Iterator[bytes]:
    for path in filter(Path.exists, paths):
        with path.open("rb") as file:
            file.seek(positions.get(path, 0))
            while chunk := file.read(1 << 20):
                yield chunk
            positions[path] = file.tell()


def read_log(run: Run, rank: str | None, follow: bool) -> Iterator[bytes]:
    """Every attempt's output in order. With `follow`, until the run has ended."""
    _check_has_log(run, rank)
    positions: dict[Path, int] = {}
    observer = Observer()
    status = observer.status(run)
    said_reason = ""
    while True:
        yield from _unread(_paths(run, rank), positions)
        if status.state in (State.PENDING, State.UNKNOWN) and status.headline not in ("", said_reason):
            said_reason = status.headline
            note(f"run {run.id} is {status.state} ({said_reason})")
        if not status.state.is_live and not positions:
            note(f"no rank wrote anything: {status.text()}")
        if not follow or not status.state.is_live:
            return
        time.sleep(1 if run.record.batch else 0.5)
        run.reload()
        status = observer.status(run)
