from __future__ import annotations

from contextlib import suppress

import click
import psutil

from ..supervise.kept_servers import all_kept
from ..ui import messages
from ..ui.tables import columns


@click.command()
@click.option("--stop", is_flag=True, help="End them. Runs that they have started go on.")
def command(stop: bool) -> None:
    """List the servers that --keep-warm has left on this machine."""
    rows = []
    for kept in all_kept():
        for process in kept.processes()[:1]:
            with suppress(psutil.Error):
                memory = f"{process.memory_info().rss / 1e6:.0f} MB"
                rows.append([process.pid, memory, f"{kept.entry.minutes:g} min", kept.entry.script])
        if stop:
            kept.stop()
    if stop:
        messages.remark(f"stopped {len(rows)} server(s)")
    elif rows:
        messages.output(columns([["PID", "MEMORY", "KEPT FOR", "SCRIPT"], *rows]))
    else:
        messages.remark("no server is kept warm")
