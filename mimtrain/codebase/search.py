"""Finding a config or a tool by file name, stem or trailing path."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Sequence

from ..errors import Refusal, did_you_mean
from ..notes import note
from .dialect import Dialect
from .lookup import Codebase

CONFIG_SUFFIXES = (".py", ".yaml", ".yml", ".json", ".toml")
NOT_CONFIGS = {"__init__.py", "metafile.yml", "metafile.yaml", "model-index.yml", "dataset-index.yml"}
NOT_CONFIGS |= {"mimtrain.toml", "pyproject.toml"}


def files_under(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    found = []
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        status = os.stat(parent)
        if (status.st_dev, status.st_ino) in seen:
            folders.clear()
            continue
        seen.add((status.st_dev, status.st_ino))
        folders[:] = sorted(name for name in folders if name != "__pycache__" and name[0] != ".")
        prefix = (parent[len(str(folder)) + 1 :].replace(os.sep, "/") + "/").lstrip("/")
        found += [prefix + name for name in sorted(files) if name.endswith(suffixes)]
    return found


def list_configs(codebase: Codebase, dialect: Dialect) -> list[str]:
    """Paths from the codebase's root."""
    found = [name for name in sorted(os.listdir(codebase.root)) if name.endswith(CONFIG_SUFFIXES[1:])]
    for folder in dialect.config_dirs:
        prefix = "" if folder == "." else folder.rstrip("/") + "/"
        found += [prefix + name for name in files_under(codebase.root / folder, CONFIG_SUFFIXES)]
    return [name for name in dict.fromkeys(found) if name.rpartition("/")[2] not in NOT_CONFIGS]


def matching(wanted: str, names: Sequence[str]) -> list[str]:
    if wanted in names:
        return [wanted]
    endings = tuple(f"/{wanted}{suffix}" for suffix in ("", *CONFIG_SUFFIXES))
    found = [name for name in names if f"/{name}".endswith(endings)]
    whole = [name for name in found if name.rpartition(".")[0] == wanted]
    # A fragment never ties with a config that can be trained.
    return whole or [name for name in found if "_base_/" not in name] or found


def shortest_name(name: str, among: Sequence[str]) -> str:
    parts = name.split("/")
    endings = ("/".join(parts[-count:]) for count in range(1, len(parts) + 1))
    return next(ending for ending in endings if matching(ending, among) == [name])


def pick(wanted: str, names: Sequence[str], kind: str, next_step: str) -> str:
    found = matching(wanted, names)
    if len(found) > 1:
        listed = "".join(f"\n  {shortest_name(name, found)}" for name in found[:30])
        raise Refusal(f"{len(found)} {kind}s are called {wanted}:{listed}", "Give one of these names.")
    if not found:
        base = wanted.rpartition("/")[2]
        same = matching(base, names)[:3]
        hint = f"Did you mean {' or '.join(same)}? {next_step}" if same else ""
        bases = [name.rpartition("/")[2] for name in names]
        raise Refusal(f"There is no {kind} called {wanted}.", hint or did_you_mean(base, bases, next_step))
    return found[0]


def find_config(wanted: str, codebase: Codebase, dialect: Dialect, cwd: Path) -> Path:
    path = Path(os.path.abspath(cwd / os.path.expanduser(wanted)))
    if os.path.isfile(path):
        return path
    if os.path.isabs(wanted) or wanted.startswith(("./", "../", "~")):
        nearby = files_under(path.parent, CONFIG_SUFFIXES) if path.parent != cwd and path.parent.name else []
        nearby = [os.path.relpath(path.parent / name, cwd) for name in nearby[:2000]] or [
            os.path.relpath(found, cwd) for found in [*cwd.glob("*.*"), *cwd.glob(f"*/{path.name}")]
        ]
        hint = f"To use one of {codebase.name}'s own, give its name without a folder."
        raise Refusal(f"There is no file {wanted}.", did_you_mean(os.path.relpath(path, cwd), nearby, hint))
    names = list_configs(codebase, dialect)
    next_step = f"`mimtrain configs {codebase.name}` lists them." if codebase.package else "Check the path."
    if not matching(wanted, names):
        next_step = did_you_mean(wanted, [name for name in os.listdir(cwd) if "." in name], next_step)
    path = codebase.root / pick(wanted, names, "config", next_step)
    note(f"config {path}")
    return path
