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

    Options replace the run's own, and script arguments and overrides are added to its own. To resume in a
    way that mimtrain does not know, put the script's own words for it after `--`.
    """
    from .. import dispatch

    meta = click.get_current_context().meta
    finish(
        dispatch.resume(find(run), check_options("resume", options), meta["script_args"], meta["has_dashes"])
    )
