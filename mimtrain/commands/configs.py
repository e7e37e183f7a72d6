from __future__ import annotations

import shlex
from pathlib import Path

import click

from ..errors import Refusal
from ..ui import messages
from ..ui.tables import columns
from ._shared import complete_package, completer, config_names, json_option, program_of


@click.command()
@click.argument("package", shell_complete=complete_package)
@click.argument("words", nargs=-1, shell_complete=completer(config_names))
@click.option("--copy", type=click.Path(), metavar="FILE", help="Write the one config that WORDS names here.")
@json_option
def command(package: str, words: tuple[str, ...], copy: str | None, as_json: bool) -> None:
    """List PACKAGE's configs whose path or dataset has all of WORDS, with their published results."""
    from ..codebase.catalog import copy_config, search_configs
    from ..codebase.search import find_config

    program = program_of(package)
    if copy:
        if len(words) != 1:
            raise Refusal("--copy takes one config.", f"Run: mimtrain configs {package} NAME --copy {copy}")
        target = copy_config(find_config(words[0], program.codebase, program.dialect, Path.cwd()), Path(copy))
        messages.remark(
            f"wrote {target}; train it with: {shlex.join(['mimtrain', 'train', package, str(target)])}"
        )
        return
    found = search_configs(program, words)
    if as_json:
        messages.output_json(found)
    elif found:
        rows = [
            [
                entry["name"][len("configs/") :] if entry["name"].startswith("configs/") else entry["name"],
                entry["dataset"],
                next((f"{name} {value:g}" for name, value in entry["metrics"].items()), ""),
            ]
            for entry in found
        ]
        messages.output(columns(rows))
    else:
        messages.remark(f"no config of {package} matches; try fewer words")
