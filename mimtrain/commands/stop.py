from __future__ import annotations

from pathlib import Path

import click

from ..errors import Refusal
from ..ui import messages
from ._shared import find, run_argument


@click.command()
@run_argument
@click.option("--now", is_flag=True, help="Kill the scripts without waiting for them to save.")
@click.option("--all", "everything", is_flag=True, help="Every live run of this project.")
def command(run: str | None, now: bool, everything: bool) -> None:
    """Stop RUN, by default the latest that has not ended, and wait until it has."""
    from ..records.observer import Observer, is_live
    from ..records.store import all_runs, latest_live_run
    from ..supervise.detach import request_stop, stop_run

    if everything:
        if run:
            raise Refusal("--all takes no RUN.", "Give one of them.")
        observer = Observer()
        live = [each for each in all_runs(Path.cwd()) if observer.status(each).state.is_live]
        request_stop(live, now)  # together, or a waiting one would start in the place of another
        for each in live:
            messages.remark(f"run {each.id} {stop_run(each, now).state}")
        if not live:
            messages.remark("no run is live")
        return
    found = find(run) if run else latest_live_run(Path.cwd()) or find(None)
    if is_live(found):
        messages.remark(f"run {found.id} {stop_run(found, now).state}")
    else:
        messages.remark(f"run {found.id} has already ended")
