from __future__ import annotations

from typing import Any

import click

from ..model.options import check_options
from ._script_words import launch_options
from ._shared import find, finish, run_argument


@launch_options("rerun")
@run_argument
def command(run: str | None, **options: Any) -> None:
    """Repeat RUN from its snapshot, in a new work dir. Options and script arguments are added to its own."""
    from .. import dispatch

    finish(
        dispatch.rerun(
            find(run), check_options("rerun", options), click.get_current_context().meta["script_args"]
        )
    )
