"""From a name, a folder or a script's path to a codebase."""

from __future__ import annotations

import functools
import json
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from ..errors import Refusal, did_you_mean
from ..tomlfile import PROJECT_FILE
from .known import canonical, known_codebases

DEMO = Path(__file__).parent.parent / "demo"
TRAIN = "tools/train.py"
NOT_THE_PACKAGE = {
    "tests",
    "test",
    "tools",
    "configs",
    "docs",
    "demo",
    "projects",
    "examples",
    "requirements",
}


class NotInstalled(Refusal):
    pass


@dataclass(frozen=True)
class Codebase:
    name: str
    root: Path  # holds tools/ and configs/
    package: Path | None = None  # the importable folder of an installed codebase
    script: Path | None = None  # when the user named one
    distribution: str = ""
    version: str = ""


class Distribution:
    """Named by its metadata folder: parsing every distribution's metadata would double a dry run's time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        name, _, version = folder.stem.partition("-")
        self.name, self.version = canonical(name), version.partition("-py")[0]

    def read(self, name: str) -> str:
        try:
            with open(f"{self.folder}/{name}", encoding="utf-8") as file:
                return file.read()
        except OSError:
            return ""

    @functools.cached_property
    def checkout(self) -> Path | None:
        origin = json.loads(self.read("direct_url.json") or "{}")
        if not origin.get("dir_info", {}).get("editable"):
            return None
        from urllib.parse import unquote, urlparse

        return Path(unquote(urlparse(origin["url"]).path, errors="surrogateescape"))

    @functools.cached_property
    def modules(self) -> list[str]:
        names = set(self.read("top_level.txt").split())
        if not names and self.checkout:
            inits = [*self.checkout.glob("*/__init__.py"), *self.checkout.glob("src/*/__init__.py")]
            names = {init.parent.name for init in inits}
        elif not names:
            names = {line.partition("/")[0] for line in self.read("RECORD").splitlines() if "/" in line}
        return sorted(name for name in names - NOT_THE_PACKAGE - {"__pycache__"} if name.isidentifier())


def _search_path() -> list[Path]:
    # `python -m mimtrain` puts the launch folder first; the `mimtrain` command does not.
    entries = sys.path[1:] if sys.path[0] in ("", os.getcwd()) else sys.path
    return [Path(os.path.abspath(entry)) for entry in dict.fromkeys(entries) if os.path.isdir(entry)]


def distributions() -> list[Distribution]:
    return [
        Distribution(folder / name)
        for folder in _search_path()
        for name in sorted(os.listdir(folder))
        if name.endswith((".dist-info", ".egg-info"))
    ]


def _roots(package: Path) -> list[Path]:
    """Where an importable folder's tools may be. A live checkout comes before the copies in .mim."""
    roots = [package / ".mim", package]
    above = package.parent.parent if package.parent.name == "src" else package.parent
    is_checkout = any(os.path.exists(above / name) for name in ("setup.py", "pyproject.toml", ".git"))
    return [above, *roots] if is_checkout and package.name not in NOT_THE_PACKAGE else roots


def _is_trainable(root: Path, named: bool) -> bool:
    """A plain train.py counts only in a distribution's own checkout."""
    return any(os.path.isfile(f"{root}/{name}") for name in [TRAIN, PROJECT_FILE, *(["train.py"] * named)])


def _candidates(found: list[Distribution]) -> Iterator[Codebase]:
    for folder in _search_path():
        here = [dist for dist in found if dist.folder.parent == folder]
        for dist in here:
            if dist.checkout and _is_trainable(dist.checkout, named=True):
                for module in dist.modules or [dist.name]:
                    package = (
                        dist.checkout / ("src" if (dist.checkout / "src" / module).is_dir() else "") / module
                    )
                    yield Codebase(module, dist.checkout, package, None, dist.name, dist.version)
        is_site = not any(os.path.exists(folder / name) for name in ("setup.py", "pyproject.toml", ".git"))
        for name in filter(str.isidentifier, os.listdir(folder)):
            base = f"{folder}/{name}"
            maybe = not is_site or folder.name == "src" or os.path.isdir(f"{base}/.mim")
            if not (maybe or _is_trainable(folder / name, named=False)):
                continue
            for root in _roots(folder / name):
                if _is_trainable(root, named=False) and (root.parent != folder or os.path.isdir(base)):
                    if (
                        root.name != ".mim"
                        and root != folder / name
                        and not os.path.isfile(f"{base}/__init__.py")
                    ):
                        continue
                    likely_first = sorted(here, key=lambda dist: canonical(name) not in dist.name)
                    owner = next((dist for dist in likely_first if name in dist.modules), None)
                    yield Codebase(
                        name, root, folder / name, None, *((owner.name, owner.version) if owner else ())
                    )
                    break


