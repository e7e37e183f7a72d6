"""Commands that take our options and leave every other word to a script."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Callable, Sequence

import click

from ..errors import Refusal
from ..model.options import LAUNCHERS, OPTIONS
from ..notes import listening
from ..ui import messages
from ._shared import complete_package, completer, config_names, find, finish, program_of
from ._words import sort_words

ABOUT_A_RUN = ("resume", "rerun")


class LaunchCommand(click.Command):
    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        options, *names = super().collect_usage_pieces(ctx)
        return [*names, options, "[SCRIPT ARGS]"]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        takes_value = {flag: not option.is_flag for option in options for flag in option.opts}
        most_names = len(self.params) - len(options) + 1
        ours, names, rest = sort_words(
            args, takes_value, most_names, lambda names: _declared(str(self.name), names)
        )
        if {"-h", "--help"} & set(ours) and not ctx.resilient_parsing:
            messages.output(ctx.get_help() + _script_help(str(self.name), names))
            ctx.exit()
        ctx.meta.update(script_args=rest, taken=tuple(word for word in ours if word in takes_value))
        ctx.meta["has_dashes"] = "--" in args
        return super().parse_args(ctx, [*names, *ours])


def _declared(verb: str, names: Sequence[str]) -> list[str]:
    """The flags of the script that the names lead to. Any fault is for the command itself to report."""
    with suppress(Refusal, OSError, IndexError), listening(None):
        if verb in ABOUT_A_RUN:
            request = find(names[0] if names else None).request()
            script = program_of(request.package, dialect=request.dialect).script
        else:
            script = program_of(names[0], verb, tool=names[-1]).script
        return [name for flag in script.flags for name in flag.names]
    return []


def _script_help(verb: str, names: Sequence[str]) -> str:
    if not names or verb in ABOUT_A_RUN or (verb == "run" and len(names) < 2):
        return ""
    try:
        script = program_of(names[0], verb, tool=names[-1]).script
    except Refusal as refusal:
        return f"\n\n{refusal}"
    rows = []
    for flag in script.flags:
        text, default = flag.keywords.get("help"), flag.keywords.get("default")
        shown = f" [default: {default}]" if default not in (None, ..., False, "") else ""
        rows.append((", ".join(flag.names), (text if isinstance(text, str) else "") + shown))
    formatter = click.HelpFormatter()
    with formatter.section(f"Arguments of {script.path}"):
        formatter.write_dl(rows or [("(none in its source)", "Put -h after `--` to ask the script itself.")])
    return "\n\n" + formatter.getvalue().rstrip()


def launch_options(verb: str) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        for name, option in reversed(OPTIONS.items()):
            if verb in option.verbs:
                default = f" Default: {option.default}." if option.default else ""
                kind: dict[str, Any] = {"metavar": option.metavar} if option.metavar else {"is_flag": True}
                if name == "launcher":
                    kind["shell_complete"] = completer(lambda _: list(LAUNCHERS))
                function = click.option(
                    *option.flags, name, default=None, help=option.help + default, **kind
                )(function)
        return click.command(cls=LaunchCommand)(function)

    return decorate


def package_and_config(function: Any) -> Any:
    function = click.argument("config", required=False, shell_complete=completer(config_names, files=True))(
        function
    )
    return click.argument("package", shell_complete=complete_package)(function)


def perform(
    verb: str, package: str, config: str | None, options: dict[str, Any], as_json: bool = False
) -> None:
    from .. import dispatch
    from ..settings import make_request

    meta = click.get_current_context().meta
    request = make_request(verb, package, config, meta["script_args"], options)
    finish(dispatch.perform(request, taken_flags=meta["taken"]), as_json)
