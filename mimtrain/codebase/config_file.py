"""What a config says, as far as that can be told without running it."""

from __future__ import annotations

import ast
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Mapping

from ..errors import Refusal
from ..tomlfile import parse_toml
from .lookup import find_codebase
from .syntax import parse_python

UNKNOWN: Any = ...  # a value that only running the config would give; as a key, more keys
LIMIT = 5_000_000  # bytes; a larger file is data, and is left to the script


@dataclass
class ConfigFile:
    values: Any = UNKNOWN
    files: list[Path] = field(default_factory=list)  # itself and its bases
    problem: Refusal | None = None

    def get(self, key: str) -> Any:
        """None if the key is surely absent."""
        found, rest = self.deepest(key)
        if not rest:
            return found
        return UNKNOWN if found is UNKNOWN or (isinstance(found, dict) and UNKNOWN in found) else None

    def deepest(self, key: str) -> tuple[Any, list[str]]:
        """The last value on the way to a dotted key, and the parts that it lacks."""
        value, parts = self.values, key.split(".")
        while parts:
            if isinstance(value, dict) and parts[0] in value:
                value = value[parts.pop(0)]
            elif isinstance(value, list) and parts[0].isdecimal() and int(parts[0]) < len(value):
                value = value[int(parts.pop(0))]
            else:
                break
        return value, parts


def read_config(path: Path) -> ConfigFile:
    config = ConfigFile()
    try:
        config.values = _with_bases(path, config.files, ())
    except Refusal as problem:
        config.problem = problem
    return config


def _with_bases(path: Path, files: list[Path], including: tuple[Path, ...]) -> Any:
    if path in including:
        raise Refusal(f"{path} is its own `_base_`.", "Remove the loop.")
    files.append(path)
    values = _load(path)
    for base in _imported_bases(path):
        if base not in files:
            with suppress(Refusal):
                _with_bases(base, files, ())
    if not isinstance(values, dict):
        return UNKNOWN
    if {"defaults", "base", "BASE", "_BASE_", "inherit", "include", "includes", "extends"} & set(values):
        values[UNKNOWN] = UNKNOWN  # some other way of inheriting
        return _opened(values)
    bases = values.pop("_base_", [])
    merged: Any = {}
    for base in bases if isinstance(bases, list) else [bases]:
        found = _find_base(base, path)
        merged = _merge(merged, _with_bases(found, files, (*including, path)) if found else UNKNOWN)
    return _merge(merged, values)


def _imported_bases(path: Path) -> list[Path]:
    """As under mmengine's `with read_base():`."""
    text = path.read_bytes() if path.suffix == ".py" else b""
    found = re.findall(rb"(?m)^ +from (\.+)([\w.]+) import", text)
    stems = [path.joinpath(*[".."] * len(dots), *name.decode().split(".")) for dots, name in found]
    return [base for base in (Path(os.path.normpath(f"{stem}.py")) for stem in stems) if base.is_file()]


def _find_base(base: object, path: Path) -> Path | None:
    if not isinstance(base, str) or "{{" in base:
        return None
    package, qualified, name = base.rpartition("::")
    try:
        folder = find_codebase(package, path.parent).root / "configs" if qualified else path.parent
    except Refusal:
        return None
    found = Path(os.path.normpath(folder / os.path.expanduser(name)))
    if found.is_file() or (folder / name).is_file():
        return found if found.is_file() else folder / name
    # A model's name in the package's index, or a path that this codebase resolves in its own way.
    if not (name.startswith("_base_/") if qualified else path.suffix == ".py"):
        return None
    raise Refusal(
        f"{path} has `_base_` {base!r}, but there is no {found}.",
        "Correct the path. `mimtrain configs PACKAGE NAME --copy FILE` makes a copy that keeps its bases.",
    )


def _opened(values: Any) -> Any:
    if isinstance(values, dict):
        return {**{key: _opened(value) for key, value in values.items()}, UNKNOWN: UNKNOWN}
    return values


def _merge(base: Any, update: Any) -> Any:
    if isinstance(base, dict) and update is UNKNOWN:
        return UNKNOWN
    if not isinstance(update, dict) or update.get("_delete_") is True:
        return update
    if not isinstance(base, dict):
        return _opened(update) if base is UNKNOWN else update
    unlisted = UNKNOWN if UNKNOWN in base else None
    return {**base, **{key: _merge(base.get(key, unlisted), value) for key, value in update.items()}}


