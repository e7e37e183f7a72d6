"""Tables as CSV, in which a user's text stays text."""

from __future__ import annotations

import csv
import io
import re
from typing import Iterable, Sequence


def _as_text(cell: object) -> object:
    """A spreadsheet takes a cell that starts with one of these for a formula."""
    is_number = re.fullmatch(r"-?\d*\.?\d+(e[-+]?\d+)?", str(cell))
    if re.match(r"[\t\r]|\s*[=+@-]", str(cell)) and not is_number:
        return f"'{cell}"
    return cell


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    # Text is quoted, so that a spreadsheet that splits at semicolons finds no formula inside a cell either.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()
