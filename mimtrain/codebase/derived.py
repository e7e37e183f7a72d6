"""Which of a config's values are computed from its own top-level variables."""

from __future__ import annotations

import ast
from typing import Any, Dict, Iterator, List

from .syntax import is_name, literal_text

Uses = Dict[str, List[str]]


def _parts(node: ast.AST) -> Iterator[tuple[object, ast.AST]] | None:
    """The keys and values of a table or list that is written out."""
    if isinstance(node, ast.Dict):
        return zip((literal_text(key) if key else None for key in node.keys), node.values)
    if isinstance(node, (ast.List, ast.Tuple)):
        return enumerate(node.elts)
    if isinstance(node, ast.Call) and is_name(node.func, "dict") and not node.args:
        return ((keyword.arg, keyword.value) for keyword in node.keywords)
    return None


def _note(node: ast.AST, key: str, variables: set[str], uses: Uses) -> None:
    parts = _parts(node)
    if parts is not None:
        for name, value in parts:
            _note(value, key if name is None else f"{key}.{name}", variables, uses)
        return
    for inner in ast.walk(node):
        name = None
        if isinstance(inner, ast.Name) and inner.id in variables:
            name = inner.id
        elif isinstance(inner, ast.Attribute) and is_name(inner.value, "_base_"):
            name = inner.attr
        if name and name != key.partition(".")[0] and key not in uses.setdefault(name, []):
            uses[name].append(key)


def note_python_uses(tree: ast.Module, uses: Uses) -> None:
    variables: set[str] = set()
    for node in tree.body:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            name = node.targets[0].id
            _note(node.value, name, variables, uses)
            if name != "_base_":
                variables.add(name)


def note_yaml_uses(data: bytes, uses: Uses) -> None:
    """An alias is a copy of its anchor's value."""
    if b"&" not in data or b"*" not in data:
        return
    import yaml

    first_seen: dict[int, str] = {}

    def visit(node: Any, key: str) -> None:
        if id(node) in first_seen:
            if "." not in first_seen[id(node)]:
                uses.setdefault(first_seen[id(node)], []).append(key)
            return
        first_seen[id(node)] = key
        if isinstance(node, yaml.MappingNode):
            for name, value in node.value:
                visit(value, key if name.value == "<<" else f"{key}.{name.value}".lstrip("."))
        elif isinstance(node, yaml.SequenceNode):
            for index, value in enumerate(node.value):
                visit(value, f"{key}.{index}")

    visit(yaml.compose(data, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), "")
