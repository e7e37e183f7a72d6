"""A copy of a config that works from another folder, and on another machine."""

from __future__ import annotations

import ast
import importlib.util
import json
import os
import re
from pathlib import Path
from typing import Callable

from ..errors import Refusal
from .config_file import read_config
from .syntax import is_name, parse_python

# In YAML, JSON or TOML, found as text so that the copy keeps its comments and tags.
BASES = re.compile(rb"""(?m)^[^#\n]*\b(_base_|_BASE_|BASE)['"]?\s*[:=](\s*\[[^\]]*\]|.*(\n\s*- .*)*)""")
BASE_NAME = re.compile(rb"""(['"]?)(?P<name>[^\s'"\[\],]+\.(?:ya?ml|json|toml|py))\1""")


Rebase = Callable[[Path], str]


def copy_config(source: Path, target: Path, project: Path) -> Path:
    """Returns where the copy is. Bases from outside the project are copied into a folder beside it."""
    if target.is_dir():
        target = target / source.name
    if target.suffix != source.suffix:
        raise Refusal(f"{target} must end in {source.suffix}, like the original.", "Choose such a name.")
    if os.path.lexists(target):
        raise Refusal(f"{target} already exists.", "Choose another name.")
    problem = read_config(source).problem
    if problem:
        raise problem
    bases = _all_bases(source)
    is_own = all(project in base.parents and "site-packages" not in base.parts for base in bases)
    copies = {base: base for base in bases}
    if not is_own:
        top, folder = (
            os.path.commonpath([base.parent for base in bases]),
            target.with_name(f"{target.stem}_base_"),
        )
        if os.path.lexists(folder):
            raise Refusal(f"{folder} already exists.", "Choose another name.")
        copies = {base: folder / base.relative_to(top) for base in bases}
    data = _rebased(source, lambda base: os.path.relpath(copies.get(base, base), target.parent))
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("xb") as file:
        file.write(data)
    for base, copy in copies.items():
        if not is_own:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(base.read_bytes())
    return target


def _rebased(source: Path, rebase: Rebase) -> bytes:
    return _rebased_python(source, rebase) if source.suffix == ".py" else _rebased_data(source, rebase)


def _all_bases(source: Path) -> list[Path]:
    found = [source]

    def note_base(base: Path) -> str:
        if base.is_file() and base not in found[1:]:
            found.append(base)
        return ""

    for path in found:
        _rebased(path, note_base)
    return found[1:]


def _rebased_data(source: Path, rebase: Rebase) -> bytes:
    def moved(found: re.Match[bytes]) -> bytes:
        path = os.path.abspath(source.parent / os.fsdecode(found["name"]))
        if not os.path.isfile(path):
            return found.group()
        return os.fsencode(json.dumps(rebase(Path(path)), ensure_ascii=False))

    return BASES.sub(lambda entry: BASE_NAME.sub(moved, entry.group()), source.read_bytes())


def _rebased_python(source: Path, rebase: Rebase) -> bytes:
    data = source.read_bytes()
    try:
        tree = parse_python(data, source)
    except SyntaxError:  # a template: inherit from it instead
        for base in read_config(source).files[1:]:
            rebase(base)
        return f"_base_ = [{rebase(source)!r}]\n".encode()
    if any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(tree)):
        raise Refusal(
            f"{source} imports its bases from its own folder.", "Copy it to a file beside the original."
        )
    # A node's columns count UTF-8 bytes, whatever the file's encoding.
    lines = importlib.util.decode_source(data).encode().splitlines(keepends=True)
    # From the end, so that the positions still to be used stay true.
    for literal in reversed(_base_literals(tree)):
        if isinstance(literal.value, str) and "::" not in literal.value:
            path = os.path.abspath(source.parent / literal.value)
            _replace_node(lines, literal, repr(rebase(Path(path))).encode())
    return b"".join(lines)


def _base_literals(tree: ast.Module) -> list[ast.Constant]:
    """The literals in what is assigned to `_base_`, in the file's order."""
    literals = []
    for statement in tree.body:
        if isinstance(statement, ast.Assign) and is_name(statement.targets[0], "_base_"):
            literals += [node for node in ast.walk(statement.value) if isinstance(node, ast.Constant)]
    return sorted(literals, key=lambda node: (node.lineno, node.col_offset))


def _replace_node(lines: list[bytes], node: ast.expr, text: bytes) -> None:
    first = node.lineno - 1
    last = (node.end_lineno or node.lineno) - 1
    before = lines[first][: node.col_offset]
    after = lines[last][node.end_col_offset :]
    lines[first : last + 1] = [before + text + after]
