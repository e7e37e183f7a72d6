from __future__ import annotations

import os

import click

from ..errors import Refusal
from ..ui import messages
from ..ui.tables import columns
from ._shared import complete_package, completer, config_names, json_option


@click.command()
@click.argument("package", shell_complete=complete_package)
@click.argument("config", required=False, shell_complete=completer(config_names, files=True))
@click.option("-m", "is_module", is_flag=True, help="PACKAGE is a module, as for `python -m`.")
@click.option("--dialect", metavar="NAME|FILE", help="As for `train`.")
@click.option("--write", is_flag=True, help="Save it as a mimtrain.toml to edit.")
@json_option
def command(
    package: str, config: str | None, is_module: bool, dialect: str | None, write: bool, as_json: bool
) -> None:
    """Show how PACKAGE takes its config, work dir, seed and checkpoints, and what will not work."""
    from ..codebase.lookup import MODULE
    from ..plan import understanding
    from ..plan.job import prepare
    from ..settings import make_request

    options = {"dialect": dialect, "launcher": "none", "no_check": True, "dry_run": True, "standalone": True}
    job = prepare(make_request("train", MODULE + package if is_module else package, config, (), options))
    parts, gaps = understanding.parts(job), understanding.gaps(job)
    file = job.program.dialect_file
    if as_json:
        messages.output_json(
            {"parts": [part._asdict() for part in parts], "gaps": [gap._asdict() for gap in gaps]}
        )
    else:
        messages.output(
            columns(
                [part.name, f"{part.spelling} (from {part.source})" if part.source else part.spelling]
                for part in parts
            )
        )
        for gap in gaps:
            messages.output(f"\nWill not work: {gap.problem}.\n  State in {file}: {gap.fix}")
    if write:
        if not os.path.isabs(file) or os.path.lexists(file):
            raise Refusal(f"--write would replace {file}.", "Edit that file, or move it away first.")
        with open(file, "x", encoding="utf-8") as opened:
            opened.write(understanding.as_dialect_file(job))
        messages.remark(f"wrote {file}")
