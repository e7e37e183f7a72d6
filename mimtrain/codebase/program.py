"""A codebase's script together with its dialect."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import Refusal
from ..notes import note
from . import infer
from .dialect import Dialect, recognised_keys, stated_keys
from .lookup import Codebase
from .script import Script
from .search import files_under, pick


@dataclass(frozen=True)
class Program:
    codebase: Codebase
    script: Script
    dialect: Dialect

    def is_config_flag(self, key: str) -> bool:
        flag = self.script.flag(f"--{key}", f"-{key}")
        return bool(flag and self.dialect.config.rstrip("=") in flag.names)

    @property
    def entry(self) -> list[str]:
        return ["-m", self.dialect.module] if self.dialect.module else [str(self.script.path)]


def list_tools(codebase: Codebase) -> list[str]:
    folder = tools_folder(codebase)
    found = files_under(folder, (".py",)) if folder != codebase.root else sorted(os.listdir(folder))
    return [name for name in found if name.endswith(".py") and not name.endswith("__init__.py")]


def tools_folder(codebase: Codebase) -> Path:
    return codebase.root / "tools" if (codebase.root / "tools").is_dir() else codebase.root


def _entry_path(codebase: Codebase, verb: str, stated: Dialect) -> Path:
    if codebase.script:
        return codebase.script
    key = "script" if verb == "train" else "test_script"
    names = [getattr(stated, key)] if getattr(stated, key) else [f"tools/{verb}.py", f"{verb}.py"]
    roots = [codebase.root]
    if verb == "train" and stated.module:
        stem = stated.module.replace(".", "/")
        names = [f"{stem}.py", f"{stem}/__main__.py"]
        roots.append(codebase.package.parent if codebase.package else codebase.root / "src")
    places = [root / name for root in roots for name in names]
    for place in places:
        if place.is_file():
            return place
    raise Refusal(
        f"{codebase.name} has no {verb} script. Searched:" + "".join(f"\n  {place}" for place in places),
        f'Give the script\'s path in place of the package, or put {key} = "PATH" in its mimtrain.toml.',
    )


def load_program(codebase: Codebase, verb: str, choice: str | None, cwd: Path, tool: str = "") -> Program:
    folders = [codebase.root, *filter(None, [codebase.package])]
    keys = stated_keys(choice, cwd, folders)
    if verb == "run":
        names = list_tools(codebase)
        name = pick(tool.replace(":", "/"), names, "tool", f"`mimtrain run {codebase.name}` lists them.")
        path = tools_folder(codebase) / name
        note(f"tool {path}")
    else:
        path = _entry_path(codebase, "test" if verb == "test" else "train", Dialect(**keys))
    script = Script(path)
    if not script.flags:
        script.adopt_parser(
            [path.parent, codebase.root, *([codebase.package.parent] if codebase.package else [])]
        )
    if "name" not in keys:
        keys = {**recognised_keys(script.text, folders), **keys}
    dialect = Dialect(**keys)
    if verb in ("test", "run"):
        # What a dialect says of arguments and ranks is about its training script.
        shared = ("name", "config_dirs", "checkpoint", "checkpoint_loader", "preload", "import_once")
        dialect = Dialect(**{key: getattr(dialect, key) for key in shared})
    elif codebase.script:
        dialect = replace(dialect, module="")
    return Program(codebase, script, infer.complete(dialect, script))
