"""What a checkpoint's own bytes tell, without loading it."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterable, Iterator, Sequence

ZIP = b"PK\x03\x04"
PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
NAMES = re.compile(r"checkpoint|ckpt|\.(pth?|safetensors|pkl|bin|h5|npz|pdparams|tar)$")


def _head(path: Path | str, size: int = 4) -> bytes:
    with open(path, "rb") as file:
        return file.read(size)


def whole_checkpoints(paths: Sequence[Path]) -> Iterator[Path]:
    """Newest first, without those that a crash cut off."""
    import zipfile

    for index in reversed(range(len(paths))):
        path = paths[index]
        if ZIP.startswith(_head(path)):
            whole = zipfile.is_zipfile(path)
        else:  # no format to check: a cut-off file is smaller than the one before it
            earlier = [other for other in paths[:index] if other.suffix == path.suffix]
            whole = not earlier or path.stat().st_size >= 0.9 * earlier[-1].stat().st_size
        if whole:
            yield path


def with_training_state(paths: Sequence[Path]) -> list[Path]:
    """Of several series, such as `epoch_N.pth` and `best.pth`, those that hold an optimizer."""
    series = {path: re.sub(r"\d+(\.\d+)?", "N", str(path)) for path in paths}
    if len(set(series.values())) < 2:
        return list(paths)
    # torch writes the pickle first, and does not compress it.
    kept: set[str] = set()
    for path, name in series.items():
        if name not in kept and b"param_groups" in _head(path, 1 << 22):
            kept.add(name)
    return [path for path in paths if series[path] in kept]


def saved_between(start: float, end: float, folders: Iterable[Path], without: Path | None) -> Path | None:
    """Any file from that time that looks like a checkpoint, for scripts that no dialect describes."""
    queue = [(str(folder), 0) for folder in dict.fromkeys(folders)]
    start -= 0.02  # file times come from a coarser clock
    deadline = time.monotonic() + 20
    for folder, depth in queue:
        with suppress(OSError), os.scandir(folder) as entries:
            has_new_files = os.stat(folder).st_mtime >= start
            # A folder with more entries than this is a dataset.
            for _, entry in zip(range(5000), entries):
                if entry.is_dir():
                    if depth < 5 and entry.name[0] != "." and entry.name != "site-packages":
                        queue += [(entry.path, depth + 1)] * (entry.path != str(without))
                    continue
                is_named = NAMES.search(entry.name)
                is_new = (
                    (is_named or has_new_files) and entry.is_file() and start <= entry.stat().st_mtime <= end
                )
                if is_new and (is_named or _head(entry.path).startswith((ZIP, *PICKLES))):
                    return Path(entry.path)
        if time.monotonic() > deadline:
            break
    return None
