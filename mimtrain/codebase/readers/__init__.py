"""What a framework's dialect cannot say as data. A reader is a module here with a READER."""

from __future__ import annotations

import importlib

from .base import Reader


def reader_named(name: str) -> Reader:
    if not name:
        return Reader()
    reader: Reader = importlib.import_module(f".{name}", __name__).READER
    return reader
