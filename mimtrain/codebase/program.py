"""A codebase's script together with its dialect."""

from __future__ import annotations

import copy
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Collection, Mapping

from ..model.options import Request
from ..model.verbs import Verb
from ..notes import note
from ..tomlfile import PROJECT_FILE, may_obey
from . import infer
from .dialect import Dialect, names_own_script, recognised, stated_keys
from .effects import check_effects
from .entry import entry_path
from .lookup import Codebase
from .modules import package_root
from .readers import reader_named
from .readers.base import Call
from .script import Script
from .search import files_under, pick


@dataclass(frozen=True)
class Program:
    codebase: Codebase
    script: Script
    dialect: Dialect
    stated: Collection[str] = ()  # the keys that stand in a user's or the codebase's own file
    dialect_file: str = "a --dialect file"  # where the user can state more
    origins: Mapping[str, str] = field(default_factory=dict)  # of the keys that are not read from the script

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


def _module_name(codebase: Codebase, script: Script) -> str:
    """For a script that `python -m` must start: one named so, or one with relative imports."""
    if codebase.module or not re.search(r"(?m)^from \.", script.text):
        return codebase.module
    return ".".join(script.path.relative_to(package_root(script.path)).with_suffix("").parts)


def _for_other_scripts(dialect: Dialect) -> Dialect:
    """What a dialect says of arguments and ranks is about its training script only."""
    kept = [
        "name",
        "config_dirs",
        "checkpoint",
        "checkpoint_key",
        "checkpoint_loader",
        "preload",
        "import_once",
    ]
    kept += ["printed_metrics", "metrics", "cpu_env"]
    if dialect.reader:  # a framework parses every script's arguments alike
        kept += ["reader", "config", "overrides", "ours_last", "partial_configs", "ranks_key", "nodes_key"]
    return Dialect(**{key: getattr(dialect, key) for key in kept})


def load_program(codebase: Codebase, verb: Verb, choice: str | None, cwd: Path, tool: str = "") -> Program:
    """The script that the verb starts. `choice` is the value of --dialect."""
    folders = [codebase.root]
    if codebase.package:
        folders.append(codebase.package)
    files = _dialect_files(folders, cwd)
    stated, sources = stated_keys(choice, cwd, files)
    path = _tool_path(codebase, tool) if verb.names_tool else entry_path(codebase, verb, Dialect(**stated))
    script = Script(path, [codebase.root, codebase.root / "src", cwd])
    layers = [stated]
    if "name" not in stated or stated.get("priority"):
        layers += recognised(script.text, folders, lambda: script.wider_text)
    keys, origins = _layered(layers)
    origins.update({key: str(file) for key, file in sources.items()})
    reader = reader_named(keys.get("reader", ""))
    script.flags += reader.flags(script)
    if not script.flags:
        script.adopt_parser()
    keys.update({key: value for key, value in reader.keys(script).items() if key not in sources})
    dialect = Dialect(**keys) if verb.trains else _for_other_scripts(Dialect(**keys))
    if codebase.script or not dialect.module:
        dialect = replace(dialect, module=_module_name(codebase, script))
    dialect = infer.complete(dialect, script, sources)
    if verb.trains:
        check_effects(dialect, script, sources)
    return Program(
        codebase, script, dialect, set(sources), _file_to_advise(codebase, choice, cwd, files), origins
    )


def _layered(layers: list[dict[str, Any]]) -> tuple[dict[str, Any], dict[str, str]]:
    """Their keys, the first layer winning, and the dialect that each came from."""
    keys: dict[str, Any] = {}
    origins = {}
    for layer in reversed(layers):
        keys.update(layer)
        origins.update(dict.fromkeys(layer, f"the {layer.get('name')} dialect"))
    return keys, origins


def read_call(request: Request, program: Program) -> tuple[Program, Call]:
    """The user's words, and the program as those words and its config make it."""
    call = reader_named(program.dialect.reader).read_call(request, program)
    keys = {key: value for key, value in call.keys.items() if key not in program.stated}
    if not request.verb.trains:
        keys = {key: value for key, value in keys.items() if not re.search("work_dir|resume", key)}
    script = program.script
    if not call.takes_flags:
        script = copy.copy(script)
        script.flags = []
    origins = {**program.origins, **dict.fromkeys(keys, "the config")}
    return replace(program, script=script, dialect=replace(program.dialect, **keys), origins=origins), call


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
