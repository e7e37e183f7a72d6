"""What a config says, as far as that can be told without running it."""

from __future__ import annotations

import ast
import io
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Mapping

from ..errors import Refusal
from ..tomlfile import parse_toml
from .bounds import MOST_FILES, TooLarge, check_python, check_values, check_yaml
from .derived import note_python_uses, note_yaml_uses
from .lookup import find_codebase
from .sources import read_source
from .syntax import is_name, parse_python

UNKNOWN: Any = ...  # a value that only running the config would give; as a key, more keys
LIMIT = 5_000_000  # bytes; a larger file is data, and is left to the script
DATA_SUFFIXES = (".json", ".toml", ".yaml", ".yml")
# Ways of inheriting that are not followed here.
OTHER_BASE_KEYS = {"defaults", "base", "BASE", "_BASE_", "inherit", "include", "includes", "extends"}


class NotStrictData(Refusal):
    """A script with a more lenient parser than ours may still read it."""


@dataclass
class ConfigFile:
    values: Any = UNKNOWN
    files: list[Path] = field(default_factory=list)  # itself and its bases
    problem: Refusal | None = None
    uses: dict[str, list[str]] = field(default_factory=dict)  # for a variable: the keys computed from it

    def get(self, key: str) -> Any:
        """None if the key is surely absent."""
        found, rest = self.deepest(key)
        if not rest or found is UNKNOWN:
            return found
        if isinstance(found, dict) and UNKNOWN in found:
            return UNKNOWN
        return None

    def deepest(self, key: str) -> tuple[Any, list[str]]:
        """The last value on the way to a dotted key, and the parts that it lacks."""
        value, parts = self.values, key.lstrip("+").split(".")
        while parts:
            if isinstance(value, dict) and parts[0] in value:
                value = value[parts.pop(0)]
            elif is_index(parts[0], value):
                value = value[int(parts.pop(0))]
            else:
                break
        return value, parts


def is_index(part: str, value: object) -> bool:
    """Whether a part of a dotted key names an item of a list."""
    return isinstance(value, list) and part.isdecimal() and int(part) < len(value)


def read_config(path: Path) -> ConfigFile:
    """A config merged with its bases. What is wrong with it is kept in `problem`, and not raised."""
    config = ConfigFile()
    try:
        config.values = _with_bases(path, config, ())
    except Refusal as problem:
        config.problem = problem
    except (TooLarge, RecursionError, MemoryError):
        return ConfigFile(files=list(dict.fromkeys(config.files)))
    return config


def _with_bases(path: Path, config: ConfigFile, including: tuple[Path, ...]) -> Any:
    if path in including:
        raise Refusal(f"{path} is its own `_base_`.", "Remove the loop.")
    config.files.append(path)
    if len(config.files) > MOST_FILES:
        raise TooLarge
    if path.stat().st_size > LIMIT:
        return UNKNOWN
    data = read_source(path)
    values = _parse(data, path, config.uses)
    check_values(values)
    for imported in _imported_bases(data, path):
        if imported not in config.files:
            with suppress(Refusal):
                _with_bases(imported, config, ())  # only to list its files
    if not isinstance(values, dict):
        return UNKNOWN
    if OTHER_BASE_KEYS.intersection(values):
        return _opened(values)
    bases = values.pop("_base_", [])
    if not isinstance(bases, list):
        bases = [bases]
    merged: Any = {}
    for base in bases:
        inherited = UNKNOWN
        found = _find_base(base, path)
        if found:
            inherited = _with_bases(found, config, (*including, path))
        merged = merged_values(merged, inherited)
    return merged_values(merged, values)


def _imported_bases(data: bytes, path: Path) -> list[Path]:
    """As under mmengine's `with read_base():`."""
    if path.suffix != ".py":
        return []
    bases = []
    for dots, module in re.findall(rb"(?m)^ +from (\.+)([\w.]+) import", data):
        upwards = [os.pardir for _ in dots]
        stem = path.joinpath(*upwards, *module.decode().split("."))
        base = Path(os.path.normpath(f"{stem}.py"))
        if base.is_file():
            bases.append(base)
    return bases


def _find_base(base: object, path: Path) -> Path | None:
    """None where only the codebase itself could find it."""
    if not isinstance(base, str) or "{{" in base:
        return None
    package, qualified, name = base.rpartition("::")
    if qualified:
        try:
            folder = find_codebase(package, path.parent).root / "configs"
        except Refusal:
            return None
        must_exist = name.startswith("_base_/")  # any other may be a model's name in the package's index
    else:
        folder = path.parent
        must_exist = path.suffix == ".py"  # other formats resolve paths in their own ways
    expected = Path(os.path.normpath(folder / os.path.expanduser(name)))
    for candidate in (expected, folder / name):
        if candidate.is_file():
            return candidate
    if not must_exist:
        return None
    raise Refusal(
        f"{path} has `_base_` {base!r}, but there is no {expected}.",
        "Correct the path. `mimtrain configs PACKAGE NAME --copy FILE` makes a copy that keeps its bases.",
    )


