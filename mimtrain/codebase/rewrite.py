"""Overrides for a script that takes none: a copy of its config with the values replaced."""

from __future__ import annotations

import ast
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping

from ..errors import Refusal
from .config_file import ConfigFile, is_index, load_data

REWRITABLE = (".json", ".yaml", ".yml")
# PyYAML reads 1e-3 as text, and other readers as a number.
SCIENTIFIC_NUMBER = r"[-+]?[\d.]+[eE][-+]?\d+"


def rewritten(path: Path, overrides: Mapping[str, str]) -> str:
    """The text of a copy of a JSON or YAML config, with values replaced."""
    config = _editable(path)
    for key, text in overrides.items():
        _replace(config, key, text, path)
    if path.suffix == ".json":
        return json.dumps(config.values, indent=2) + "\n"
    import yaml

    return str(yaml.safe_dump(config.values, sort_keys=False))


def _editable(path: Path) -> ConfigFile:
    if path.suffix in REWRITABLE:
        try:
            values = load_data(path)
        except ValueError as error:
            raise Refusal(f"{path} does not parse: {error}", "Correct that line.") from None
        if isinstance(values, dict):
            return ConfigFile(_unshared(values))
    raise Refusal(f"{path} cannot be rewritten.", "This dialect's overrides need a JSON or YAML config.")


def _replace(config: ConfigFile, key: str, text: str, path: Path) -> None:
    parent, _, last = key.rpartition(".")
    holder = config.get(parent) if parent else config.values
    if isinstance(holder, dict):
        holder[last] = _like(holder.get(last), text)
    elif is_index(last, holder):
        holder[int(last)] = _like(holder[int(last)], text)
    else:
        raise Refusal(f"{path} has no `{parent}` to hold `{key}`.", "Check the key.")


def _like(old: object, text: str) -> Any:
    """Text where the old value was text; otherwise whatever the text reads as."""
    if isinstance(old, str) and not re.fullmatch(SCIENTIFIC_NUMBER, old):
        return text
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            # Through JSON, so that a tuple becomes a list and a set stays text.
            return json.loads(json.dumps(read(text), default=lambda _: text))
    return text


def _unshared(value: Any) -> Any:
    """A YAML alias is the same object in two places, and an override is for one of them."""
    if isinstance(value, dict):
        return {key: _unshared(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_unshared(item) for item in value]
    return value
