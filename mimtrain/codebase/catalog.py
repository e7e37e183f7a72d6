"""Browsing a codebase's configs, with what its model index publishes about them."""

from __future__ import annotations

import ast
import hashlib
import importlib.util
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Sequence

import platformdirs

from ..errors import Refusal
from .config_file import load_data, read_config
from .program import Program
from .search import list_configs
from .syntax import parse_python

INDEX = "model-index.yml"
# In YAML, JSON or TOML, found as text so that the copy keeps its comments and tags.
BASES = re.compile(rb"""(?m)^[^#\n]*\b(_base_|_BASE_|BASE)['"]?\s*[:=](\s*\[[^\]]*\]|.*(\n\s*- .*)*)""")
BASE_NAME = re.compile(rb"""(['"]?)([^\s'"\[\],]+\.(?:ya?ml|json|toml|py))\1""")


def _read_index(path: Path, root: Path, read: dict[str, int]) -> dict[str, dict[str, Any]]:
    if str(path) in read or not path.is_file():
        return {}
    read[str(path)] = path.stat().st_mtime_ns
    published = {}
    with suppress(ValueError, AttributeError, TypeError):  # a broken index only loses its figures
        index = load_data(path)
        for name in index.get("Import") or []:
            published.update(_read_index(root / name, root, read))
        for model in index.get("Models") or []:
            results = model.get("Results") or [{}]
            result = results[0] if isinstance(results, list) else results
            metrics = result.get("Metrics") or {}
            numbers = {str(name): value for name, value in metrics.items() if isinstance(value, (int, float))}
            dataset = result.get("Dataset")
            published[str(model.get("Config"))] = {"dataset": dataset and str(dataset), "metrics": numbers}
    return published


def _published(root: Path) -> dict[str, dict[str, Any]]:
    """Cached, since a large index takes most of a second to parse."""
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    cache = Path(platformdirs.user_cache_dir("mimtrain"), f"index-{name}.json")
    with suppress(OSError, ValueError):
        read, published = json.loads(cache.read_bytes())
        if all(os.stat(path).st_mtime_ns == changed for path, changed in read.items()):
            return dict(published)
    read = {}
    published = _read_index(root / INDEX, root, read)
    if read:
        with suppress(OSError):
            cache.parent.mkdir(parents=True, exist_ok=True)
            cache.write_text(json.dumps([read, published]))
    return dict(published)


def search_configs(program: Program, words: Sequence[str]) -> list[dict[str, Any]]:
    root = program.codebase.root
    published = _published(root)
    found = []
    for name in list_configs(program.codebase, program.dialect):
        entry = {
            "name": name,
            "path": f"{root}/{name}",
            "dataset": None,
            "metrics": {},
            **published.get(name, {}),
        }
        text = f"{name} {entry['dataset'] or ''}".lower()
        if all(word.lower() in text for word in words) and ("_base_/" not in name or "_base_" in words):
            found.append(entry)
    return found


def _rebased(source: Path) -> bytes:
    """The config's text, with the paths in `_base_` made absolute."""
    data = source.read_bytes()
    if source.suffix != ".py":

        def absolute(found: re.Match[bytes]) -> bytes:
            path = os.path.abspath(source.parent / os.fsdecode(found[2]))
            return os.fsencode(json.dumps(path, ensure_ascii=False)) if os.path.isfile(path) else found[0]

        return BASES.sub(lambda entry: BASE_NAME.sub(absolute, entry[0]), data)
    try:
        tree = parse_python(data, source)
    except SyntaxError:  # a template: inherit from it instead
        return f"_base_ = [{str(source)!r}]\n".encode()
    if any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(tree)):
        raise Refusal(
            f"{source} imports its bases from its own folder.", "Copy it to a file beside the original."
        )
    lines = importlib.util.decode_source(data).encode().splitlines(keepends=True)
    for node in tree.body:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "_base_":
            texts = [text for text in ast.walk(node.value) if isinstance(text, ast.Constant)]
            for text in sorted(texts, key=lambda text: (text.lineno, text.col_offset), reverse=True):
                if isinstance(text.value, str) and "::" not in text.value:
                    first, last = text.lineno - 1, (text.end_lineno or text.lineno) - 1
                    path = repr(os.path.abspath(source.parent / text.value)).encode()
                    lines[first : last + 1] = [
                        lines[first][: text.col_offset] + path + lines[last][text.end_col_offset :]
                    ]
    return b"".join(lines)


def copy_config(source: Path, target: Path) -> Path:
    if target.is_dir():
        target = target / source.name
    if target.suffix != source.suffix:
        raise Refusal(f"{target} must end in {source.suffix}, like the original.", "Choose such a name.")
    if os.path.lexists(target):
        raise Refusal(f"{target} already exists.", "Choose another name.")
    problem = read_config(source).problem
    if problem:
        raise problem
    data = _rebased(source)
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("xb") as file:
        file.write(data)
    return target