def installed_codebases(found: list[Distribution] | None = None) -> list[Codebase]:
    """In import order, so that the first of a name is the one that Python would import."""
    codebases: dict[str, Codebase] = {}
    for codebase in _candidates(distributions() if found is None else found):
        if codebase.name != "mimtrain" and not (codebase.package and (codebase.package / "demo") == DEMO):
            codebases.setdefault(codebase.name, codebase)
    return [*codebases.values(), *([] if "demo" in codebases else [Codebase("demo", DEMO)])]


def _from_path(path: Path, cwd: Path) -> Codebase:
    if path.is_dir():
        return Codebase(path.name, path)
    root = path.parent.parent if path.parent.name == "tools" else path.parent
    if cwd in path.parents and (cwd / PROJECT_FILE).is_file() and not (root / PROJECT_FILE).is_file():
        root = cwd
    return Codebase(root.name, root, script=path)


def find_codebase(name: str, cwd: Path) -> Codebase:
    path = Path(os.path.abspath(cwd / os.path.expanduser(name)))
    if name in (".", "..") or "/" in name or os.sep in name or name.endswith(".py"):
        if not path.exists():
            siblings: list[str] = []
            with suppress(OSError):
                siblings = os.listdir(path.parent)
            raise Refusal(f"There is no {name}.", did_you_mean(path.name, siblings, "Check the path."))
        return _from_path(path, cwd)

    found = distributions()
    codebases = installed_codebases(found)
    wanted = canonical(name)
    for codebase in codebases:
        if name and wanted in (canonical(codebase.name), codebase.distribution):
            return codebase
    if name and _is_trainable(path, named=True):
        return _from_path(path, cwd)
    known = known_codebases().get(wanted)
    if known:
        matches = [codebase for codebase in codebases if codebase.name == known.module]
        # Asking for a fork by name must not train upstream's code.
        if matches and wanted.startswith("onedl"):
            raise Refusal(
                f"{known.module} is installed from {matches[0].distribution}, not {name}.",
                f"Train it as `{known.module}`, or uninstall it first: the two share a folder.",
            )
    else:
        _refuse_if_installed(name, found)
        matches = [
            codebase
            for codebase in codebases
            if name
            and any(full.startswith(wanted) for full in (canonical(codebase.name), codebase.distribution))
        ]
    if len({codebase.root for codebase in matches}) > 1:
        names = ", ".join(sorted(codebase.name for codebase in matches))
        raise Refusal(f"`{name}` could be any of {names}.", "Type more of the name.")
    if matches:
        return matches[0]
    if known:
        _refuse_if_installed(known.module, found)
    names_known = [codebase.name for codebase in codebases] + list(known_codebases())
    raise NotInstalled(f"{name} is not installed.", "" if known else did_you_mean(name, names_known))


def _refuse_if_installed(name: str, found: list[Distribution]) -> None:
    for dist in found:
        if canonical(name) in (dist.name, *map(canonical, dist.modules)):
            packages = [dist.folder.parent / module for module in dist.modules]
            roots = [dist.checkout] if dist.checkout else [root for p in packages for root in _roots(p)]
            places = "".join(f"\n  {root / TRAIN}" for root in roots)
            raise Refusal(
                f"{dist.name} {dist.version} is installed, but has no training script. Searched:{places}",
                "Clone its repository, and give that folder in place of the name.",
            )
