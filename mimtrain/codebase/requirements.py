"""The versions that a codebase asserts when it is imported, and the versions that are installed."""

from __future__ import annotations

import ast
import importlib.util
import operator
import re
from pathlib import Path
from typing import Iterator, NamedTuple

from .syntax import literal_text, parse_python

SIGNS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Term(NamedTuple):
    """One side of a comparison: a module's version, a literal version, or neither."""

    module: str | None = None
    bound: str | None = None


def module_folder(module: str) -> Path | None:
    """Where a top-level package is, without importing it."""
    if not module.isidentifier():  # looking for `a.b` would import `a`
        return None
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None
    if not spec or not spec.origin:
        return None
    return Path(spec.origin).parent


def module_version(module: str) -> str | None:
    """As the package itself would report it: several distributions can provide one package."""
    folder = module_folder(module)
    if not folder:
        return None
    for path in (folder / "version.py", folder / "__init__.py"):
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
        bounds = re.findall(r"([<>]=?)([^,]+)", specifier)
        return all(COMPARE[sign](have, Version(bound)) for sign, bound in bounds)
    except InvalidVersion:
        return True


def _top_level(package: Path | None) -> list[ast.stmt]:
    if not package:
        return []
    try:
        return parse_python((package / "__init__.py").read_bytes(), package).body
    except (OSError, SyntaxError, ValueError):
        return []


def imported_unconditionally(body: list[ast.stmt]) -> Iterator[str]:
    """The top-level packages that these statements import."""
    for node in body:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def asserted_ranges(package: Path | None) -> dict[str, str]:
    """Such as {"mmcv": ">=2.0.0,<2.2.0"}, from top-level assertions on `X.__version__`."""
    variables: dict[str, Term] = {}
    ranges: dict[str, list[str]] = {}
    for node in _top_level(package):
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            variables[node.targets[0].id] = _term(node.value, variables)
        elif isinstance(node, ast.Assert):
            for comparison in _comparisons(node.test):
                for module, bound in _bounds(comparison, variables):
                    ranges.setdefault(module, []).append(bound)
    return {module: ",".join(bounds) for module, bounds in ranges.items()}


def _term(node: ast.AST, variables: dict[str, Term]) -> Term:
    if isinstance(node, ast.Call) and len(node.args) == 1:  # digit_version(...) and its like
        return _term(node.args[0], variables)
    if isinstance(node, ast.Name):
        return variables.get(node.id, Term())
    if isinstance(node, ast.Attribute) and node.attr == "__version__" and isinstance(node.value, ast.Name):
        return Term(module=node.value.id)
    return Term(bound=literal_text(node))


def _comparisons(test: ast.expr) -> list[ast.Compare]:
    """Those that must all hold for an assertion to pass."""
    parts = [test]
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        parts = test.values
    return [part for part in parts if isinstance(part, ast.Compare)]


def _bounds(comparison: ast.Compare, variables: dict[str, Term]) -> Iterator[tuple[str, str]]:
    """Such as ("mmcv", ">=2.0.0"), for each link of a chain like `low <= version < high`."""
    left = _term(comparison.left, variables)
    for relation, node in zip(comparison.ops, comparison.comparators):
        right = _term(node, variables)
        sign = SIGNS.get(type(relation))
        if sign:
            if left.module and right.bound is not None:
                yield left.module, sign + right.bound
            elif right.module and left.bound is not None:
                yield right.module, MIRRORED[sign] + left.bound
        left = right
