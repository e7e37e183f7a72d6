"""Some libraries write a cache on their first import, and ranks that race to do it break it."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Sequence

from ..codebase.requirements import module_folder
from ..folders import cache_folder
from ..host import ask


def import_once(modules: Sequence[str]) -> None:
    for module in modules:
        folder = module_folder(module)
        if not folder:
            continue
        mark = cache_folder() / f"imported-{module}-{folder.stat().st_mtime_ns}"
        if not mark.exists():
            ask([sys.executable, "-c", "import sys; __import__(sys.argv[1])", module])
            with suppress(OSError):
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
