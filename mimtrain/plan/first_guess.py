"""For a script that has not been seen to run: the imports at its top, and the variables that it sets."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from pathlib import Path
from typing import Iterator

from ..codebase.script import Script
from ..codebase.syntax import literal_text, parse_python
from ..warm.plan import Step

SETS_VARIABLE = re.compile(
    r"""environ\[['"](\w+)['"]\] *=[^=]|(?:environ\.setdefault|putenv)\(\s*['"](\w+)"""
)
MAY_SET_ANY = re.compile(r"environ|putenv|dotenv")


def variables_set_in(text: str) -> list[str]:
    return [assigned or called for assigned, called in SETS_VARIABLE.findall(text)]


def _literal_setting(node: ast.stmt, source: str) -> tuple[str, str] | None:
    names = variables_set_in(source)
    value: ast.AST | None = node.value if isinstance(node, ast.Assign) else None
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and node.value.args:
        value = node.value.args[-1]
    text = literal_text(value) if value else None
    return (names[0], text) if len(names) == 1 and text is not None else None


class Guess:
    """A wrong guess is caught as the script runs, so it only has to be right as a rule."""

    def __init__(self, script: Script, env: dict[str, str]) -> None:
        self.launch_env = env
        self.unread = {module.path: module.text for module in script.modules}
        self.env: dict[str, str] = {}
        self.steps: list[Step] = []
        self.is_stopped = False
        self._follow(script.tree.body, script.text)

    def _follow(self, body: list[ast.stmt], text: str) -> None:
        lines = text.splitlines()
        for node in body:
            source = "\n".join(lines[node.lineno - 1 : node.end_lineno])
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                for module in _imported(node):
                    self._add(module)
            elif isinstance(node, ast.Try):
                self._follow(node.body, text)
            elif MAY_SET_ANY.search(source) and not isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                self._note_setting(node, source)

    def _note_setting(self, node: ast.stmt, source: str) -> None:
        setting = _literal_setting(node, source)
        if setting and not ("setdefault" in source and setting[0] in {**self.launch_env, **self.env}):
            self.env = {**self.env, setting[0]: setting[1]}
        elif not setting and re.search(
            r"environ\[.*\] *=[^=]|update\(|setdefault|putenv|load_dotenv", source
        ):
            self.is_stopped = True

    def _add(self, module: str) -> None:
        stem = "/" + module.lstrip(".").replace(".", "/")
        own = [path for path in self.unread if str(path).endswith((f"{stem}.py", f"{stem}/__init__.py"))]
        for path in own:
            text = self.unread.pop(path)
            with suppress(SyntaxError, ValueError):
                self._follow(parse_python(text, Path(path)).body, text)
        if not self.is_stopped and not module.startswith("."):
            self.steps.append(Step(module=module, by_own=True, env=self.env))


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[str]:
    """Each package on the way, too. A name after `import` is left out: it may not be a module."""
    dotted = [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        dotted = ["." * node.level + name for name in ([node.module] if node.module else dotted)]
    for name in dotted:
        parts = name.split(".")
        yield from filter(None, (".".join(parts[: end + 1]).rstrip(".") for end in range(len(parts))))
