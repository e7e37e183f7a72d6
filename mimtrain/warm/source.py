"""The user's source files, and where the modules that they import are. Nothing is imported to find out."""

from __future__ import annotations

import ast
import importlib.util
import os
import sys
from enum import Enum, auto


class Barrier(Exception):
    """Code whose effect on later imports is unknown."""


class Origin(Enum):
    STANDARD = auto()
    LIBRARY = auto()
    OWN = auto()  # the user's
    MISSING = auto()


class Import:
    def __init__(self, module: str, names: list[str], origin: Origin, folders: list[str]) -> None:
        self.module = module
        self.names = names  # after `from module import`
        self.origin = origin
        self.folders = folders  # that hold one of the user's modules

    @property
    def top(self) -> str:
        return self.module.partition(".")[0]

    def files(self) -> list[str]:
        """For one of the user's modules: those that the import runs."""
        parts = self.module.split(".") if self.module else []
        stems = [parts[: depth + 1] for depth in range(len(parts))]
        stems += [[*parts, name] for name in self.names]
        found = []
        for folder in self.folders:
            for stem in stems:
                base = os.path.join(folder, *stem)
                file = next(filter(os.path.isfile, [os.path.join(base, "__init__.py"), base + ".py"]), None)
                if file:
                    found.append(file)
                elif stem == parts and not os.path.isdir(base) and len(self.folders) == 1:
                    raise Barrier(f"the source of {self.module} cannot be read")
        return found


def is_installed(path: str) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.split(os.sep)))


def is_standard(path: str) -> bool:
    if not os.path.isabs(path):  # "built-in" or "frozen"
        return True
    return path.startswith(os.path.dirname(os.__file__)) and not is_installed(path)


def locate(module: str, names: list[str]) -> Import:
    try:
        spec = importlib.util.find_spec(module.partition(".")[0])
    except (ImportError, ValueError):
        spec = None
    if spec is None:
        return Import(module, names, Origin.MISSING, [])
    places = list(spec.submodule_search_locations or []) or [spec.origin or ""]
    folders = [os.path.dirname(place) for place in places]
    if is_standard(places[0]):
        return Import(module, names, Origin.STANDARD, [])
    if is_installed(places[0]) and folders[0] != sys.path[0]:
        return Import(module, names, Origin.LIBRARY, [])
    return Import(module, names, Origin.OWN, folders)


class Source:
    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb") as file:
            self.text = file.read()
        self.tree = ast.parse(self.text, path)
        self.aliases: dict[str, str] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                self.aliases.update({alias.asname: alias.name for alias in node.names if alias.asname})
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    self.aliases[alias.asname or alias.name] = f"{node.module}.{alias.name}"
        self.functions = {node.name: node for node in self.tree.body if isinstance(node, ast.FunctionDef)}

    def name(self, node: ast.AST) -> str:
        """The dotted name that an expression stands for, with `?` for a part that is not a name."""
        if isinstance(node, ast.Attribute):
            return f"{self.name(node.value)}.{node.attr}"
        if isinstance(node, ast.Name):
            return self.aliases.get(node.id, node.id)
        return "?"

    def place(self, node: ast.stmt) -> str:
        return f"{os.path.basename(self.path)}, line {node.lineno},"

    def imports(self, node: ast.Import | ast.ImportFrom) -> list[Import]:
        if isinstance(node, ast.Import):
            return [locate(alias.name, []) for alias in node.names]
        module, names = node.module or "", [alias.name for alias in node.names]
        if not node.level:
            return [locate(module, names)]
        folder = self.path
        for _ in range(node.level):
            folder = os.path.dirname(folder)
        return [Import(module, names, Origin.OWN, [folder])]
