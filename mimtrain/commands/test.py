from __future__ import annotations

from typing import Any

from ._script_words import launch_options, package_and_config, perform


@launch_options("test")
@package_and_config
def command(package: str, config: str | None, **options: Any) -> None:
    """Run PACKAGE's test script with CONFIG and a checkpoint.

    With a RUN in place of both, test that run with its own config, overrides and code.
    """
    perform("test", package, config, options)
