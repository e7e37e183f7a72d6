"""Overrides for a script that takes none: a copy of its config in which only the named values differ."""

from __future__ import annotations

import ast
import copy
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping

from ..errors import Refusal
from .bounds import TooLarge, check_yaml
from .config_file import ConfigFile, is_index
from .sources import read_source

YAML_TEXT = "tag:yaml.org,2002:str"
# PyYAML reads 1e-3 as text, and other readers as a number.
SCIENTIFIC_NUMBER = r"[-+]?[\d.]+[eE][-+]?\d+"


def rewritten(path: Path, overrides: Mapping[str, str]) -> str:
    """The text of a copy of a JSON or YAML config, with values replaced."""
    if path.suffix not in (".json", ".yaml", ".yml"):
        raise Refusal(f"{path} cannot be rewritten.", "This dialect's overrides need a JSON or YAML config.")
    rewrite = _rewrite_json if path.suffix == ".json" else _rewrite_yaml
    try:
        return rewrite(read_source(path).decode("utf-8-sig"), overrides)
    except KeyError as error:
        raise Refusal(f"{path} has no place for `{error.args[0]}`.", "Check the key.") from None
    except (RecursionError, TooLarge):
        raise Refusal(f"{path} is too deep to rewrite.", "Change the value in the file itself.") from None
    except ValueError as error:
        raise Refusal(f"{path} does not parse: {error}", "Correct that line.") from None


def _like(old: object, text: str) -> Any:
    """Of the old value's type where the text allows it; otherwise whatever the text reads as."""
    if isinstance(old, str):
        return text
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            # Through JSON, so that a tuple becomes a list and a set stays text.
            value = json.loads(json.dumps(read(text), default=lambda _: text))
            return float(value) if isinstance(old, float) and type(value) is int else value
    return text


def _rewrite_json(source: str, overrides: Mapping[str, str]) -> str:
    config = ConfigFile(json.loads(source))
    for key, text in overrides.items():
        parent, _, last = key.rpartition(".")
        holder = config.get(parent) if parent else config.values
        if isinstance(holder, dict):
            holder[last] = _like(holder.get(last), text)
        elif is_index(last, holder):
            holder[int(last)] = _like(holder[int(last)], text)
        else:
            raise KeyError(key)
    return json.dumps(config.values, indent=2) + "\n"


def _rewrite_yaml(source: str, overrides: Mapping[str, str]) -> str:
    """On YAML's nodes, which keep each value's spelling, quotes and tag."""
    import yaml

    try:
        check_yaml(source)
        root: Any = yaml.compose(source, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None
    for key, text in overrides.items():
        try:
            root = _replaced(root, key.split("."), text)
        except KeyError:
            raise KeyError(key) from None
    return str(yaml.serialize(root, Dumper=yaml.SafeDumper, allow_unicode=True))


def _replaced(node: Any, parts: list[str], text: str) -> Any:
    """A copy, since an alias is the same node in two places, and an override is for one of them."""
    import yaml

    if not parts:
        return _yaml_value(node, text)
    name, rest = parts[0], parts[1:]
    changed = copy.copy(node)
    if isinstance(node, yaml.SequenceNode) and is_index(name, node.value):
        changed.value = list(node.value)
        changed.value[int(name)] = _replaced(node.value[int(name)], rest, text)
    elif isinstance(node, yaml.MappingNode):
        value = _replaced(_entry(node, name), rest, text)
        changed.value = [(key, value if key.value == name else old) for key, old in node.value]
        if all(key.value != name for key, _ in node.value):
            changed.value.append((yaml.ScalarNode(YAML_TEXT, name), value))
    else:
        raise KeyError(name)
    return changed


def _entry(table: Any, name: str) -> Any:
    """Its own, or one that `<<` merges in."""
    import yaml

    own = {key.value: value for key, value in table.value if isinstance(key, yaml.ScalarNode)}
    if name in own or "<<" not in own:
        return own.get(name)
    merged = own["<<"].value if isinstance(own["<<"], yaml.SequenceNode) else [own["<<"]]
    return next(filter(None, (_entry(other, name) for other in merged)), None)


def _yaml_value(old: Any, text: str) -> Any:
    import yaml

    is_scalar = isinstance(old, yaml.ScalarNode)
    is_number = is_scalar and not old.style and re.fullmatch(SCIENTIFIC_NUMBER, old.value)
    if is_scalar and not is_number and (old.tag == YAML_TEXT or old.tag.startswith("!")):
        style = old.style
        if not style and re.fullmatch(SCIENTIFIC_NUMBER, text):
            style = "'"
        return yaml.ScalarNode(old.tag, text, style=style)
    is_float = is_number or (is_scalar and old.tag.endswith(":float"))
    node = yaml.compose(
        yaml.safe_dump(_like(0.0 if is_float else None, text), default_flow_style=True), yaml.SafeLoader
    )
    if isinstance(old, yaml.CollectionNode) and type(old) is type(node):
        node.tag = old.tag  # such as a Python tuple's
    return node
