from __future__ import annotations

import click

from .. import dispatch
from ._shared import finish


@click.command(hidden=True)
def command() -> None:
    """Supervise the detached run that MIMTRAIN_ADOPT names."""
    finish(dispatch.adopt())
