from __future__ import annotations

from pathlib import Path

import click

from ..ui import messages
from ._shared import find, run_argument


@click.command()
@run_argument
@click.option("--now", is_flag=True, help="Kill the scripts without waiting for them to save.")
def command(run: str | None, now: bool) -> None:
    """Stop RUN, by default the latest that has not ended, and wait until it has."""
    from ..records.observer import is_live
    from ..records.store import latest_live_run
    from ..supervise.detach import stop_run

    found = find(run) if run else latest_live_run(Path.cwd()) or find(None)
    if is_live(found):
        messages.remark(f"run {found.id} {stop_run(found, now).state}")
    else:
        messages.remark(f"run {found.id} has already ended")
