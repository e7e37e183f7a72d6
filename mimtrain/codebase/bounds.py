"""Limits on a config's shape. One that passes them is left unread, for its script alone."""

from __future__ import annotations

import re

DEEPEST = 100
MOST_VALUES = 200_000  # with every alias and variable written out
MOST_FILES = 200  # counting a base once for each time that it is inherited


class TooLarge(Exception):
    pass


def check_values(values: object) -> None:
    count = 0
    pending = [(values, 0)]
    while pending:
        value, depth = pending.pop()
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        count += len(inner)
        if depth > DEEPEST or count > MOST_VALUES:
            raise TooLarge
        pending += [(each, depth + 1) for each in inner if isinstance(each, (dict, list))]


def check_yaml(text: str) -> None:
    """Before it is loaded: the C parser would overflow its stack, and `<<` copies what it merges."""
    if "*" not in text and len(re.findall(r"[\[{?:-]", text)) < 10 * DEEPEST:
        return
    import yaml

    sizes: dict[str | None, int] = {}  # of each anchor's value
    opened: list[tuple[str | None, int]] = []
    count = 0
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        if len(opened) > DEEPEST or count > 2 * MOST_VALUES:
            raise TooLarge


def check_python(data: bytes) -> None:
    """Python before 3.11 crashes on a long enough chain of operators."""
    if any(len(line) > 20_000 for line in data.splitlines()):
        raise TooLarge
