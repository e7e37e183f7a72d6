from __future__ import annotations

import gc
from pathlib import Path

import click

from ..records.observer import Observer
from ..records.store import every_runs_folder, project_runs, runs_in
from ..ui import listing, messages
from ._shared import json_option


@click.command()
@click.option("--all", "everywhere", is_flag=True, help="Of every folder that you have launched from.")
@json_option
def command(everywhere: bool, as_json: bool) -> None:
    """List this project's runs, newest first."""
    gc.disable()  # no record is garbage, and looking through them all takes a quarter of the time
    observer = Observer()
    roots = every_runs_folder(Path.cwd()) if everywhere else [project_runs(Path.cwd())]
    found = [[(run, observer.status(run)) for run in runs_in(root)] for root in roots]
    if as_json:
        messages.output_json([listing.summary(run, status) for runs in found for run, status in runs])
    elif not any(found):
        messages.remark("no run was launched from this folder; try `mimtrain train demo tiny.py`")
    else:
        titles = [f"{runs[0][0].cwd}\n" if everywhere else "" for runs in found if runs]
        tables = [listing.runs_text(runs) for runs in found if runs]
        messages.output("\n\n".join(title + table for title, table in zip(titles, tables)))
