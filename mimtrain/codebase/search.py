"""Finding a config or a tool by file name, stem or trailing path."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Sequence

from ..errors import Refusal, did_you_mean
from ..notes import note
from .dialect import Dialect
from .lookup import Codebase

DATA_SUFFIXES = (".yaml", ".yml", ".json", ".toml")
CONFIG_SUFFIXES = (".py", *DATA_SUFFIXES)
NOT_CONFIGS = {"__init__.py", "metafile.yml", "metafile.yaml", "model-index.yml", "dataset-index.yml"}
NOT_CONFIGS |= {"mimtrain.toml", "pyproject.toml"}
MOST_LISTED = 30
MOST_SUGGESTED = 3
MOST_COMPARED = 2000


def _file_name(name: str) -> str:
    return name.rpartition("/")[2]


def files_under(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Paths from the folder, with forward slashes. Links are followed, and hidden folders left out."""
    found = []
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        status = os.stat(parent)
        identity = (status.st_dev, status.st_ino)
        if identity in seen:
            folders.clear()
            continue
        seen.add(identity)
        folders[:] = sorted(name for name in folders if name != "__pycache__" and not name.startswith("."))
        prefix = parent[len(str(folder)) + 1 :].replace(os.sep, "/")
        if prefix:
            prefix += "/"
        found += [prefix + name for name in sorted(files) if name.endswith(suffixes)]
    return found


def list_configs(codebase: Codebase, dialect: Dialect) -> list[str]:
    """Paths from the codebase's root."""
    # A .py file at the root is code.
    found = [name for name in sorted(os.listdir(codebase.root)) if name.endswith(DATA_SUFFIXES)]
    for folder in dialect.config_dirs:
        prefix = "" if folder == "." else folder.rstrip("/") + "/"
        found += [prefix + name for name in files_under(codebase.root / folder, CONFIG_SUFFIXES)]
    return [name for name in dict.fromkeys(found) if _file_name(name) not in NOT_CONFIGS]


def matching(wanted: str, names: Sequence[str]) -> list[str]:
    """The best matches for a file name, stem or trailing path."""
    if wanted in names:
        return [wanted]
    endings = tuple(f"/{wanted}{suffix}" for suffix in ("", *CONFIG_SUFFIXES))
    found = [name for name in names if f"/{name}".endswith(endings)]
    whole = [name for name in found if name.rpartition(".")[0] == wanted]
    if whole:
        return whole
    # A fragment cannot be trained, so only its own folder's name asks for one.
    return [name for name in found if "_base_/" not in name or "_base_/" in wanted]


def shortest_name(name: str, among: Sequence[str]) -> str:
    """The shortest trailing path that matches only this one."""
    parts = name.split("/")
    endings = ("/".join(parts[-count:]) for count in range(1, len(parts) + 1))
    return next(ending for ending in endings if matching(ending, among) == [name])


def pick(wanted: str, names: Sequence[str], kind: str, next_step: str) -> str:
    """The one name that matches, or a refusal that lists the near ones."""
    found = matching(wanted, names)
    if not found:
        raise Refusal(f"There is no {kind} called {wanted}.", _near_names(wanted, names, next_step))
    if len(found) > 1:
        listed = "".join(f"\n  {shortest_name(name, found)}" for name in found[:MOST_LISTED])
        raise Refusal(f"{len(found)} {kind}s are called {wanted}:{listed}", "Give one of these names.")
    return found[0]


def _near_names(wanted: str, names: Sequence[str], next_step: str) -> str:
    in_other_folders = matching(_file_name(wanted), names)[:MOST_SUGGESTED]
    if in_other_folders:
        return f"Did you mean {' or '.join(in_other_folders)}? {next_step}"
    return did_you_mean(_file_name(wanted), [_file_name(name) for name in names], next_step)


def _files_near(path: Path, cwd: Path) -> list[str]:
    """What a mistyped path may have meant, as paths from `cwd`."""
    folder = path.parent
    nearby = []
    if folder != cwd and folder.name:  # these two may be too large to walk
        nearby = [folder / name for name in files_under(folder, CONFIG_SUFFIXES)[:MOST_COMPARED]]
    if not nearby:
        nearby = [*cwd.glob("*.*"), *cwd.glob(f"*/{path.name}")]
    return [os.path.relpath(found, cwd) for found in nearby]


def find_config(wanted: str, codebase: Codebase, dialect: Dialect, cwd: Path) -> Path:
    """A file at that path, or else one of the codebase's own configs."""
    path = Path(os.path.abspath(cwd / os.path.expanduser(wanted)))
    if os.path.isfile(path):
        return path
    if os.path.isabs(wanted) or wanted.startswith(("./", "../", "~")):
        nearby = _files_near(path, cwd)
        hint = f"To use one of {codebase.name}'s own, give its name without a folder."
        raise Refusal(f"There is no file {wanted}.", did_you_mean(os.path.relpath(path, cwd), nearby, hint))
    names = list_configs(codebase, dialect)
    next_step = f"`mimtrain configs {codebase.name}` lists them." if codebase.package else "Check the path."
    if not matching(wanted, names):
        next_step = did_you_mean(wanted, [name for name in os.listdir(cwd) if "." in name], next_step)
    path = codebase.root / pick(wanted, names, "config", next_step)
    note(f"config {path}")
    return path
