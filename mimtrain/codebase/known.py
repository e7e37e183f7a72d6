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
    return re.sub(r"[-_.]+", "-", name).lower()


def bare_name(requirement: str) -> str:
    return canonical(re.split(r"[^\w.-]", requirement)[0])


def known_codebases() -> dict[str, Known]:
    """By every name that each goes by."""
    table = {}
    for key, entry in read_toml(Path(__file__).with_suffix(".toml")).items():
        known = Known(**{"module": key, **entry})
        table.update(dict.fromkeys([key, bare_name(known.distribution), *known.aliases], known))
    return table