def _load(path: Path) -> Any:
    if path.stat().st_size > LIMIT:
        return UNKNOWN
    data = path.read_bytes()
    try:
        if path.suffix == ".py":
            return _python(data, path)
        return load_data(path) if path.suffix in (".json", ".toml", ".yaml", ".yml") else UNKNOWN
    except (SyntaxError, ValueError) as error:
        # Templates, comments in JSON, tags in YAML and other encodings are for the script to read.
        extended = rb"\{\{|\{%" + (
            rb"|//|/\*" if path.suffix == ".json" else rb"|\$\{|!" * (path.suffix != ".py")
        )
        if re.search(extended, data) or isinstance(error, UnicodeError):
            return UNKNOWN
        raise Refusal(
            f"{path} does not parse: {' '.join(str(error).split())}", "Correct that line."
        ) from None


def load_data(path: Path) -> Any:
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix == ".json":
        return json.loads(text)
    if path.suffix == ".toml":
        return parse_toml(text)
    import yaml

    try:
        documents = list(yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    except yaml.YAMLError as error:
        raise ValueError(str(error).replace('in "<unicode string>", ', "at ")) from None
    return documents[0] if len(documents) == 1 else UNKNOWN


def _python(data: bytes, path: Path) -> Any:
    values: dict[Any, Any] = {}
    plain = True
    for node in parse_python(data, path).body:
        if isinstance(node, ast.Assign) and all(isinstance(target, ast.Name) for target in node.targets):
            names = [target.id for target in node.targets if isinstance(target, ast.Name)]
            values.update(dict.fromkeys(names, _evaluate(node.value, values)))
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            plain = False
            for inner in ast.walk(node):
                if isinstance(inner, ast.Name) and inner.id in values and inner.id != "_base_":
                    values[inner.id] = UNKNOWN
    return values if plain else _opened(values)


def _evaluate(node: ast.AST, names: Mapping[Any, Any]) -> Any:
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return names.get(node.id, UNKNOWN)
    if isinstance(node, (ast.List, ast.Tuple)) and not any(
        isinstance(item, ast.Starred) for item in node.elts
    ):
        return [_evaluate(item, names) for item in node.elts]
    if isinstance(node, ast.Dict):
        keys = [key.value if isinstance(key, ast.Constant) else UNKNOWN for key in node.keys]
        return {key: _evaluate(value, names) for key, value in zip(keys, node.values)}
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "dict":
        first = _evaluate(node.args[0], names) if node.args else {}
        keywords = {keyword.arg or UNKNOWN: _evaluate(keyword.value, names) for keyword in node.keywords}
        return {**(first if isinstance(first, dict) else {UNKNOWN: UNKNOWN}), **keywords}
    return UNKNOWN


def _typed(text: str) -> Any:
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            return json.loads(json.dumps(read(text), default=lambda _: text))
    return text


def _unshared(value: Any) -> Any:
    """A YAML alias is the same object in two places, and an override is for one of them."""
    if isinstance(value, dict):
        return {key: _unshared(inner) for key, inner in value.items()}
    return list(map(_unshared, value)) if isinstance(value, list) else value


def rewritten(path: Path, overrides: Mapping[str, str]) -> str:
    """The text of a copy of a JSON or YAML config, with values replaced."""
    try:
        values = _unshared(load_data(path)) if path.suffix in (".json", ".yaml", ".yml") else None
    except ValueError as error:
        raise Refusal(f"{path} does not parse: {error}", "Correct that line.") from None
    if not isinstance(values, dict):
        raise Refusal(f"{path} cannot be rewritten.", "This dialect's overrides need a JSON or YAML config.")
    for key, text in overrides.items():
        parent, _, last = key.rpartition(".")
        holder = ConfigFile(values).get(parent) if parent else values
        index = (
            int(last) if isinstance(holder, list) and last.isdecimal() and int(last) < len(holder) else last
        )
        if not (isinstance(holder, dict) or isinstance(index, int)):
            raise Refusal(f"{path} has no `{parent}` to hold `{key}`.", "Check the key.")
        old = ConfigFile(values).get(key)
        # PyYAML reads 1e-3 as text, and other readers as a number.
        is_text = isinstance(old, str) and not re.fullmatch(r"[-+]?[\d.]+[eE][-+]?\d+", old)
        holder[index] = text if is_text else _typed(text)
    if path.suffix == ".json":
        return json.dumps(values, indent=2) + "\n"
    import yaml

    return str(yaml.safe_dump(values, sort_keys=False))
