from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import Refusal
from ..ui import messages
from ..ui.tables import columns
from ._shared import complete_package, completer, config_names, json_option, program_of

if TYPE_CHECKING:
    from ..codebase.catalog import Entry

USUAL_FOLDER = "configs/"


def _row(entry: Entry) -> list[object]:
    name = entry.name
    if name.startswith(USUAL_FOLDER):
        name = name[len(USUAL_FOLDER) :]
    first_metric = next((f"{metric} {value:g}" for metric, value in entry.metrics.items()), "")
    return [name, entry.dataset, first_metric]


@click.command()
@click.argument("package", shell_complete=complete_package)
@click.argument("words", nargs=-1, shell_complete=completer(config_names))
@click.option("--copy", type=click.Path(), metavar="FILE", help="Write the one config that WORDS names here.")
@json_option
def command(package: str, words: tuple[str, ...], copy: str | None, as_json: bool) -> None:
    """List PACKAGE's configs whose path or dataset has all of WORDS, with their published results."""
    from ..codebase.catalog import search_configs
    from ..codebase.config_copy import copy_config
    from ..codebase.search import find_config

    program = program_of(package)
    if copy:
        if len(words) != 1:
            raise Refusal("--copy takes one config.", f"Run: mimtrain configs {package} NAME --copy {copy}")
        target = copy_config(
            find_config(words[0], program.codebase, program.dialect, Path.cwd()), Path(copy), Path.cwd()
        )
        messages.remark(
            f"wrote {target}; train it with: {shlex.join(['mimtrain', 'train', package, str(target)])}"
        )
        return
    found = search_configs(program, words)
    if as_json:
        messages.output_json([entry._asdict() for entry in found])
    elif found:
        messages.output(columns(_row(entry) for entry in found))
    else:
        messages.remark(f"no config of {package} matches; try fewer words")
