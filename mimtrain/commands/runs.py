from __future__ import annotations

from pathlib import Path

import click

from ..records.observer import Observer
from ..records.store import all_runs
from ..ui import messages, report
from ._shared import json_option


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List the runs that were launched from this folder, newest first."""
    observer = Observer()
    runs = [(run, observer.status(run)) for run in all_runs(Path.cwd())]
    if as_json:
        messages.output_json([report.summary(run, status) for run, status in runs])
    elif runs:
        messages.output(report.runs_text(runs))
    else:
        messages.remark("no run was launched from this folder; try `mimtrain train demo tiny.py`")
