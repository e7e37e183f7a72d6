"""Browsing a codebase's configs, with what its model index publishes about them."""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

from ..folders import cache_folder
from .bounds import TooLarge
from .config_file import load_data
from .program import Program
from .search import list_configs

INDEX = "model-index.yml"


class Result(NamedTuple):
    """What the model index says that a config reached."""

    dataset: str | None
    metrics: Mapping[str, float]


class Entry(NamedTuple):
    name: str  # its path from the codebase's root
    path: str
    dataset: str | None
    metrics: Mapping[str, float]


UNPUBLISHED = Result(None, {})


def search_configs(program: Program, words: Sequence[str]) -> list[Entry]:
    """The configs whose path or dataset has all the words. Fragments are left out unless asked for."""
    root = program.codebase.root
    published = _published(root)
    found = []
    for name in list_configs(program.codebase, program.dialect):
        if "_base_/" in name and "_base_" not in words:
            continue
        result = published.get(name, UNPUBLISHED)
        text = f"{name} {result.dataset or ''}".lower()
        if all(word.lower() in text for word in words):
            found.append(Entry(name, f"{root}/{name}", result.dataset, result.metrics))
    return found


def _published(root: Path) -> dict[str, Result]:
    """Cached, since a large index takes most of a second to parse."""
    digest = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    cache = cache_folder() / f"index-{digest}.json"
    with suppress(OSError, ValueError, TypeError):
        cached_mtimes, cached = json.loads(cache.read_bytes())
        if all(os.stat(path).st_mtime_ns == mtime for path, mtime in cached_mtimes.items()):
            return {name: Result(**fields) for name, fields in cached.items()}
    mtimes: dict[str, int] = {}
    published = _read_index(root / INDEX, root, mtimes)
    if mtimes:
        plain = {name: result._asdict() for name, result in published.items()}
        with suppress(OSError):
            cache.parent.mkdir(parents=True, exist_ok=True)
            cache.write_text(json.dumps([mtimes, plain]))
    return published


def _read_index(path: Path, root: Path, mtimes: dict[str, int]) -> dict[str, Result]:
    """Results by config. Every file that is read is noted in `mtimes`."""
    if str(path) in mtimes or not path.is_file():
        return {}
    mtimes[str(path)] = path.stat().st_mtime_ns
    published = {}
    with suppress(ValueError, AttributeError, TypeError, TooLarge):  # a broken index only loses its figures
        index = load_data(path)
        for name in index.get("Import") or []:
            published.update(_read_index(root / name, root, mtimes))
        for model in index.get("Models") or []:
            published[str(model.get("Config"))] = _first_result(model.get("Results"))
    return published


def _first_result(results: Any) -> Result:
    if not results:
        return UNPUBLISHED
    first = results[0] if isinstance(results, list) else results
    metrics = first.get("Metrics") or {}
    numbers = {str(name): value for name, value in metrics.items() if isinstance(value, (int, float))}
    dataset = first.get("Dataset")
    if dataset:
        dataset = str(dataset)
    return Result(dataset, numbers)
