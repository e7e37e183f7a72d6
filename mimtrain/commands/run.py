from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from ..codebase.lookup import find_codebase
from ..codebase.program import list_tools
from ..ui import messages
from ._script_words import launch_options, perform
from ._shared import complete_package, completer


def _tools(package: str) -> list[str]:
    return [name[:-3].replace("/", ":") for name in list_tools(find_codebase(package, Path.cwd()))]


@launch_options("run")
@click.argument("package", shell_complete=complete_package)
@click.argument("tool", required=False, shell_complete=completer(lambda ctx: _tools(ctx.params["package"])))
def command(package: str, tool: str | None, **options: Any) -> None:
    """Run a TOOL of PACKAGE, named as `tool` or `folder:tool`. Without one, list them."""
    if tool:
        perform("run", package, tool, options)
    messages.output("\n".join(_tools(package)))
