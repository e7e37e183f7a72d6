"""Whether the word after PACKAGE is a config, and which file a job's config is."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from ..errors import Refusal
from ..model.options import Request
from ..notes import note
from .arguments import Arguments, unknown_spelling
from .infer import POSITIONALS
from .program import Program
from .script import Script
from .search import CONFIG_SUFFIXES, find_config, list_configs, matching


class ConfigChoice(NamedTuple):
    path: Path | None
    is_named: bool  # as CONFIG
    args: list[str]  # the script's other arguments


def choose_config(request: Request, program: Program) -> ConfigChoice:
    args = list(request.args)
    if request.verb.names_tool:
        return ConfigChoice(None, False, args)
    if request.config and _is_config(request.config, request, program):
        found = find_config(request.config, program.codebase, program.dialect, Path(request.cwd))
        return ConfigChoice(found, True, args)
    if request.config:
        args.insert(0, request.config)
    return ConfigChoice(_scripts_own(args, request, program), False, args)


def _scripts_own(args: list[str], request: Request, program: Program) -> Path | None:
    """With no CONFIG: the file that the script's own flag or its default names."""
    script, spelling = program.script, program.dialect.config
    is_required = spelling == "positional" and script.positionals and script.positionals[0].arity == 1
    if is_required and not request.no_check and all(group.flag for group in script.split(args)):
        raise Refusal(
            f"{script.path.name} needs a config.", f"`mimtrain configs {request.package}` lists them."
        )
    name: object = Arguments(program, args).given("config")
    flag = script.flag(spelling.rstrip("="))
    if not name and flag:
        name = flag.keywords.get("default")
    if isinstance(name, str) and os.path.isfile(Path(request.cwd, name)):
        return Path(request.cwd, name)
    return None


def _first_word_is_config(script: Script) -> bool:
    if "add_subparsers" in script.text:
        return False
    others = [flag for flag in script.positionals if not re.match("(?i)opt|overrid", flag.names[0])]
    return not others or bool(re.fullmatch(POSITIONALS["config"], others[0].names[0], re.IGNORECASE))


def _is_config(word: str, request: Request, program: Program) -> bool:
    """It may instead be the script's first argument, such as a data folder."""
    script, spelling = program.script, program.dialect.config
    has_suffix = word.endswith(CONFIG_SUFFIXES)
    if spelling == "none" or ("=" in word and not Path(request.cwd, word).is_file()):
        return False
    if spelling and (has_suffix or _first_word_is_config(script)):
        return True
    if has_suffix and not script.positionals and "argv" not in script.text:
        unknown = unknown_spelling(program, "config")
        if script.declares_every_flag():
            raise unknown
        note(f"{unknown.cause} It gets it as its first argument. {unknown.next_step}")
    if has_suffix and (Path(request.cwd, word).is_file() or program.codebase.package):
        return True
    if script.positionals and not has_suffix:
        return False
    return bool(matching(word, list_configs(program.codebase, program.dialect)))
