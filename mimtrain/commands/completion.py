from __future__ import annotations

import click
from click.shell_completion import get_completion_class

from ..ui import messages


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the completion script for SHELL.

    \b
    bash, zsh:  eval "$(mimtrain completion bash)"
    fish:       mimtrain completion fish | source
    """
    completion = get_completion_class(shell)
    assert completion
    messages.output(completion(ctx.find_root().command, {}, "mimtrain", "_MIMTRAIN_COMPLETE").source())
