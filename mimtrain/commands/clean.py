from __future__ import annotations

import shutil
from pathlib import Path

import click

from ..records.cleaning import sort_for_cleaning
from ..records.observer import Observer
from ..records.snapshot import free_unused
from ..records.store import all_runs, project_runs
from ..ui import listing, messages
from ._shared import find, run_argument


@click.command()
@run_argument
@click.option("-y", "--yes", is_flag=True, help="Do not ask, and also remove records that have checkpoints.")
def command(run: str | None, yes: bool) -> None:
    """Remove the record and logs of RUN, or of every run that has ended. Work dirs stay.

    Without RUN it shows them and asks. With no terminal, it keeps those whose checkpoints still exist.
    """
    found = sort_for_cleaning([find(run)] if run else all_runs(Path.cwd()))
    chosen = [*found.resumable, *found.spent]
    kept = [f"{len(found.in_use)} in use"] if found.in_use else []
    if chosen and not run and not yes:
        if messages.has_terminal():
            messages.output(listing.runs_text((each, Observer().status(each)) for each in chosen))
            question = f"Remove these {len(chosen)} record(s), {len(found.resumable)} with checkpoints?"
            if not messages.confirms(question):
                return
        elif found.resumable:
            chosen = found.spent
            kept.append(f"{len(found.resumable)} whose checkpoints exist (--yes removes them)")
    observer = Observer()
    removed = 0
    for each in chosen:
        each.reload()  # it may have been resumed while we asked
        if not observer.status(each).state.is_live:
            shutil.rmtree(each.folder)
            removed += 1
    free_unused(project_runs(Path.cwd()), all_runs(Path.cwd()))
    line = f"removed {removed} record(s)"
    if kept:
        line += f"; kept {', and '.join(kept)}"
    messages.remark(line)
