"""Files that look like checkpoints, for scripts that no dialect describes. A find only ever refuses."""

from __future__ import annotations

import itertools
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterable

from ..rank.mark import claims_name, read_mark
from .wholeness import PICKLES, ZIP, head

NAMES = re.compile(r"checkpoint|ckpt|\.(pth?|safetensors|pkl|bin|h5|npz|pdparams|tar)$")
MOST_ENTRIES = 5000  # a folder with more is a dataset
DEEPEST = 5
MOST_SECONDS = 20


def _is_checkpoint(entry: os.DirEntry[str], start: float, end: float, folder_changed: bool) -> bool:
    is_named = NAMES.search(entry.name) is not None
    if not (is_named or folder_changed) or not entry.is_file() or not start <= entry.stat().st_ctime <= end:
        return False
    return is_named or head(entry.path, len(ZIP)).startswith((ZIP, *PICKLES))


def _may_hold_ours(folder: os.DirEntry[str], run: str) -> bool:
    if folder.name.startswith(".") or folder.name == "site-packages":
        return False
    mark = read_mark(folder.path)
    if mark:
        return mark.run == run
    return not os.path.isdir(os.path.join(os.path.dirname(folder.path), claims_name(folder.name)))


def saved_between(start: float, end: float, folders: Iterable[Path], run: str) -> Path | None:
    queue = [(str(folder), 0) for folder in dict.fromkeys(folders)]
    start -= 0.02  # file times come from a coarser clock
    deadline = time.monotonic() + MOST_SECONDS
    for folder, depth in queue:
        with suppress(OSError), os.scandir(folder) as entries:
            folder_changed = os.stat(folder).st_ctime >= start
            for entry in itertools.islice(entries, MOST_ENTRIES):
                if not entry.is_dir():
                    if _is_checkpoint(entry, start, end, folder_changed):
                        return Path(entry.path)
                elif depth < DEEPEST and _may_hold_ours(entry, run):
                    queue.append((entry.path, depth + 1))
        if time.monotonic() > deadline:
            break
    return None
