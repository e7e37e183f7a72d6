from __future__ import annotations

import sys
from pathlib import Path

import click

from .. import dispatch
from ..model.options import Request
from ..settings import make_request
from ._shared import finish


def _pasted_request(ctx: click.Context, verb: str, words: list[str]) -> Request:
    group = ctx.find_root().command
    assert isinstance(group, click.Group)
    command = group.get_command(ctx, verb)
    assert command
    parsed = command.make_context(verb, words, ctx)
    options = dict(parsed.params)
    package = options.pop("package")
    config = options.pop("config", None) or options.pop("tool", None)
    return make_request(verb, package, config, parsed.meta["script_args"], options)


class Unparsed(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.args = args
        return args


@click.command(cls=Unparsed, hidden=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """FOLDER [VERB WORDS...]: carry out the run in FOLDER, or make it from the words if it is not there."""
    from ..records.run import RECORD

    folder, *words = ctx.args
    if not sys.stdin.isatty():
        sys.stdin.buffer.read()  # whoever handed the run over closes it once the record is ours
    pasted = None
    if words and not Path(folder, RECORD).exists():
        pasted = _pasted_request(ctx, words[0], words[1:])
    finish(dispatch.take_over(Path(folder), pasted))
