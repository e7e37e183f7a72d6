"""LightningCLI: a subcommand, then configs and flags, of which the later wins."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any, Sequence

from ...model.options import Request
from ..config_file import ConfigFile, merged_values, read_config
from ..program import Program
from ..script import Flag, Script
from ..search import CONFIG_SUFFIXES, find_config
from .base import Call, Reader

SUBCOMMANDS = ("fit", "validate", "test", "predict")
FOLDER_KEYS = ("save_dir", "dirpath")  # of a logger and of ModelCheckpoint, which then ignore the root dir


def _subcommand_at(args: Sequence[str]) -> int | None:
    for index, word in enumerate(args):
        follows_flag = index > 0 and args[index - 1].startswith("-") and "=" not in args[index - 1]
        if word in SUBCOMMANDS and not follows_flag:
            return index
    return None


def _contents(paths: Sequence[Path], subcommand: str) -> ConfigFile:
    contents = ConfigFile({})
    for each in map(read_config, paths):
        values = each.values.get(subcommand, each.values) if isinstance(each.values, dict) else each.values
        contents.values = merged_values(contents.values, values)
        contents.files += each.files
    return contents


def _moved(value: object, found: dict[str, str]) -> object:
    """A copy with its fixed folders inside the work dir. They are noted in `found`."""
    if isinstance(value, list):
        return [_moved(each, found) for each in value]
    if not isinstance(value, dict):
        return value
    copy = {key: _moved(each, found) for key, each in value.items() if isinstance(key, str)}
    for key in FOLDER_KEYS:
        if isinstance(copy.get(key), str):
            found[key] = value[key]
            copy[key] = "{work_dir}"
    return copy


def _folder_keys(contents: ConfigFile) -> dict[str, Any]:
    overrides, fixed = {}, {}
    for key in ("trainer.logger", "trainer.callbacks"):
        found: dict[str, str] = {}
        moved = _moved(contents.get(key), found)
        if found:
            overrides[key] = json.dumps(moved, default=str)
            fixed.update(found)
    keys: dict[str, Any] = {"work_dir_overrides": overrides}
    if "dirpath" in fixed:
        keys.update(default_work_dir=fixed["dirpath"], shared_work_dir=False)
    return keys


class Lightning(Reader):
    def flags(self, script: Script) -> list[Flag]:
        return [Flag(("--config", "-c"), {"action": "append"})]

    def keys(self, script: Script) -> dict[str, Any]:
        if not self._runs_itself(script):
            return {
                "resume": "--ckpt_path=" if re.search(r"""['"]--ckpt_path['"]""", script.text) else "none"
            }
        return {"resume": "--ckpt_path="}

    def _runs_itself(self, script: Script) -> bool:
        return not re.search(r"\brun *= *False\b", script.wider_text)

    def read_call(self, request: Request, program: Program) -> Call:
        cwd = Path(request.cwd)
        args = [request.config, *request.args] if request.config else list(request.args)
        has_subcommand = self._runs_itself(program.script)
        if has_subcommand and _subcommand_at(args) is None:
            args.insert(0, "fit" if request.verb.trains else "test")
        place = _subcommand_at(args) if has_subcommand else None
        subcommand, start = ("", 0) if place is None else (args[place], place + 1)
        if place == 1 and not args[0].startswith("-"):  # CONFIG came before the subcommand
            args[:2] = args[1], args[0]
            start = 1
        word = args[start] if start < len(args) else "-"
        if not word.startswith("-") and (word == request.config or word.endswith(CONFIG_SUFFIXES)):
            path = find_config(args.pop(start), program.codebase, program.dialect, cwd)
            has_sections = bool(subcommand) and isinstance(read_config(path).get(subcommand), dict)
            start = 0 if has_sections else start
            args[start:start] = ["--config", str(path)]
        named = [
            group.values
            for group in program.script.split(args)
            if group.flag == self.flags(program.script)[0]
        ]
        paths = [cwd / name for names in named for name in names if os.path.isfile(cwd / name)]
        contents = _contents(paths, subcommand)
        return Call(paths[0] if paths else None, False, contents, args, _folder_keys(contents))


READER = Lightning()
