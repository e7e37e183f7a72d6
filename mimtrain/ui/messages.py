"""Our own lines: on stderr, coloured only on a terminal, and never a reason to stop."""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress

import click

from ..errors import Refusal


def _say(text: str, colour: str) -> None:
    prefix = "mimtrain: " if os.environ.get("NO_COLOR") else click.style("mimtrain: ", fg=colour, bold=True)
    with suppress(OSError, ValueError):
        click.echo(prefix + text, err=True)


def remark(text: str) -> None:
    _say(text, "cyan")


def verdict(text: str, ok: bool) -> None:
    _say(text, "green" if ok else "red")


def refusal(error: Refusal) -> None:
    _say(str(error), "red")


def output(text: str) -> None:
    """For stdout. A path that is not UTF-8 keeps its bytes."""
    click.echo(text.encode(errors="surrogateescape"))


def output_json(content: object) -> None:
    click.echo(json.dumps(content, default=vars, indent=2 if sys.stdout.isatty() else None))


def has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def confirms(question: str) -> bool:
    try:
        return click.confirm(question, default=False, err=True)
    except click.Abort:
        return False


def agrees(plan: str, yes: bool) -> bool:
    if not yes and not has_terminal():
        return False
    remark(plan)
    return yes or confirms("Install?")
