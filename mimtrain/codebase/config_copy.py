"""A copy of a config that still finds its bases from another folder."""

from __future__ import annotations

import ast
import importlib.util
import json
import os
import re
from pathlib import Path

from ..errors import Refusal
from .config_file import read_config
from .syntax import is_name, parse_python

# In YAML, JSON or TOML, found as text so that the copy keeps its comments and tags.
BASES = re.compile(rb"""(?m)^[^#\n]*\b(_base_|_BASE_|BASE)['"]?\s*[:=](\s*\[[^\]]*\]|.*(\n\s*- .*)*)""")
BASE_NAME = re.compile(rb"""(['"]?)(?P<name>[^\s'"\[\],]+\.(?:ya?ml|json|toml|py))\1""")


def copy_config(source: Path, target: Path) -> Path:
    """Write a copy whose bases are absolute paths, and return where it is."""
    if target.is_dir():
        target = target / source.name
    if target.suffix != source.suffix:
        raise Refusal(f"{target} must end in {source.suffix}, like the original.", "Choose such a name.")
    if os.path.lexists(target):
        raise Refusal(f"{target} already exists.", "Choose another name.")
    problem = read_config(source).problem
    if problem:
        raise problem
    data = _rebased_python(source) if source.suffix == ".py" else _rebased_data(source)
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("xb") as file:
        file.write(data)
    return target


def _rebased_data(source: Path) -> bytes:
    def absolute(found: re.Match[bytes]) -> bytes:
        path = os.path.abspath(source.parent / os.fsdecode(found["name"]))
        if not os.path.isfile(path):
            return found.group()
        return os.fsencode(json.dumps(path, ensure_ascii=False))

    return BASES.sub(lambda entry: BASE_NAME.sub(absolute, entry.group()), source.read_bytes())


def _rebased_python(source: Path) -> bytes:
    data = source.read_bytes()
    try:
        tree = parse_python(data, source)
    except SyntaxError:  # a template: inherit from it instead
        return f"_base_ = [{str(source)!r}]\n".encode()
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
            _replace_node(lines, literal, repr(path).encode())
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
