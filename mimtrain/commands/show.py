from __future__ import annotations

import click

from ..ui import messages
from ._shared import find, json_option, run_argument


@click.command()
@run_argument
@json_option
def command(run: str | None, as_json: bool) -> None:
    """Show RUN, an id or the start of one, by default the latest. A sweep opens into its trials."""
    from ..ui import report

    if as_json:
        messages.output_json(report.details(find(run)))
    else:
        messages.output(report.details_text(find(run)))
