"""Rows of numbers from the files that codebases log to. A reader for each kind of file."""

from __future__ import annotations

import csv
import io
import itertools
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Dict, Iterable, Iterator, Mapping, NamedTuple

from ..rank.files import patiently

Row = Dict[str, Any]
SEPARATORS = (",", ";", "\t", "|")
MOST_TITLE_LINES = 30
LARGEST_DOCUMENT = 100_000_000  # bytes of JSON that are parsed in one piece


class Log(NamedTuple):
    path: Path
    start: int = 0  # the bytes before this are another run's, or are not wanted


def numbers_in(texts: Mapping[str, str]) -> Row:
    numbers = {}
    for name, text in texts.items():
        with suppress(ValueError, AttributeError):
            numbers[name] = float(text.strip().rstrip("%"))
    return numbers


def _text(raw: IO[bytes]) -> IO[str]:
    return io.TextIOWrapper(raw, encoding="utf-8-sig", errors="replace", newline="")


def _block_rows(lines: Iterable[str]) -> Iterator[Row]:
    texts: dict[str, str] = {}
    for line in lines:
        name, colon, value = line.partition(":")
        if colon:
            texts[name.strip()] = value
        elif texts:
            yield numbers_in(texts)
            texts = {}


def _decoded(lines: list[str]) -> list[Any]:
    """Many lines in one call, less those that are torn."""
    try:
        return list(json.loads(f"[{','.join(lines)}]"))
    except ValueError:
        half = len(lines) // 2
        return _decoded(lines[:half]) + _decoded(lines[half:]) if half else []


def _json_lines(file: IO[str]) -> Iterator[Row]:
    while lines := file.readlines(1 << 16):
        yield from [row for row in _decoded(lines) if type(row) is dict]


def _document_rows(document: object, prefix: str = "") -> Iterator[Row]:
    """From a list of rows, a table of columns, or a table of values, at any depth."""
    if isinstance(document, list):
        yield from (row for row in document if isinstance(row, dict))
    if not isinstance(document, dict):
        return
    if "log_history" in document:  # Hugging Face's, whose other keys are settings
        yield from _document_rows(document["log_history"])
        return
    columns = {prefix + name: value for name, value in document.items() if isinstance(value, list)}
    for values in itertools.zip_longest(*columns.values()):
        yield dict(zip(columns, values))
    yield {prefix + name: value for name, value in document.items()}
    for name, value in document.items():
        yield from _document_rows(value, f"{prefix}{name}/")


def _json_rows(raw: IO[bytes], log: Log) -> Iterator[Row]:
    first, second = raw.readline(LARGEST_DOCUMENT), raw.readline(2)
    has_lines = first.rstrip().endswith(b"}") and second.startswith(b"{")
    if not has_lines and log.path.stat().st_size < LARGEST_DOCUMENT:
        raw.seek(0)
        with suppress(ValueError, RecursionError):
            return _document_rows(json.loads(raw.read()))
    raw.seek(log.start)
    return _json_lines(_text(raw))


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _header(lines: list[str]) -> tuple[int, str] | None:
    """The line that the first row of numbers follows, and its separator."""
    filled = [index for index, line in enumerate(lines) if re.search(r"\w", line)]
    for number, index in enumerate(filled):
        following = next(
            (lines[each] for each in filled[number + 1 :] if not lines[each].startswith("#")), ""
        )
        separator = max(SEPARATORS, key=lines[index].count)
        if separator != ",":
            following = following.replace(",", ".")
        names, values = _cells(lines[index], separator), _cells(following, separator)
        is_text = not numbers_in(dict(zip(names, names)))
        if is_text and len(names) == len(values) and numbers_in(dict(zip(names, values))):
            return index, separator
    return None


def _csv_rows(raw: IO[bytes], start: int) -> Iterator[Row]:
    head = [raw.readline() for _ in range(MOST_TITLE_LINES)]
    lines = [line.decode("utf-8-sig", errors="replace") for line in head]
    found = _header(lines)
    if not found:
        return
    index, separator = found
    names = _cells(lines[index].lstrip("# "), separator)
    raw.seek(max(start, sum(map(len, head[: index + 1]))) - 1)
    raw.readline()  # to the start of a row
    rows: Iterable[str] = _text(raw)
    if separator != ",":
        rows = (line.replace(",", ".") for line in rows)
    for cells in csv.reader(rows, delimiter=separator, skipinitialspace=True):
        yield numbers_in(dict(zip(names, cells)))


def read_rows(log: Log) -> Iterator[Row]:
    with suppress(OSError, csv.Error), patiently(lambda: log.path.open("rb")) as raw:
        if "tfevents" in log.path.name:
            from .events import event_rows

            yield from event_rows(raw)
        elif log.path.suffix.lower() in (".csv", ".tsv"):
            yield from _csv_rows(raw, log.start)
        elif log.path.suffix == ".txt" and raw.peek(1)[:1] != b"{":
            raw.seek(log.start)
            yield from _block_rows(_text(raw))
        else:
            yield from _json_rows(raw, log)
