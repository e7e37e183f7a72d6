"""Small questions about Python source."""

from __future__ import annotations

import ast
import warnings
from pathlib import Path


def parse_python(source: bytes | str, path: Path) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the script's own, such as a bad escape: Python shows them later
        return ast.parse(source, str(path))


def is_name(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def receiver(call: ast.Call) -> str | None:
    """The `parser` of `parser.method()`."""
    if isinstance(call.func, ast.Attribute) and isinstance(call.func.value, ast.Name):
        return call.func.value.id
    return None


def method_name(call: ast.Call) -> str:
    """The `method` of `parser.method()`; empty for a plain function."""
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    return ""


def literal_text(node: ast.AST) -> str | None:
    """The value of a string literal; None for any other node."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return None
