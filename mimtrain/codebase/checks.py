"""Mistakes that source and metadata show before a launch. A check refuses only when it is sure."""

from __future__ import annotations

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Sequence

from ..errors import Refusal, did_you_mean
from ..model.options import OPTIONS
from .config_file import ConfigFile, NotStrictData
from .known import known_codebases
from .lookup import installed_codebases
from .program import Program
from .requirements import asserted_ranges, imported_unconditionally, module_folder, module_version, satisfies
from .script import Group, looks_like_flag

LENIENT = re.compile(r"ruamel|json5|hjson|commentjson|rapidjson|add_constructor")
ENGINES = ("mmengine", "mmcv")


def check_is_script(program: Program, given: str) -> None:
    if not program.codebase.script or not program.script.is_config:
        return
    scope = re.search(r"""default_scope *= *['"](\w+)|['"](\w+)::""", program.script.text)
    installed = [codebase.name for codebase in installed_codebases() if codebase.name != "demo"]
    package = "PACKAGE"
    if scope:
        package = scope[1] or scope[2]
    elif os.path.exists("tools/train.py") or os.path.exists("train.py"):
        package = "."
    elif len(installed) == 1:
        package = installed[0]
    raise Refusal(
        f"{given} is a config, not a script.",
        f"Name the codebase first: mimtrain train {package} {shlex.quote(given)}",
    )


def check_config(program: Program, contents: ConfigFile) -> None:
    if not contents.problem:
        return
    source = program.script.text
    is_strict = re.search(r"\bjson\.load\(|\byaml\.(safe_|full_)?load\(", source) and not LENIENT.search(
        source
    )
    if is_strict or program.dialect.name == "openmmlab" or not isinstance(contents.problem, NotStrictData):
        raise contents.problem


def check_ranks_join(program: Program, given: str | None, ranks: int, per_node: int) -> None:
    """`given` is the user's own value for the dialect's `ranks_key`."""
    dialect, name = program.dialect, program.script.path.name
    is_list_of_that_many = given and given.startswith("[") and given.count(",") + 1 == per_node
    if given not in (None, str(per_node), "auto", "-1") and not is_list_of_that_many:
        key = dialect.ranks_key.lstrip("+")
        raise Refusal(
            f"{key} is {given}, but the job has {per_node} on each host.",
            f"Leave out {key}: it is set for you.",
        )
    fixed = dialect.fixed_ranks and re.findall(dialect.fixed_ranks, program.script.text)
    if fixed and ranks > 1 and not dialect.ranks_key and str(per_node) not in fixed:
        raise Refusal(
            f"{name} fixes its own device count at {fixed[0]}, so {per_node} ranks would not form one job.",
            "Start one process, or change that count.",
        )


def check_flags(program: Program, groups: Sequence[Group]) -> None:
    """Refuse a flag that the script surely does not take."""
    script = program.script
    unknown = _first_unknown_flag(program, groups)
    if not unknown or not script.declares_every_flag():
        return
    cause = f"{script.path.name} does not take {unknown}."
    listing = f"`python {shlex.quote(str(script.path))} -h` lists its flags."
    names = [name for flag in script.flags for name in flag.names]
    verbs = next((option.verbs for option in OPTIONS.values() if unknown in option.flags), ())
    if verbs:
        cause += f" mimtrain takes it only for {', '.join(verbs)}, and before any `--`."
    else:
        names += [option.flags[-1] for option in OPTIONS.values()]
    raise Refusal(cause, did_you_mean(unknown, names, listing))


def _first_unknown_flag(program: Program, groups: Sequence[Group]) -> str | None:
    takes_remainder = program.script.takes_remainder
    if takes_remainder and program.dialect.config == "positional":
        return None  # every word follows the config, and so is part of the remainder
    for group in groups:
        word = group.words[0]
        if word == "--":
            return None
        if looks_like_flag(word):
            name = word.partition("=")[0]
            asks_for_help = "--help".startswith(name) or word.startswith("-h")
            if not group.flag and not asks_for_help:
                return name
        elif takes_remainder:
            return None
    return None


def check_engine(program: Program, cwd: Path) -> None:
    """Refuse if a library that the codebase needs is missing, or outside the versions that it asserts."""
    codebase = program.codebase
    if re.search(r"sys\.path(\.|\[|\s*\+?=)", program.script.text):
        return  # it may import from anywhere
    ranges = asserted_ranges(codebase.package or _own_package(program))
    imported = set(imported_unconditionally(program.script.tree.body))
    engines = [engine for engine in ENGINES if engine in imported]
    own_folders = [cwd, codebase.root, program.script.path.parent]
    for module in [*ranges, *engines]:
        if any(_holds_module(folder, module) for folder in own_folders):
            continue
        wanted = ranges.get(module, "")
        problem = _version_problem(module, wanted)
        if not problem:
            continue
        if codebase.package and codebase.name in known_codebases():
            fix = f"mimtrain install {codebase.distribution or codebase.name}"
        else:
            fix = shlex.join([sys.executable, "-m", "pip", "install", module + wanted])
        raise Refusal(f"{codebase.name} needs {module}{wanted}, but {problem}.", f"Run: {fix}")


def _holds_module(folder: Path, module: str) -> bool:
    return (folder / module).exists() or (folder / f"{module}.py").exists()


def _version_problem(module: str, wanted: str) -> str | None:
    if not module_folder(module):
        return "it is not installed"
    version = module_version(module)
    if version and wanted and not satisfies(version, wanted):
        return f"{version} is installed"
    return None


def _own_package(program: Program) -> Path | None:
    for name in imported_unconditionally(program.script.tree.body):
        folder = program.codebase.root / name
        if (folder / "__init__.py").is_file():
            return folder
    return None


def check_writable(folder: Path) -> None:
    """Refuse a work dir that can be neither written nor made."""
    nearest = next(parent for parent in [folder, *folder.parents] if os.path.lexists(parent))
    if not nearest.is_dir():
        why = "is not a folder"
    elif not os.access(nearest, os.W_OK | os.X_OK):
        why = "is read-only for you"
    else:
        return
    raise Refusal(f"The work dir {folder} cannot be written: {nearest} {why}.", "Choose another work dir.")
