"""The codebase's own modules that a script imports, found without importing any."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

from .sources import read_source

DEEPEST = 3
MOST_MODULES = 80
FROM_IMPORT = re.compile(r"(?m)^[ \t]*from +(\.*)([\w.]*) +import +(\([^)]*\)|.*)")
PLAIN_IMPORT = re.compile(r"(?m)^[ \t]*import +([\w., ]+)")


class Module(NamedTuple):
    path: Path
    text: str
    importer: str  # the text of the module that first imports it


def package_root(script: Path) -> Path:
    """The folder above the outermost package that holds the script."""
    folder = script.parent
    while (folder / "__init__.py").is_file() and folder != folder.parent:
        folder = folder.parent
    return folder


def _stems(path: Path, text: str, folders: Sequence[Path]) -> Iterator[Path]:
    for dots, module, names in FROM_IMPORT.findall(text):
        for folder in list(path.parents)[len(dots) - 1 : len(dots)] if dots else folders:
            base = folder.joinpath(*module.split("."))
            yield base
            if base.is_dir():
                yield from (base / name for name in re.findall(r"\w+", names))
    for listed in PLAIN_IMPORT.findall(text):
        for module in re.findall(r"(?:^|,) *([\w.]+)", listed):
            yield from (folder.joinpath(*module.split(".")) for folder in folders)


def own_modules(script: Path, text: str, folders: Sequence[Path], package: Path | None) -> list[Module]:
    """The nearest first. In site-packages, only the script's own package is its own."""
    found = {script: Module(script, text, "")}
    level = [found[script]]
    for _ in range(DEEPEST):
        importers, level = level, []
        for importer in importers:
            for stem in _stems(importer.path, importer.text, folders):
                if "site-packages" in stem.parts and package not in [stem, *stem.parents]:
                    continue
                for path in (Path(f"{stem}.py"), stem / "__init__.py"):
                    if path not in found and len(found) <= MOST_MODULES:
                        with suppress(OSError):
                            found[path] = Module(
                                path, read_source(path).decode(errors="replace"), importer.text
                            )
                            level.append(found[path])
    return list(found.values())[1:]
