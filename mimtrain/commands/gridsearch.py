from __future__ import annotations

from typing import Any

from ._script_words import launch_options, package_and_config, perform
from ._shared import json_option


@launch_options("gridsearch")
@package_and_config
@json_option
def command(package: str, config: str | None, as_json: bool, **options: Any) -> None:
    """Train every point of --search-args, --repeats times each, and rank them.

    The same command again skips what succeeded, and resumes or reruns the rest.
    """
    perform("gridsearch", package, config, options, as_json)
