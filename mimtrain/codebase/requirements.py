"""The versions that a codebase asserts when it is imported, and the versions that are installed."""

from __future__ import annotations

import ast
import importlib.util
import re
from pathlib import Path
from typing import Iterator

from .syntax import parse_python

OPERATORS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


def module_folder(module: str) -> Path | None:
    """Where a top-level package is, without importing it."""
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin).parent if spec and spec.origin else None


def module_version(module: str) -> str | None:
    """As the package itself would report it: several distributions can provide one package."""
    folder = module_folder(module)
    for path in [folder / "version.py", folder / "__init__.py"] if folder else []:
        if path.is_file():
            found = re.search(rb"""(?m)^__version__\s*=\s*['"]([\w.+!-]+)['"]""", path.read_bytes())
            if found:
                return found[1].decode()
    return None


def satisfies(version: str, specifier: str) -> bool:
    """True also where the versions cannot be compared."""
    from packaging.version import InvalidVersion, Version

    try:
        have = Version(Version(version).public)
        # Plain comparisons, as in the assertion: pip's rules treat pre-releases differently.
        return all(
            {"<": have < bound, "<=": have <= bound, ">": have > bound, ">=": have >= bound}[operator]
            for operator, bound in (
                (op, Version(text)) for op, text in re.findall(r"([<>]=?)([^,]+)", specifier)
            )
        )
    except InvalidVersion:
        return True


def _top_level(package: Path | None) -> list[ast.stmt]:
    try:
        return parse_python((package / "__init__.py").read_bytes(), package).body if package else []
    except (OSError, SyntaxError, ValueError):
        return []


def imported_unconditionally(body: list[ast.stmt]) -> Iterator[str]:
    for node in body:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def asserted_ranges(package: Path | None) -> dict[str, str]:
    """Such as {"mmcv": ">=2.0.0,<2.2.0"}, from top-level assertions on `X.__version__`."""
    names: dict[str, tuple[str, str]] = {}

    def meaning(node: ast.AST) -> tuple[str, str]:
        if isinstance(node, ast.Call) and len(node.args) == 1:  # digit_version(...) and its like
            return meaning(node.args[0])
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return "bound", node.value
        if (
            isinstance(node, ast.Attribute)
            and node.attr == "__version__"
            and isinstance(node.value, ast.Name)
        ):
            return "module", node.value.id
        return names.get(getattr(node, "id", ""), ("", ""))

    ranges: dict[str, list[str]] = {}
    for node in _top_level(package):
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            names[node.targets[0].id] = meaning(node.value)
        elif isinstance(node, ast.Assert):
            both = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And)
            for test in getattr(node.test, "values", []) if both else [node.test]:
                terms = [test.left, *test.comparators] if isinstance(test, ast.Compare) else []
                for left, operator, right in zip(terms, getattr(test, "ops", []), terms[1:]):
                    sides = dict([meaning(left), meaning(right)])
                    sign = OPERATORS.get(type(operator), "")
                    if sign and set(sides) == {"module", "bound"}:
                        if meaning(left)[0] == "bound":
                            sign = sign.translate(str.maketrans("<>", "><"))
                        ranges.setdefault(sides["module"], []).append(sign + sides["bound"])
    return {module: ",".join(bounds) for module, bounds in ranges.items()}
