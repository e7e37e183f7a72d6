"""Numbers in a script's output: by the dialect's patterns, or else as people usually print them."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Iterator, Sequence

from .metric_names import SPLITS, goal_of, is_result, is_training_loss, words_of
from .scalars import Row, numbers_in

MOST_BYTES = 8 << 20  # from the end of each attempt's output
PARTS = {"train", "training", *SPLITS}  # of the data
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|-?inf"
WORD = re.compile(
    r"(?<![\w/.@-])(?P<name>[A-Za-z][\w/.@-]*)"
    rf"""(?:(?P<link>['"]? *[:=] *['"]?| +)(?P<number>{NUMBER})(?![\w:]|\.\d|-\d))?"""
)
COUNTER = re.compile(r"(?i)\b(epoch|step|iter)\W{1,3}(\d+)\b(?!\.\d)")
PROGRESS = re.compile(r"(?i)(epoch\W*)?\[ *\d+/ *\d+\]")
HAS_NUMBER = re.compile(r"\d|nan|inf")


def _is_pair(name: str, link: str, number: str) -> bool:
    """With only a space between them, as in `Acc@1 75.2`, both must look the part: `top 5` is none."""
    return bool(link.strip()) or (not number.isdecimal() and goal_of(name) is not None)


def _full_name(name: str, part: str, is_of_one_batch: bool) -> str:
    """`Test: [10/50] acc: 0.9` has Test_acc_step."""
    if not is_result(name) or PARTS.intersection(words_of(name)):
        return name
    name = f"{part}_{name}" if part else name
    return f"{name}_step" if is_of_one_batch and not is_training_loss(name) else name


def usual_row(line: str) -> Row:
    if "Namespace(" in line:  # argparse's settings, where `dice=0.5` is no result
        return {}
    is_of_one_batch = any(not epoch for epoch in PROGRESS.findall(line))
    part = ""
    texts = {}
    for word in WORD.finditer(line):
        name, link, number = word.groups()
        is_key = line.startswith(("=", "'", '"'), word.end())  # as in `eval=False`
        if name.lower() in PARTS and not number and not is_key:
            part = name
        elif number and _is_pair(name, link, number):
            texts[_full_name(name, part, is_of_one_batch)] = number
    if not texts:
        return {}
    return numbers_in({**{name.lower(): text for name, text in COUNTER.findall(line)}, **texts})


def _row(line: str, patterns: Sequence[str]) -> Row:
    if not patterns:
        return usual_row(line) if HAS_NUMBER.search(line) else {}
    matches = filter(None, (re.search(pattern, line) for pattern in patterns))
    return numbers_in({name: text for found in matches for name, text in found.groupdict().items()})


def printed_rows(log: Path, patterns: Sequence[str], last_bytes: int = 0) -> Iterator[Row]:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - (last_bytes or MOST_BYTES)))
        text = re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", file.read().decode(errors="replace"))
        yield from filter(None, (_row(line[:2000], patterns) for line in text.splitlines()))
