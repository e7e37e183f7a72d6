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
from .known import Known, canonical, known_codebases
from .requirements import module_folder

DEMO = Path(__file__).parent.parent / "demo"
TRAIN = "tools/train.py"
MODULE = "module:"  # before a name that `python -m` takes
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
    module: str = ""  # when the user named one


class Distribution:
    """Named by its metadata folder: parsing every distribution's metadata would double a dry run's time."""

    def __init__(self, site: Path, folder: str) -> None:
        self.site = site
        self.folder = f"{site}/{folder}"
        name, _, version = folder.rpartition(".")[0].partition("-")
        self.name = canonical(name)
        self.version = version.partition("-py")[0]

    def read(self, name: str) -> str:
        try:
            with open(f"{self.folder}/{name}", encoding="utf-8") as file:
                return file.read()
        except OSError:
            return ""

    @functools.cached_property
    def checkout(self) -> Path | None:
        """The folder of an editable install."""
        text = self.read("direct_url.json")
        if not text:
            return None
        origin = json.loads(text)
        if not origin.get("dir_info", {}).get("editable"):
            return None
        from urllib.parse import unquote, urlparse

        return Path(unquote(urlparse(origin["url"]).path, errors="surrogateescape"))

    @functools.cached_property
    def modules(self) -> list[str]:
        """The importable names that it provides."""
        names = self._top_level_names() - NOT_THE_PACKAGE - {"__pycache__"}
        return sorted(name for name in names if name.isidentifier())

    def _top_level_names(self) -> set[str]:
        listed = self.read("top_level.txt").split()
        if listed:
            return set(listed)
        if self.checkout:
            inits = [*self.checkout.glob("*/__init__.py"), *self.checkout.glob("src/*/__init__.py")]
            return {init.parent.name for init in inits}
        return {line.partition("/")[0] for line in self.read("RECORD").splitlines() if "/" in line}


def _search_path() -> list[Path]:
    # A program that calls the API may have the launch folder first; the `mimtrain` command does not.
    entries = sys.path
    if entries[0] in ("", os.getcwd()):
        entries = entries[1:]
    return [Path(os.path.abspath(entry)) for entry in dict.fromkeys(entries) if os.path.isdir(entry)]


