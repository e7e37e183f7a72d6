"""Reading a codebase's scripts and configs: as they are on disk, or as a run's snapshot has them."""

from __future__ import annotations

import os
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Iterator, Mapping

_copies: ContextVar[Mapping[str, str] | None] = ContextVar("copies", default=None)


def source_path(path: Path) -> Path:
    copies = _copies.get()
    return Path(copies.get(os.path.realpath(path), path)) if copies else path


def read_source(path: Path) -> bytes:
    return source_path(path).read_bytes()


@contextmanager
def reading_from(copies: Mapping[str, str] | None) -> Iterator[None]:
    """`copies` has a stored file for each real path."""
    token = _copies.set(copies)
    try:
        yield
    finally:
        _copies.reset(token)
