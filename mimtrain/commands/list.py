from __future__ import annotations

import click

from ..codebase.lookup import installed_codebases
from ..ui import messages
from ..ui.tables import columns
from ._shared import json_option


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List the installed codebases that `mimtrain train` can take by name."""
    rows = sorted(
        [found.name, found.distribution, found.version, str(found.root)] for found in installed_codebases()
    )
    keys = ["name", "distribution", "version", "folder"]
    if as_json:
        messages.output_json([dict(zip(keys, row)) for row in rows])
    else:
        messages.output(columns([[key.upper() for key in keys[:3]], *(row[:3] for row in rows)]))
