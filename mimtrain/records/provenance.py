"""What a run was made with. Never the caller's environment."""

from __future__ import annotations

import functools
import json
import platform
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterable, Mapping

from .. import __version__
from ..codebase.lookup import Codebase, all_distributions
from ..codebase.requirements import module_version
from ..host import ask
from .run import Run

_FRESH_SECONDS = 5  # a sweep asks once for each trial


def versions(codebase: Codebase) -> dict[str, str]:
    found = {"mimtrain": __version__, "python": platform.python_version()}
    for name, version in [("torch", module_version("torch")), (codebase.distribution, codebase.version)]:
        if version:
            found[name] = version
    return found


def checkouts(folders: Iterable[Path]) -> dict[str, str]:
    """Of the repositories that hold these folders, in their order."""
    tops = (next((top for top in [each, *each.parents] if (top / ".git").exists()), None) for each in folders)
    states = {str(top): _state(top, time.monotonic() // _FRESH_SECONDS) for top in tops if top}
    return {top: state for top, state in states.items() if state}


@functools.lru_cache(maxsize=16)
def _state(top: Path, _period: float) -> str:
    command = ["git", "--no-optional-locks", "-C", str(top), "status", "--porcelain=v2", "--branch", "-uno"]
    lines = ask([*command, "--no-ahead-behind"], 10).stdout.splitlines()
    if not lines or "(initial)" in lines[0]:
        return ""
    return lines[0].split()[-1] + ("" if lines[-1].startswith("#") else "-dirty")


def installed_packages() -> dict[str, str]:
    return _packages(time.monotonic() // _FRESH_SECONDS)


@functools.lru_cache(maxsize=1)
def _packages(_period: float) -> dict[str, str]:
    return {dist.name: dist.version for dist in reversed(all_distributions())}


def save_table(path: Path, table: Mapping[str, str]) -> None:
    with suppress(OSError):
        path.write_text(json.dumps(table, sort_keys=True))


def read_table(path: Path) -> dict[str, str]:
    """Empty for a record that is older than such files."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return {}


def packages_file(run: Run, attempt: int) -> Path:
    return Path(run.attempt_folder(attempt).path, "packages.json")


def settings_file(run: Run) -> Path:
    return run.folder / "settings.json"


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Such as `torch 2.1 -> 2.2`."""
    names = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
    return [f"{name} {old.get(name, '(none)')} -> {new.get(name, '(none)')}" for name in names]
