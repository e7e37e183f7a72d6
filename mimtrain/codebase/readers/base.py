"""The interface of a reader. Its defaults are right for argparse and click."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping, NamedTuple

from ..config_file import ConfigFile, read_config

if TYPE_CHECKING:
    from ...model.options import Request
    from ..program import Program
    from ..script import Flag, Script


class Call(NamedTuple):
    """What the user's words come to."""

    config: Path | None
    names_config: bool  # whether the config is still to be added to `args`
    contents: ConfigFile
    args: list[str]
    keys: Mapping[str, Any] = {}  # of the dialect, that depend on these words or on the config
    takes_flags: bool = True  # False where the script, called like this, reads only its config


class Reader:
    def flags(self, script: Script) -> list[Flag]:
        """Those that the framework declares for the script."""
        return []

    def keys(self, script: Script) -> dict[str, Any]:
        """Of the dialect, that depend on the script's source."""
        return {}

    def read_call(self, request: Request, program: Program) -> Call:
        from ..config_choice import choose_config

        path, is_named, args = choose_config(request, program)
        return Call(path, is_named, read_config(path) if path else ConfigFile(), args)
