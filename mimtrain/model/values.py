"""Converters for options' values. Each raises ValueError with what the value should have been."""

from __future__ import annotations

import math
import os
import re
import shlex
from typing import Callable, Sequence

SWITCH_WORDS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def whole(least: int, most: int = 100_000) -> Callable[[object], int]:
    def convert(value: object) -> int:
        digits = str(value).strip()
        if not re.fullmatch(r"\d{1,9}", digits) or not least <= int(digits) <= most:
            raise ValueError(f"a whole number from {least} to {most}")
        return int(digits)

    return convert


def one_of(choices: Sequence[str]) -> Callable[[object], str]:
    def convert(value: object) -> str:
        if str(value).lower() not in choices:
            raise ValueError("one of " + ", ".join(choices))
        return str(value).lower()

    return convert


def seconds(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError("a number of seconds")
    return number


def switch(value: object) -> bool:
    if str(value).lower() not in SWITCH_WORDS:
        raise ValueError("true or false")
    return SWITCH_WORDS[str(value).lower()]


def text(value: object) -> str:
    is_scalar = isinstance(value, (str, int, float, os.PathLike)) and not isinstance(value, bool)
    if not is_scalar or not re.fullmatch(r"[^\0\r\n]+", str(value)):
        raise ValueError("one line of text")
    return str(value)


def words(value: object) -> tuple[str, ...]:
    try:
        items = shlex.split(value) if isinstance(value, str) else value
        if isinstance(items, (list, tuple)):
            return tuple(map(text, items))
    except ValueError:
        pass
    raise ValueError("words as a shell takes them, with every quote closed")


def names(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, (list, tuple)) else text(value).split(",")
    found = tuple(str(item).strip() for item in items)
    are_plain = all(re.fullmatch(r"\w[\w.:/@-]*", name) for name in found)
    if not found or not are_plain or len(set(found)) < len(found):
        raise ValueError("a list with commas and no repeats, such as 0,1")
    return found


def time_limit(value: object) -> str:
    if not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}|(?i:unlimited|infinite)", str(value)):
        raise ValueError("minutes, HH:MM:SS or D-HH:MM")
    return str(value)


def gpu_count(value: object) -> int:
    if re.fullmatch(r"\d+(,\d*)+", str(value)):
        raise ValueError("a count (--devices takes a list)")
    return whole(0)(value)


def ranks_on_a_host(value: object) -> str:
    return str(value) if value in ("auto", "gpu", "cpu") else str(whole(1)(value))


def minutes(value: object) -> float:
    try:
        return seconds(value)
    except ValueError:
        raise ValueError("a number of minutes") from None
