from __future__ import annotations

from typing import Any

from ._script_words import launch_options, package_and_config, perform
from ._shared import json_option


@launch_options("tune")
@package_and_config
@json_option
def command(package: str, config: str | None, as_json: bool, **options: Any) -> None:
    """Search ranges such as '--lr log(1e-5,1e-1) --depth int(2,8)', and stop trials that fall behind.

    The same command again goes on, also with a larger --trials.
    """
    perform("tune", package, config, options, as_json)
