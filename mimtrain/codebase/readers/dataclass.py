"""Flags that are the fields of dataclasses, as tyro, draccus and simple-parsing make them."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from typing import Any, Iterator, Mapping

from ..script import Flag, Script
from .base import Reader


def own_classes(script: Script) -> dict[str, ast.ClassDef]:
    trees = reversed([module.tree for module in script.modules_with("dataclass")])
    return {node.name: node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}


def last_name(node: ast.AST) -> str:
    """The `b` of `a.b`."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _default(value: ast.expr | None) -> object:
    if isinstance(value, ast.Call) and last_name(value.func) == "field":
        value = next((keyword.value for keyword in value.keywords if keyword.arg == "default"), None)
    with suppress(ValueError, TypeError):
        return ast.literal_eval(value) if value else None
    return ...


def fields_of(name: str, classes: Mapping[str, ast.ClassDef]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each field's name, and what argparse would have been told of it."""
    others = {key: node for key, node in classes.items() if key != name}
    for node in classes[name].body:
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            kinds = re.findall(r"\b(bool|int|float|str|Path|[lL]ist|[tT]uple)\b", ast.dump(node.annotation))
            keywords: dict[str, Any] = {"default": _default(node.value)}
            if len(kinds) == 1:
                keywords["type"] = kinds[0]
            elif {"list", "tuple"} & set(map(str.lower, kinds)):
                keywords["nargs"] = "+"
            if last_name(node.annotation) not in classes:
                yield node.target.id, keywords
    for base in map(last_name, classes[name].bases):
        if base in others:
            yield from fields_of(base, others)


def _parsed_classes(script: Script, classes: Mapping[str, ast.ClassDef]) -> list[str]:
    """Those given to the parser, directly or as the type of a wrapped function's parameter."""
    found = []
    for module in script.modules_with("import"):
        functions = {node.name: node for node in module.nodes if isinstance(node, ast.FunctionDef)}
        wrapped = [
            node for node in functions.values() if "'wrap'" in "".join(map(ast.dump, node.decorator_list))
        ]
        for call in module.calls:
            if last_name(call.func) in ("cli", "parse", "add_arguments"):
                given = [
                    last_name(node) for node in [*call.args[:1], *(each.value for each in call.keywords)]
                ]
                found += [name for name in given if name in classes]
        for function in wrapped:
            found += [last_name(arg.annotation) for arg in function.args.args[:1] if arg.annotation]
        if found:
            break
    return [name for name in found if name in classes]


class Dataclasses(Reader):
    def flags(self, script: Script) -> list[Flag]:
        classes = own_classes(script)
        is_tyro = "tyro" in script.wider_text
        flags = []
        for parsed in _parsed_classes(script, classes):
            for name, keywords in fields_of(parsed, classes):
                names = [f"--{name}"]
                if is_tyro:
                    names.insert(0, f"--{name.replace('_', '-')}")
                if is_tyro and keywords.get("type") == "bool" and isinstance(keywords["default"], bool):
                    keywords["action"] = "BooleanOptionalAction"
                    names.append(f"--no-{name.replace('_', '-')}")
                flags.append(Flag(tuple(dict.fromkeys(names)), keywords))
        if re.search(r"draccus|pyrallis", script.wider_text):
            flags.append(Flag(("--config_path",), {}))
        return flags


READER = Dataclasses()
