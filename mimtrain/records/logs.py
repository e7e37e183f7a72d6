"""Reading and following a run's logs."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Iterator

from ..errors import Refusal
from ..notes import note
from .state import Observer
from .store import LIVE, Run


def _paths(run: Run, rank: str | None) -> list[Path]:
    if run.is_sweep:
        return [run.supervisor_log]
    attempts = enumerate(run.attempts, 1)
    return [Path(run.board(number).log(rank or attempt["ranks"][0])) for number, attempt in attempts]


def read_log(run: Run, rank: str | None, follow: bool) -> Iterator[bytes]:
    """Every attempt's output in order. With `follow`, until the run has ended."""
    ranks = [name for attempt in run.attempts for name in attempt["ranks"]]
    if rank and ranks and rank not in ranks:
        raise Refusal(f"Run {run.id} has no rank {rank}.", f"It has {', '.join(dict.fromkeys(ranks))}.")
    if run.is_sweep and not run.supervisor_log.exists():
        raise Refusal(f"{run.id} is a sweep.", f"`mimtrain show {run.id}` lists its trials' ids.")
    read: dict[Path, int] = {}
    status, asked, waiting = None, 0.0, ""
    while True:
        if not status or time.monotonic() - asked > (3 if run.submission.read() else 0):
            status, asked = Observer().status(run), time.monotonic()
        for path in filter(Path.exists, _paths(run, rank)):
            with path.open("rb") as file:
                file.seek(read.get(path, 0))
                yield from iter(lambda: file.read(1 << 20), b"")
                read[path] = file.tell()
        if status.state == "pending" and status.detail != waiting:
            waiting = status.detail
            note(f"run {run.id} is pending" + (f" ({waiting})" if waiting else ""))
        if not follow or status.state not in LIVE:
            if not read and status.state not in LIVE:
                note(f"no rank wrote anything: {status.detail}")
            return
        time.sleep(0.2)
        run = Run.load(run.location)
