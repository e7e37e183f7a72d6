"""How a sweep's trials, on any hosts, come to one answer with no process in charge."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path


def agree_on(file: Path, text: str) -> str:
    """The first text that was offered for this file. A link appears whole or not at all, on NFS too."""
    file.parent.mkdir(parents=True, exist_ok=True)
    scratch = file.with_name(f".{os.urandom(6).hex()}")
    scratch.write_text(text)
    try:
        with suppress(FileExistsError):
            os.link(scratch, file)
    finally:
        scratch.unlink()
    return file.read_text()
