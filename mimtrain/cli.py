"""The click group, and the one place where an error becomes an exit code."""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import sys
from typing import Any

import click

from . import __version__
from .errors import Refusal, as_refusal, did_you_mean
from .notes import listening
from .ui import messages

# Here, so that --help imports none of them.
COMMANDS = {
    "train": "Train a codebase with a config.",
    "test": "Run a codebase's test script on a checkpoint.",
    "run": "Run one of a codebase's tools, or list them.",
    "gridsearch": "Run repeats and grids over a pool of GPUs.",
    "tune": "Search ranges, and stop trials that fall behind.",
    "resume": "Continue a run from its latest whole checkpoint.",
    "rerun": "Repeat a run from its snapshot.",
    "runs": "List this project's runs, newest first.",
    "compare": "Compare runs: the settings that differ, metrics and curves.",
    "diff": "Show what differs in arguments, config, code and libraries.",
    "show": "Show a run's verdict, metrics and loss curve.",
    "logs": "Print a rank's output.",
    "stop": "Stop a run, giving it time to save.",
    "clean": "Remove the records of ended runs, never a work dir.",
    "gpus": "Show the GPUs, who holds each, and who waits.",
    "warm": "List or stop the servers that --keep-warm has left.",
    "list": "List the trainable codebases that are installed.",
    "configs": "Search a codebase's configs, or copy one to edit.",
    "inspect": "Show what is understood of a codebase, and what to state.",
    "install": "Install a codebase with what it needs to train.",
    "doctor": "Check this machine and a codebase.",
    "completion": "Print the tab completion script for a shell.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (*COMMANDS, "supervise"):
            if ctx.resilient_parsing:
                return None
            hint = did_you_mean(cmd_name, COMMANDS, "`mimtrain --help` lists the commands.")
            raise Refusal(f"There is no command `{cmd_name}`.", hint)
        command: click.Command = importlib.import_module(f".commands.{cmd_name}", __package__).command
        command.name = cmd_name
        command.short_help = COMMANDS.get(cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        names = [
            CompletionItem(name, help=text) for name, text in COMMANDS.items() if name.startswith(incomplete)
        ]
        return [*names, *click.Command.shell_complete(self, ctx, incomplete)]

    def main(self, *args: Any, **options: Any) -> Any:
        # Collections, most of all the one at exit, are a tenth of a short command's time.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with listening(messages.remark):
                return super().invoke(ctx)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python complains as it exits
            sys.exit(141)
        except (Refusal, OSError) as error:
            messages.refusal(as_refusal(error))
            sys.exit(2)
        except KeyboardInterrupt:
            sys.exit(130)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mimtrain")
def main() -> None:
    """Train someone else's codebase by name.

    \b
    Try it:  mimtrain train demo tiny.py
    """
