"""Hydra: composes the config as far as its files tell, to find the usual keys. Hydra itself checks them."""

from __future__ import annotations

import ast
import os
import re
from pathlib import Path
from typing import Any, Iterator, Mapping

from ...model.options import Request
from ..arguments import Arguments
from ..config_file import ConfigFile, merged_values
from ..keys import all_keys
from ..program import Program
from ..script import Flag, Script
from ..search import find_config
from ..syntax import literal_text
from .base import Call, Reader
from .hydra_config import Composer

USUAL_RUN_DIR = "outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}"
SEEDS = ("seed", "random_seed", "seed_everything")
RESUMES = ("ckpt_path", "resume_from_checkpoint", "resume_from", "resume_path", "resume_ckpt", "resume")
FOLDERS = (
    "output_dir",
    "out_dir",
    "work_dir",
    "save_dir",
    "log_dir",
    "exp_dir",
    "checkpoint_dir",
    "ckpt_dir",
)


def _entry(script: Script) -> tuple[Path | None, str]:
    """The folder and the name that @hydra.main gives."""
    for module in script.modules_with("hydra.main"):
        for call in module.calls:
            if (
                isinstance(call.func, ast.Attribute)
                and call.func.attr == "main"
                and (call.args or call.keywords)
            ):
                given = dict(zip(["config_path", "config_name"], call.args))
                given.update({keyword.arg: keyword.value for keyword in call.keywords if keyword.arg})
                folder, name = (literal_text(given.get(key, call)) for key in ("config_path", "config_name"))
                return Path(os.path.normpath(module.path.parent / (folder or "."))), name or ""
    return None, ""


def _usual(contents: ConfigFile, names: tuple[str, ...]) -> Iterator[str]:
    """The keys with these names, at the top or one level down."""
    keys = [key for key in all_keys(contents.values) if key.count(".") < 2 and not key.startswith("hydra.")]
    for depth in (0, 1):
        for name in names:
            yield from (key for key in keys if key.count(".") == depth and key.rpartition(".")[2] == name)


def _resolved(text: object, contents: ConfigFile, job: str, depth: int = 0) -> str | None:
    """With `${now:...}` left as strftime's codes. None if only Hydra could tell."""
    if not isinstance(text, (str, int, float)) or depth > 10:
        return None
    parts = []
    for index, part in enumerate(re.split(r"\$\{([^${}]*)\}", str(text))):
        value: str | None = part
        if index % 2 and part.startswith("now:"):
            value = part[len("now:") :]
        elif index % 2 and part.startswith("oc.env:"):
            value = os.environ.get(part[len("oc.env:") :])
        elif index % 2:
            value = (
                job if part == "hydra.job.name" else _resolved(contents.get(part), contents, job, depth + 1)
            )
        if value is None or "${" in value:
            return None
        parts.append(value)
    return "".join(parts)


def _folder_keys(contents: ConfigFile, script: Script) -> dict[str, Any]:
    """A folder that the config fixes apart from Hydra's must move with it, or two runs would share it."""
    stated = contents.get("hydra.run.dir")
    run_dir = _resolved(stated if isinstance(stated, str) else USUAL_RUN_DIR, contents, script.path.stem)
    run_dir = run_dir or _resolved(USUAL_RUN_DIR, contents, "") or ""
    keys: dict[str, Any] = {"fresh_work_dir" if "%" in run_dir else "default_work_dir": run_dir}
    own = [key for key in _usual(contents, FOLDERS) if not key.startswith(("data", "model", "paths."))]
    fixed = {key: _resolved(contents.get(key), contents, script.path.stem) for key in own}
    literal = [key for key, value in fixed.items() if value and value != "."]
    moves_in = contents.get("hydra.job.chdir") is True or not re.search(
        r"version_base *= *(?!.1\.1)", script.wider_text
    )
    if literal and not moves_in:
        first, *others = literal
        folder = str(fixed[first])
        keys = {"work_dir_key": first, "fresh_work_dir" if "%" in folder else "default_work_dir": folder}
        keys["work_dir_overrides"] = dict.fromkeys(["hydra.run.dir", *others], "{work_dir}")
    return keys


def _keys(contents: ConfigFile, script: Script) -> dict[str, Any]:
    keys = _folder_keys(contents, script)
    keys["seed_key"] = next(_usual(contents, SEEDS), "")
    paths = (key for key in _usual(contents, RESUMES) if not isinstance(contents.get(key), (bool, dict)))
    keys["resume_key"] = keys["checkpoint_key"] = next(paths, "")
    trainer = contents.get("trainer")
    is_lightning = "lightning" in script.wider_text and isinstance(trainer, dict)
    if is_lightning and ("devices" in trainer or "lightning" in str(trainer.get("_target_"))):
        keys.update(ranks_key="++trainer.devices", nodes_key="++trainer.num_nodes")
    return keys


def _choosing(path: Path, folder: Path | None, groups: Mapping[str, str]) -> list[str]:
    """The words that choose a file as CONFIG."""
    if not folder or folder not in path.parents:
        return ["--config-path", str(path.parent), "--config-name", path.stem]
    group = path.parent.relative_to(folder).as_posix()
    if group == ".":
        return ["--config-name", path.stem]
    return [f"{group}={path.stem}" if group in groups else f"+{group}={path.stem}"]


class Hydra(Reader):
    def flags(self, script: Script) -> list[Flag]:
        valued = [("--config-name", "-cn"), ("--config-path", "-cp"), ("--config-dir", "-cd")]
        return [*(Flag(names, {}) for names in valued), Flag(("--multirun", "-m"), {"action": "store_true"})]

    def read_call(self, request: Request, program: Program) -> Call:
        script, args = program.script, list(request.args)
        folder, name = _entry(script)
        config = None
        if request.config and re.search(r"=|^[+~]", request.config):
            args.insert(0, request.config)
        elif request.config and not request.verb.names_tool:
            config = find_config(request.config, program.codebase, program.dialect, Path(request.cwd))
            args[:0] = _choosing(config, folder, Composer(folder, {}).groups_of(name))
        # Hydra takes its overrides only in one unbroken row.
        groups = sorted(script.split(args), key=lambda group: not group.flag)
        args = [word for group in groups for word in group.words]
        arguments = Arguments(program, args)
        given = arguments.given_overrides()
        typed_folder = arguments.last_value("--config-path")
        composer = Composer(script.path.parent / typed_folder if typed_folder else folder, given)
        contents = composer.compose(arguments.last_value("--config-name") or name)
        if not contents.files:
            return Call(config, False, contents, args)
        for key, value in given.items():
            if key.lstrip("+") not in composer.chosen and key[0] != "~":
                nested: Any = value.strip("'\"")
                for part in reversed(key.lstrip("+").split(".")):
                    nested = {part: nested}
                contents.values = merged_values(contents.values, nested)
        keys = {"work_dir_key": ""} if arguments.has("--multirun") else _keys(contents, script)
        return Call(config or contents.files[0], False, contents, args, keys)


READER = Hydra()