def _opened(values: Any) -> Any:
    """The same values, with every table marked as possibly having more keys."""
    if not isinstance(values, dict):
        return values
    opened = {key: _opened(value) for key, value in values.items()}
    opened[UNKNOWN] = UNKNOWN
    return opened


def merged_values(base: Any, update: Any) -> Any:
    if not isinstance(update, dict) or update.get("_delete_") is True:
        return update
    if base is UNKNOWN:
        return _opened(update)
    if not isinstance(base, dict):
        return update
    unlisted = UNKNOWN if UNKNOWN in base else None
    merged = dict(base)
    for key, value in update.items():
        merged[key] = merged_values(base.get(key, unlisted), value)
    return merged


def _parse(data: bytes, path: Path, uses: dict[str, list[str]]) -> Any:
    try:
        if path.suffix == ".py":
            check_python(data)
            tree = parse_python(data, path)
            note_python_uses(tree, uses)
            return _python(tree)
        if path.suffix in DATA_SUFFIXES:
            values = _parse_data(data, path.suffix)
            if path.suffix in (".yaml", ".yml") and values is not UNKNOWN:
                note_yaml_uses(data, uses)
            return values
        return UNKNOWN
    except (SyntaxError, ValueError) as error:
        # Other encodings and extensions of the format are for the script to read.
        if isinstance(error, UnicodeError) or _extends_format(data, path.suffix):
            return UNKNOWN
        reason = " ".join(str(error).split())
        kind = Refusal if path.suffix == ".py" else NotStrictData
        raise kind(f"{path} does not parse: {reason}", "Correct that line.") from None


def _extends_format(data: bytes, suffix: str) -> bool:
    marks = [b"{{", b"{%"]  # templates
    if suffix == ".json":
        marks += [b"//", b"/*"]  # comments
    elif suffix != ".py":
        marks += [b"${", b"!"]  # interpolation and tags
    return any(mark in data for mark in marks)


def load_data(path: Path) -> Any:
    """What a JSON, TOML or YAML file holds. Raises ValueError if it does not parse."""
    return _parse_data(read_source(path), path.suffix)


def _parse_data(data: bytes, suffix: str) -> Any:
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()  # with any kind of line end
    if suffix == ".json":
        return json.loads(text)
    if suffix == ".toml":
        return parse_toml(text)
    import yaml

    try:
        check_yaml(text)
        documents = list(yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    except yaml.YAMLError as error:
        raise ValueError(str(error).replace('in "<unicode string>", ', "at ")) from None
    if len(documents) != 1:
        return UNKNOWN
    return documents[0]


def _python(tree: ast.Module) -> Any:
    values: dict[Any, Any] = {}
    only_assigns = True
    for node in tree.body:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            continue  # a docstring
        if isinstance(node, ast.Assign) and all(isinstance(target, ast.Name) for target in node.targets):
            names = [target.id for target in node.targets if isinstance(target, ast.Name)]
            values.update(dict.fromkeys(names, _evaluate(node.value, values)))
        else:
            only_assigns = False
            _forget_mentioned(node, values)
    if only_assigns:
        return values
    check_values(values)
    return _opened(values)


def _forget_mentioned(statement: ast.stmt, values: dict[Any, Any]) -> None:
    """Code may change any value that it names."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and node.id in values and node.id != "_base_":
            values[node.id] = UNKNOWN


def _evaluate(node: ast.AST, names: Mapping[Any, Any]) -> Any:
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return names.get(node.id, UNKNOWN)
    if isinstance(node, (ast.List, ast.Tuple)):
        if any(isinstance(item, ast.Starred) for item in node.elts):
            return UNKNOWN
        return [_evaluate(item, names) for item in node.elts]
    if isinstance(node, ast.Dict):
        keys = [key.value if isinstance(key, ast.Constant) else UNKNOWN for key in node.keys]
        return {key: _evaluate(value, names) for key, value in zip(keys, node.values)}
    if isinstance(node, ast.Call) and is_name(node.func, "dict"):
        return _evaluate_dict_call(node, names)
    return UNKNOWN


def _evaluate_dict_call(call: ast.Call, names: Mapping[Any, Any]) -> dict[Any, Any]:
    table = {}
    if call.args:
        first = _evaluate(call.args[0], names)
        if isinstance(first, dict):
            table.update(first)
        else:
            table[UNKNOWN] = UNKNOWN
    for keyword in call.keywords:
        key = keyword.arg or UNKNOWN  # `**more` has no name
        table[key] = _evaluate(keyword.value, names)
    return table
