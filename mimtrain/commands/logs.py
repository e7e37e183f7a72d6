from __future__ import annotations

import click

from ._shared import find, run_argument


@click.command()
@run_argument
@click.option("--rank", metavar="N", help="Default: 0.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the run has ended.")
def command(run: str | None, rank: str | None, follow: bool) -> None:
    """Print a rank's output, byte for byte, over all of RUN's attempts."""
    from ..records.logs import read_log

    for chunk in read_log(find(run), rank, follow):
        click.echo(chunk, nl=False)
