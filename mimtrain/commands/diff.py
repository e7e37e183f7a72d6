from __future__ import annotations

import click

from ..records.differences import differences
from ..ui import messages
from ..ui.tables import printable
from ._shared import complete_run, find, json_option


@click.command()
@click.argument("first", shell_complete=complete_run)
@click.argument("second", required=False, shell_complete=complete_run)
@json_option
def command(first: str, second: str | None, as_json: bool) -> None:
    """Show what differs between two runs, or between one and today's files."""
    found = differences(find(first), find(second) if second else None)
    if as_json:
        messages.output_json(found)
        return
    sections = [
        [f"== {title}", *(printable(line.expandtabs()) for line in lines)]
        for title, lines in found.items()
        if lines
    ]
    messages.output("\n\n".join(map("\n".join, sections)) or "nothing differs")
