"""A running sweep: a live table on a terminal, and otherwise only its line for each event."""

from __future__ import annotations

import functools
import sys
import time
from contextlib import contextmanager
from typing import Iterator

from ..notes import listening
from ..records.metrics import run_metrics
from ..sweep.progress import Change, Progress
from .tables import printable

MOST_ROWS = 16


def _row(change: Change) -> list[object]:
    run = change.run
    metrics = run_metrics(run, last_bytes=1 << 15)
    name = metrics.main()
    score = f"{name} {printable(metrics.last(name))}" if name else ""
    return [run.trial.label(), ",".join(change.devices) or "-", run.state, metrics.step, score]


@contextmanager
def sweep_display(progress: Progress) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    active: dict[str, Change] = {}

    @functools.lru_cache(maxsize=2 * MOST_ROWS)
    def row_at(trial: str, _period: float) -> list[object]:
        return _row(active[trial])

    def render() -> Group:
        active.update(progress.active)
        table = Table("trial", "device", "state", "step", "metric", box=None, pad_edge=False)
        trials = list(progress.active)[:MOST_ROWS]
        period = time.monotonic() // max(1, len(trials))  # each look reads a trial's files
        for trial in filter(active.__contains__, trials):
            table.add_row(*(Text(printable(cell)) for cell in row_at(trial, period)))
        counts = ", ".join(f"{count} {state}" for state, count in list(progress.counts.items()) if count)
        bar = Table.grid(padding=(0, 1))
        bar.add_row(
            ProgressBar(progress.total, progress.done, 30), f"{progress.done}/{progress.total} {counts}"
        )
        return Group(table, bar)

    console = Console(stderr=True)

    def show(text: str) -> None:
        console.print(Text(printable(text)), soft_wrap=True)

    progress.notes_starts = False
    with Live(console=console, get_renderable=render, refresh_per_second=2, transient=True), listening(show):
        yield
