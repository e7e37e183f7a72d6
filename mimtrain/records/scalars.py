"""Rows of numbers from the files that codebases log to. A reader for each kind of file."""

from __future__ import annotations

import csv
import io
import json
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Dict, Iterable, Iterator, NamedTuple

from ..rank.files import patiently

Row = Dict[str, Any]


class Log(NamedTuple):
    path: Path
    start: int = 0  # the bytes before this are another run's, or are not wanted


def _numbers(texts: Row) -> Row:
    numbers = {}
    for name, text in texts.items():
        with suppress(ValueError, TypeError):
            numbers[name] = float(text)
    return numbers


def _text(raw: IO[bytes]) -> IO[str]:
    return io.TextIOWrapper(raw, encoding="utf-8-sig", errors="replace", newline="")


def _block_rows(lines: Iterable[str]) -> Iterator[Row]:
    row: Row = {}
    for line in lines:
        name, colon, value = line.partition(":")
        if colon:
            row[name.strip()] = value
        elif row:
            yield _numbers(row)
            row = {}


def _decoded(lines: list[str]) -> list[Any]:
    """Many lines in one call, less those that are torn."""
    try:
        return list(json.loads(f"[{','.join(lines)}]"))
    except ValueError:
        half = len(lines) // 2
        return _decoded(lines[:half]) + _decoded(lines[half:]) if half else []


def _json_rows(file: IO[str]) -> Iterator[Row]:
    while lines := file.readlines(1 << 16):
        yield from [row for row in _decoded(lines) if type(row) is dict]


def _csv_rows(raw: IO[bytes], start: int) -> Iterator[Row]:
    header = next(csv.reader(_text(io.BytesIO(raw.readline()))), [])
    if start > raw.tell():
        raw.seek(start - 1)
        raw.readline()  # to the start of a row
    return map(_numbers, csv.DictReader(_text(raw), header))


def read_rows(log: Log) -> Iterator[Row]:
    with suppress(OSError, csv.Error), patiently(lambda: log.path.open("rb")) as raw:
        if log.path.suffix == ".csv":
            yield from _csv_rows(raw, log.start)
            return
        raw.seek(log.start)
        if log.path.suffix == ".txt":
            yield from _block_rows(_text(raw))
        else:
            yield from _json_rows(_text(raw))
