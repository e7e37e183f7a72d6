"""A codebase's script together with its dialect."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Collection

from ..errors import Refusal
from ..model.verbs import Verb
from ..notes import note
from ..tomlfile import PROJECT_FILE, may_obey
from . import infer
from .dialect import Dialect, names_own_script, recognised_keys, stated_keys
from .effects import check_effects
from .lookup import Codebase
from .script import Script
from .search import files_under, pick


@dataclass(frozen=True)
class Program:
    codebase: Codebase
    script: Script
    dialect: Dialect
    stated: Collection[str] = ()  # the keys that stand in a user's or the codebase's own file
    dialect_file: str = "a --dialect file"  # where the user can state more

    def is_config_flag(self, key: str) -> bool:
        """Whether `--key` or `-key` is the flag that takes the script's config."""
        flag = self.script.flag(f"--{key}", f"-{key}")
        return flag is not None and self.dialect.config.rstrip("=") in flag.names

    @property
    def entry(self) -> list[str]:
        """The words after `python` that start it."""
        if self.dialect.module:
            return ["-m", self.dialect.module]
        return [str(self.script.path)]


def list_tools(codebase: Codebase) -> list[str]:
    """Paths from its tools folder. Without one, the scripts at its root."""
    folder = tools_folder(codebase)
    found = sorted(os.listdir(folder)) if folder == codebase.root else files_under(folder, (".py",))
    return [name for name in found if name.endswith(".py") and not name.endswith("__init__.py")]


def tools_folder(codebase: Codebase) -> Path:
    tools = codebase.root / "tools"
    if tools.is_dir():
        return tools
    return codebase.root


def _tool_path(codebase: Codebase, tool: str) -> Path:
    next_step = f"`mimtrain run {codebase.name}` lists them."
    name = pick(tool.replace(":", "/"), list_tools(codebase), "tool", next_step)
    path = tools_folder(codebase) / name
    note(f"tool {path}")
    return path


def _script_places(codebase: Codebase, kind: str, stated: str) -> list[Path]:
    if stated:
        return [codebase.root / stated]
    return [codebase.root / "tools" / f"{kind}.py", codebase.root / f"{kind}.py"]


def _module_places(codebase: Codebase, module: str) -> list[Path]:
    stem = module.replace(".", "/")
    source = codebase.package.parent if codebase.package else codebase.root / "src"
    places = []
    for folder in (codebase.root, source):
        places += [folder / f"{stem}.py", folder / f"{stem}/__main__.py"]
    return places


def _entry_path(codebase: Codebase, verb: Verb, stated: Dialect) -> Path:
    if codebase.script:
        return codebase.script
    if verb.trains:
        kind, key = "train", "script"
        places = _script_places(codebase, kind, stated.script)
        if stated.module:
            places = _module_places(codebase, stated.module)
    else:
        kind, key = "test", "test_script"
        places = _script_places(codebase, kind, stated.test_script)
    for place in places:
        if place.is_file():
            return place
    searched = "".join(f"\n  {place}" for place in places)
    raise Refusal(
        f"{codebase.name} has no {kind} script. Searched:{searched}",
        f'Give the script\'s path in place of the package, or put {key} = "PATH" in its mimtrain.toml.',
    )


def _read_script(path: Path, codebase: Codebase) -> Script:
    script = Script(path)
    if not script.flags:
        import_folders = [path.parent, codebase.root]
        if codebase.package:
            import_folders.append(codebase.package.parent)
        script.adopt_parser(import_folders)
    return script


def _for_other_scripts(dialect: Dialect) -> Dialect:
    """What a dialect says of arguments and ranks is about its training script only."""
    return Dialect(
        name=dialect.name,
        config_dirs=dialect.config_dirs,
        checkpoint=dialect.checkpoint,
        checkpoint_loader=dialect.checkpoint_loader,
        preload=dialect.preload,
        import_once=dialect.import_once,
    )


def load_program(codebase: Codebase, verb: Verb, choice: str | None, cwd: Path, tool: str = "") -> Program:
    """The script that the verb starts. `choice` is the value of --dialect."""
    folders = [codebase.root]
    if codebase.package:
        folders.append(codebase.package)
    files = _dialect_files(folders, cwd)
    keys, sources = stated_keys(choice, cwd, files)
    path = _tool_path(codebase, tool) if verb.names_tool else _entry_path(codebase, verb, Dialect(**keys))
    script = _read_script(path, codebase)
    if "name" not in keys:
        keys = {**recognised_keys(script.text, folders), **keys}
    dialect = Dialect(**keys)
    if not verb.trains:
        dialect = _for_other_scripts(dialect)
    elif codebase.script:
        dialect = replace(dialect, module="")
    dialect = infer.complete(dialect, script, sources)
    if verb.trains:
        check_effects(dialect, script, sources)
    return Program(codebase, script, dialect, set(sources), _file_to_advise(codebase, choice, cwd, files))


def _dialect_files(folders: list[Path], cwd: Path) -> list[Path]:
    """The codebase's own, then the launch folder's, unless that one is about another codebase."""
    files = [folder / PROJECT_FILE for folder in folders if (folder / PROJECT_FILE).is_file()][:1]
    files = [path for path in files if may_obey(path, cwd)]
    if cwd not in folders and not names_own_script(cwd / PROJECT_FILE):
        files.append(cwd / PROJECT_FILE)
    return files


def _file_to_advise(codebase: Codebase, choice: str | None, cwd: Path, files: list[Path]) -> str:
    if choice:
        return choice if (cwd / choice).is_file() else f'a --dialect file with extends = "{choice}"'
    if not codebase.package and codebase.name != "demo" and "site-packages" not in codebase.root.parts:
        return str(codebase.root / PROJECT_FILE)
    if cwd == codebase.root or cwd / PROJECT_FILE in files:
        return str(cwd / PROJECT_FILE)
    return "a --dialect file"
