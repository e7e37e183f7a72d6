from __future__ import annotations

import shutil
from pathlib import Path

import click

from ..records.observer import Observer
from ..records.store import all_runs
from ..ui import messages
from ._shared import find, run_argument


@click.command()
@run_argument
def command(run: str | None) -> None:
    """Remove the record and logs of RUN, or of every run that has ended. Work dirs stay."""
    observer = Observer()
    removed = kept = 0
    for found in [find(run)] if run else all_runs(Path.cwd()):
        parts = [found, *found.trials()]
        holds_work = any(
            part.work_dir and found.folder in [part.work_dir, *part.work_dir.parents] for part in parts
        )
        if holds_work or any(observer.status(part).state.is_live for part in parts):
            kept += 1
        else:
            shutil.rmtree(found.folder)
            removed += 1
    line = f"removed {removed} record(s)"
    if kept:
        line += f"; kept {kept} in use"
    messages.remark(line)
