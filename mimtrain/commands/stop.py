from __future__ import annotations

import click

from ..ui import messages
from ._shared import find, run_argument


@click.command()
@run_argument
@click.option("--now", is_flag=True, help="Kill the scripts without waiting for them to save.")
def command(run: str | None, now: bool) -> None:
    """Stop RUN, by default the latest, and wait until it has ended."""
    from ..records.observer import is_live
    from ..supervise.detach import stop_run

    found = find(run)
    if is_live(found):
        messages.remark(f"run {found.id} {stop_run(found, now).state}")
    else:
        messages.remark(f"run {found.id} has already ended")
