"""From a name, a folder or a script's path to a codebase."""

from __future__ import annotations

import functools
import itertools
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

    def __init__(self, site: Path, folder: str) -> None:
        self.site = site
        self.folder = f"{site}/{folder}"
        name, _, version = folder.rpartition(".")[0].partition("-")
        self.name, self.version = canonical(name), version.partition("-py")[0]

    def read(self, name: str) -> str:
        try:
            with open(f"{self.folder}/{name}", encoding="utf-8") as file:
                return file.read()
        except OSError:
            return ""

    @functools.cached_property
    def checkout(self) -> Path | None:
        text = self.read("direct_url.json")
        origin = json.loads(text) if text else {}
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


def _distributions(folder: Path) -> list[Distribution]:
    names = sorted(name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info")))
    return [Distribution(folder, name) for name in names]


def _is_checkout(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in ("setup.py", "pyproject.toml", ".git"))


def _roots(package: Path) -> list[Path]:
    """Where an importable folder's tools may be. A live checkout comes before the copies in .mim."""
    roots = [package / ".mim", package]
    above = package.parent.parent if package.parent.name == "src" else package.parent
    return [above, *roots] if _is_checkout(above) and package.name not in NOT_THE_PACKAGE else roots


def _is_trainable(root: Path | str, named: bool) -> bool:
    """A plain train.py counts only in a distribution's own checkout."""
    return any(os.access(f"{root}/{name}", os.F_OK) for name in [TRAIN, PROJECT_FILE, *["train.py"] * named])


def _editable(dist: Distribution) -> Iterator[Codebase]:
    checkout = dist.checkout
    if checkout and _is_trainable(checkout, named=True):
        for module in dist.modules or [dist.name]:
            package = checkout / ("src" if (checkout / "src" / module).is_dir() else "") / module
            yield Codebase(module, checkout, package, None, dist.name, dist.version)


def _importable(folder: Path, here: list[Distribution]) -> Iterator[Codebase]:
    may_be_checkout = folder.name == "src" or _is_checkout(folder)
    for name in filter(str.isidentifier, os.listdir(folder)):
        base = f"{folder}/{name}"  # most names end here, and a Path for each would cost more than the look
        if not (may_be_checkout or os.access(f"{base}/.mim", os.F_OK) or _is_trainable(base, named=False)):
            continue
        package = folder / name
        for root in _roots(package):
            is_its_own = root in (package, package / ".mim") or (package / "__init__.py").is_file()
            if is_its_own and _is_trainable(root, named=False):
                likely_first = sorted(here, key=lambda dist: canonical(name) not in dist.name)
                owner = next((dist for dist in likely_first if name in dist.modules), None)
                yield Codebase(name, root, package, None, *((owner.name, owner.version) if owner else ()))
                break


def installed_codebases() -> Iterator[Codebase]:
    """In import order. Of several with one name, only the one that Python would import."""
    seen = {"mimtrain"}
    for folder in _search_path():
        here = _distributions(folder)
        for codebase in itertools.chain(*map(_editable, here), _importable(folder, here)):
            if codebase.name not in seen:
                seen.add(codebase.name)
                yield codebase
    if "demo" not in seen:
        yield Codebase("demo", DEMO)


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

    codebases = []
    wanted = canonical(name)
    for codebase in installed_codebases():
        if name and wanted in (canonical(codebase.name), codebase.distribution):
            return codebase
        codebases.append(codebase)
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
        _refuse_if_installed(name)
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
        _refuse_if_installed(known.module)
    names_known = [codebase.name for codebase in codebases] + list(known_codebases())
    raise NotInstalled(f"{name} is not installed.", "" if known else did_you_mean(name, names_known))


def _refuse_if_installed(name: str) -> None:
    for dist in itertools.chain(*map(_distributions, _search_path())):
        if canonical(name) in (dist.name, *map(canonical, dist.modules)):
            packages = [dist.site / module for module in dist.modules]
            roots = [dist.checkout] if dist.checkout else [root for p in packages for root in _roots(p)]
            places = "".join(f"\n  {root / TRAIN}" for root in roots)
            raise Refusal(
                f"{dist.name} {dist.version} is installed, but has no training script. Searched:{places}",
                "Clone its repository, and give that folder in place of the name.",
            )
