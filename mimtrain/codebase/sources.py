"""Reading a codebase's scripts and configs."""

from __future__ import annotations

from pathlib import Path


def read_source(path: Path) -> bytes:
    return path.read_bytes()
