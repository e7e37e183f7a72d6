"""What several commands have in common."""

from __future__ import annotations

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, NoReturn

import click

from ..errors import Refusal
from ..model.verbs import Verb
from ..notes import listening
from ..ui import messages

if TYPE_CHECKING:
    from ..codebase.program import Program
    from ..model.reply import Reply
    from ..records.run import Run


def program_of(package: str, verb: str = "train", dialect: str | None = None, tool: str = "") -> Program:
    from ..codebase.lookup import find_codebase
    from ..codebase.program import load_program

    return load_program(find_codebase(package, Path.cwd()), Verb(verb), dialect, Path.cwd(), tool)


def completer(names: Callable[[click.Context], list[str]], files: bool = False) -> Any:
    def complete(ctx: click.Context, _param: click.Parameter, incomplete: str) -> list[Any]:
        from click.shell_completion import CompletionItem

        found = []
        with suppress(Refusal, OSError), listening(None):
            found = [
                CompletionItem(name) for name in dict.fromkeys(names(ctx)) if name.startswith(incomplete)
            ]
        if files and not found:
            return [CompletionItem(incomplete, type="file")]
        return found

    return complete


def package_names(_ctx: click.Context) -> list[str]:
    from ..codebase.lookup import installed_codebases

    return sorted(codebase.name for codebase in installed_codebases())


def config_names(ctx: click.Context) -> list[str]:
    from ..codebase.search import list_configs

    program = program_of(ctx.params["package"])
    names = [name for name in list_configs(program.codebase, program.dialect) if "_base_/" not in name]
    here = [path.name for path in Path.cwd().iterdir() if path.suffix in (".py", ".yaml", ".yml", ".json")]
    return sorted(here) + [name.rpartition("/")[2] for name in names]


def _run_ids(_ctx: click.Context) -> list[str]:
    from ..records.store import run_ids

    return run_ids(Path.cwd())


def find(run: str | None) -> Run:
    from ..records.store import find_run

    return find_run(Path.cwd(), run)


def finish(reply: Reply, as_json: bool = False) -> NoReturn:
    if reply.is_output:
        messages.output(reply.message)
    else:
        messages.verdict(reply.message, ok=reply.code == 0)
    if reply.results and as_json:
        messages.output_json(reply.results)
    elif reply.results:
        from ..ui.tables import ranking_text

        messages.output(ranking_text(reply.results))
    sys.exit(reply.code)


complete_run = completer(_run_ids)
run_argument = click.argument("run", required=False, shell_complete=complete_run)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
complete_package = completer(package_names, files=True)