def _distributions(folder: Path) -> list[Distribution]:
    names = sorted(name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info")))
    return [Distribution(folder, name) for name in names]


def _is_checkout(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in ("setup.py", "pyproject.toml", ".git"))


def _roots(package: Path) -> list[Path]:
    """Where an importable folder's tools may be. A live checkout comes before the copies in .mim."""
    roots = [package / ".mim", package]
    above = package.parent
    if above.name == "src":
        above = above.parent
    if _is_checkout(above) and package.name not in NOT_THE_PACKAGE:
        roots.insert(0, above)
    return roots


def _is_trainable(root: Path | str) -> bool:
    return os.access(f"{root}/{TRAIN}", os.F_OK) or os.access(f"{root}/{PROJECT_FILE}", os.F_OK)


def _is_trainable_checkout(root: Path) -> bool:
    """A plain train.py counts only in a distribution's own checkout, or in a folder that the user named."""
    return _is_trainable(root) or os.access(f"{root}/train.py", os.F_OK)


def _editable(dist: Distribution) -> Iterator[Codebase]:
    checkout = dist.checkout
    if not checkout or not _is_trainable_checkout(checkout):
        return
    for module in dist.modules or [dist.name]:
        package = checkout / "src" / module
        if not package.is_dir():
            package = checkout / module
        yield Codebase(module, checkout, package, distribution=dist.name, version=dist.version)


def _trainable_root(package: Path) -> Path | None:
    for root in _roots(package):
        is_its_own = root in (package, package / ".mim") or (package / "__init__.py").is_file()
        if is_its_own and _is_trainable(root):
            return root
    return None


def _owner(module: str, distributions: list[Distribution]) -> Distribution | None:
    # Namesakes first, since each look reads a file.
    for dist in sorted(distributions, key=lambda dist: canonical(module) not in dist.name):
        if module in dist.modules:
            return dist
    return None


def _importable(folder: Path, distributions: list[Distribution]) -> Iterator[Codebase]:
    may_be_checkout = folder.name == "src" or _is_checkout(folder)
    for name in filter(str.isidentifier, os.listdir(folder)):
        base = f"{folder}/{name}"  # most names end here, and a Path for each would cost more than the look
        if not (may_be_checkout or os.access(f"{base}/.mim", os.F_OK) or _is_trainable(base)):
            continue
        package = folder / name
        root = _trainable_root(package)
        if not root:
            continue
        owner = _owner(name, distributions)
        if owner:
            yield Codebase(name, root, package, distribution=owner.name, version=owner.version)
        else:
            yield Codebase(name, root, package)


def _codebases_in(folder: Path) -> Iterator[Codebase]:
    distributions = _distributions(folder)
    for dist in distributions:
        yield from _editable(dist)
    yield from _importable(folder, distributions)


def installed_codebases() -> Iterator[Codebase]:
    """In import order. Of several with one name, only the one that Python would import."""
    seen = {"mimtrain"}
    for folder in _search_path():
        for codebase in _codebases_in(folder):
            if codebase.name not in seen:
                seen.add(codebase.name)
                yield codebase
    if "demo" not in seen:
        yield Codebase("demo", DEMO)


def _from_path(path: Path, cwd: Path) -> Codebase:
    if path.is_dir():
        return Codebase(path.name, path)
    root = path.parent
    if root.name == "tools":
        root = root.parent
    is_in_project = (cwd / PROJECT_FILE).is_file() or root.name == "src" or (root / "__init__.py").is_file()
    if cwd in path.parents and is_in_project and not (root / PROJECT_FILE).is_file():
        root = cwd
    return Codebase(root.name, root, script=path)


def _from_module(name: str, cwd: Path) -> Codebase:
    top, *parts = name.split(".")
    installed = module_folder(top)
    folders = [cwd, cwd / "src", *([installed.parent, installed] if installed else [])]
    for folder in folders:
        stem = folder.joinpath(top, *parts)
        for script in (Path(f"{stem}.py"), stem / "__main__.py"):
            if script.is_file():
                return Codebase(top, cwd, script=script, module=name)
    raise Refusal(
        f"There is no module {name} in {cwd} or among the installed ones.", "Write it like: -m package.train"
    )


def _is_path(name: str) -> bool:
    return name in (".", "..") or "/" in name or os.sep in name or name.endswith(".py")


def _no_such_path(name: str, path: Path) -> Refusal:
    siblings: list[str] = []
    with suppress(OSError):
        siblings = os.listdir(path.parent)
    return Refusal(f"There is no {name}.", did_you_mean(path.name, siblings, "Check the path."))


def find_codebase(name: str, cwd: Path) -> Codebase:
    """By path, installed name, folder in `cwd`, known alias or the start of a name, in that order."""
    if name.startswith(MODULE):
        return _from_module(name[len(MODULE) :], cwd)
    path = Path(os.path.abspath(cwd / os.path.expanduser(name)))
    if _is_path(name):
        if not path.exists():
            raise _no_such_path(name, path)
        return _from_path(path, cwd)
    if not name:
        raise _not_installed(name, list(installed_codebases()))

    installed = []
    wanted = canonical(name)
    for codebase in installed_codebases():
        if wanted in (canonical(codebase.name), codebase.distribution):
            return codebase
        installed.append(codebase)
    if _is_trainable_checkout(path):
        return _from_path(path, cwd)
    known = known_codebases().get(wanted)
    if known:
        return _by_alias(name, known, installed)
    package = module_folder(name)
    if package and package.name == name and (package / "train.py").is_file():
        return Codebase(name, package, package)
    _refuse_if_installed(name)
    return _by_prefix(name, installed)


def _by_alias(name: str, known: Known, installed: list[Codebase]) -> Codebase:
    for codebase in installed:
        if codebase.name != known.module:
            continue
        # Asking for a fork by name must not train upstream's code.
        if canonical(name).startswith("onedl"):
            raise Refusal(
                f"{known.module} is installed from {codebase.distribution}, not {name}.",
                f"Train it as `{known.module}`, or uninstall it first: the two share a folder.",
            )
        return codebase
    _refuse_if_installed(known.module)
    raise _not_installed(canonical(name), installed)


def _by_prefix(name: str, installed: list[Codebase]) -> Codebase:
    prefix = canonical(name)
    matches = [
        codebase
        for codebase in installed
        if canonical(codebase.name).startswith(prefix) or codebase.distribution.startswith(prefix)
    ]
    if not matches:
        raise _not_installed(name, installed)
    if len({codebase.root for codebase in matches}) > 1:
        names = ", ".join(sorted(codebase.name for codebase in matches))
        raise Refusal(f"`{name}` could be any of {names}.", "Type more of the name.")
    return matches[0]


def _not_installed(name: str, installed: list[Codebase]) -> Refusal:
    """Only a NotInstalled leads to an offer to install."""
    elsewhere = _in_active_environment(name)
    if elsewhere:
        return elsewhere
    if name in known_codebases():
        return NotInstalled(f"{name} is not installed.", "")
    slip = did_you_mean(name, [codebase.name for codebase in installed], cutoff=0.8)
    if slip:
        return Refusal(f"{name} is not installed.", f"{slip} If not: mimtrain install {name}")
    return NotInstalled(f"{name} is not installed.", did_you_mean(name, known_codebases()))


def _in_active_environment(name: str) -> Refusal | None:
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    if not active or os.path.realpath(active) == os.path.realpath(sys.prefix):
        return None
    known = known_codebases().get(canonical(name))
    wanted = {canonical(name), known.module if known else canonical(name)}
    for site in Path(active).glob("lib/python*/site-packages"):
        if any(wanted & {canonical(found.name), found.distribution} for found in _codebases_in(site)):
            return Refusal(
                f"{name} is in the active environment, {active}, but this mimtrain runs in {sys.prefix}.",
                "Install mimtrain in the active one, and run it as `python -m mimtrain`.",
            )
    return None


def _refuse_if_installed(name: str) -> None:
    wanted = canonical(name)
    for folder in _search_path():
        for dist in _distributions(folder):
            if wanted == dist.name or wanted in map(canonical, dist.modules):
                raise _no_training_script(dist)


def _no_training_script(dist: Distribution) -> Refusal:
    if dist.checkout:
        roots = [dist.checkout]
    else:
        roots = [root for module in dist.modules for root in _roots(dist.site / module)]
    places = "".join(f"\n  {root / TRAIN}" for root in roots)
    return Refusal(
        f"{dist.name} {dist.version} is installed, but has no training script. Searched:{places}",
        "Clone its repository, and give that folder in place of the name.",
    )


def all_distributions() -> list[Distribution]:
    return [dist for folder in _search_path() for dist in _distributions(folder)]
