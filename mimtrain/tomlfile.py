"""Reads the TOML files that users write, and those that ship with mimtrain."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from .errors import Refusal

LIMIT = 1_000_000
PROJECT_FILE = "mimtrain.toml"


def parse_toml(text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    return tomllib.loads(text)


def read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        data = file.read(LIMIT + 1)
    if len(data) > LIMIT:
        raise Refusal(f"{path} is over 1 MB.", "A settings or dialect file is a few lines: check the path.")
    try:
        return parse_toml(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path} is not valid TOML: {error}.", 'Lines look like: key = "text"') from None
