"""Known causes of failure, recognised in a process's last output."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import NamedTuple

from ..tomlfile import read_toml


class Cause(NamedTuple):
    name: str
    pattern: str
    next_step: str
    repeats: bool = False
    may_pass: bool = False


@functools.lru_cache(maxsize=None)
def known_causes() -> dict[str, Cause]:
    return {
        name: Cause(name, **entry) for name, entry in read_toml(Path(__file__).with_suffix(".toml")).items()
    }


def recognise(text: str, package: str = "PACKAGE") -> Cause | None:
    """The first known cause whose pattern is in the text."""
    for cause in known_causes().values():
        found = re.search(cause.pattern, text)
        if found:
            return cause._replace(next_step=cause.next_step.format(package=package, **found.groupdict()))
    return None
