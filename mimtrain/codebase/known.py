"""The table of known codebases."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple, Sequence

from ..tomlfile import read_toml


class Known(NamedTuple):
    module: str
    distribution: str
    aliases: Sequence[str] = ()
    needs: Sequence[str] = ()
    mmcv: str = ""


def canonical(name: str) -> str:
    """A distribution's name as pip compares it."""
    return re.sub(r"[-_.]+", "-", name).lower()


def bare_name(requirement: str) -> str:
    """The `mmcv` of `mmcv>=2.0`."""
    return canonical(re.split(r"[^\w.-]", requirement)[0])


def known_codebases() -> dict[str, Known]:
    """By every name that each goes by."""
    table = {}
    for key, entry in read_toml(Path(__file__).with_suffix(".toml")).items():
        known = Known(**{"module": key, **entry})
        for name in (key, bare_name(known.distribution), *known.aliases):
            table[name] = known
    return table
