from __future__ import annotations

from typing import Any

import click

from ..model.options import check_options
from ._script_words import launch_options
from ._shared import find, finish, run_argument


@launch_options("resume")
@run_argument
def command(run: str | None, **options: Any) -> None:
    """Continue RUN, by default the latest, as a new attempt in the same record.

    Options replace the run's own, and script arguments are added to its own.
    """
    from .. import dispatch

    args = click.get_current_context().meta["script_args"]
    finish(dispatch.resume(find(run), check_options("resume", options), args))
