"""Mistakes that source and metadata show before a launch. A check refuses only when it is sure."""

from __future__ import annotations

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Sequence

from ..errors import Refusal, did_you_mean
from .known import known_codebases
from .program import Program
from .requirements import asserted_ranges, imported_unconditionally, module_folder, module_version, satisfies
from .script import Group, looks_like_flag

ENGINES = ("mmengine", "mmcv")


def check_flags(program: Program, groups: Sequence[Group]) -> None:
    script = program.script
    takes_rest = any(flag.arity == "..." for flag in script.positionals)
    for group in groups:
        word = group.words[0]
        if word == "--" or (
            takes_rest and (not looks_like_flag(word) or program.dialect.config == "positional")
        ):
            return
        name = word.partition("=")[0]
        if not group.flag and looks_like_flag(word) and not ("--help".startswith(name) or word[:2] == "-h"):
            if not script.declares_every_flag():
                return
            names = [name for flag in script.flags for name in flag.names]
            raise Refusal(
                f"{script.path.name} does not take {name}.",
                did_you_mean(name, names, f"`python {shlex.quote(str(script.path))} -h` lists its flags."),
            )


def check_engine(program: Program, cwd: Path) -> None:
    codebase = program.codebase
    ranges = asserted_ranges(codebase.package or _own_package(program))
    imported = set(imported_unconditionally(program.script.tree.body))
    own_folders = [cwd, codebase.root, program.script.path.parent]
    if re.search(r"sys\.path(\.|\[|\s*\+?=)", program.script.text):
        return
    for module in [*ranges, *(engine for engine in ENGINES if engine in imported)]:
        if any((folder / name).exists() for folder in own_folders for name in (module, f"{module}.py")):
            continue
        wanted, version = ranges.get(module, ""), module_version(module)
        if not module_folder(module):
            problem = "it is not installed"
        elif version and wanted and not satisfies(version, wanted):
            problem = f"{version} is installed"
        else:
            continue
        fix = shlex.join([sys.executable, "-m", "pip", "install", module + wanted])
        if codebase.name in known_codebases() and codebase.package:
            fix = f"mimtrain install {codebase.distribution or codebase.name}"
        raise Refusal(f"{codebase.name} needs {module}{wanted}, but {problem}.", f"Run: {fix}")


def _own_package(program: Program) -> Path | None:
    folders = [program.codebase.root / name for name in imported_unconditionally(program.script.tree.body)]
    return next((folder for folder in folders if (folder / "__init__.py").is_file()), None)


def check_writable(folder: Path) -> None:
    nearest = next(parent for parent in [folder, *folder.parents] if os.path.lexists(parent))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        why = "is read-only for you" if nearest.is_dir() else "is not a folder"
        raise Refusal(
            f"The work dir {folder} cannot be written: {nearest} {why}.", "Choose another work dir."
        )
