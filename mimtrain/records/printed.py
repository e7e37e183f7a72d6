"""Numbers in a script's output: by the dialect's patterns, or else as `name: value` and `name=value`."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Iterator, Sequence

from .scalars import Row, numbers_in

MOST_BYTES = 8 << 20  # from the end of each attempt's output
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|-?inf"
PAIR = re.compile(
    rf"""(?<![\w/.@-])((?i:(?:train|val|valid|validation|eval|test) )?[A-Za-z][\w/.@-]*)['"]? *[:=] *['"]?"""
    rf"""({NUMBER})(?![\w:]|\.\d|-\d)"""
)
COUNTER = re.compile(r"(?i)\b(epoch|step|iter)\W{1,3}(\d+)\b(?!\.\d)")


def _row(line: str, patterns: Sequence[str]) -> Row:
    if patterns:
        matches = filter(None, (re.search(pattern, line) for pattern in patterns))
        return numbers_in({name: text for found in matches for name, text in found.groupdict().items()})
    row = numbers_in({name.replace(" ", "_"): text for name, text in PAIR.findall(line)})
    if not row:
        return row
    return {**numbers_in({name.lower(): text for name, text in COUNTER.findall(line)}), **row}


def printed_rows(log: Path, patterns: Sequence[str], last_bytes: int = 0) -> Iterator[Row]:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - (last_bytes or MOST_BYTES)))
        text = re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", file.read().decode(errors="replace"))
        yield from filter(None, (_row(line[:2000], patterns) for line in text.splitlines()))
