from __future__ import annotations

from typing import Any

from ._script_words import launch_options, package_and_config, perform


@launch_options("train")
@package_and_config
def command(package: str, config: str | None, **options: Any) -> None:
    """Train PACKAGE with CONFIG.

    PACKAGE is an installed codebase, a folder, a script, or `-m package.module`. CONFIG is a path, or the
    name of one of the codebase's configs. Every other argument, and everything after `--`, is the script's.
    """
    perform("train", package, config, options)
