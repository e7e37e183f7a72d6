"""Which files in a work dir are this run's own, told by listing it before and after each attempt."""

from __future__ import annotations

import json
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterable, Iterator, Sequence

from .store import Run, write_json

# After a node's crash: how long a script may have outlived its keeper's last heartbeat.
UNSEEN_SECONDS = 15


def listing(folder: Path | None, patterns: Iterable[str]) -> dict[str, list[int]]:
    """Each file's size and time, by its path from the folder."""
    found = {}
    for pattern in patterns if folder else ():
        assert folder
        for path in folder.glob(pattern):
            with suppress(OSError):
                if path.is_file() and not path.is_symlink():
                    status = path.stat()
                    found[path.relative_to(folder).as_posix()] = [status.st_size, status.st_mtime_ns]
    return found


def _fingerprint(path: Path) -> int:
    """Of the file's end, where a torch checkpoint has the checksums of all its parts."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 65536))
        return zlib.crc32(file.read())


def _file(run: Run, attempt: int) -> Path:
    return Path(run.board(attempt).folder, "outputs.json")


def _patterns(run: Run) -> list[str]:
    return [pattern for patterns in run.data.get("patterns", {}).values() for pattern in patterns]


def _stored(run: Run, attempt: int) -> dict[str, Any]:
    try:
        return dict(json.loads(_file(run, attempt).read_bytes()))
    except (OSError, ValueError):
        return {}


def note_before(run: Run, attempt: int) -> None:
    with suppress(OSError):
        write_json(_file(run, attempt), {"before": listing(run.work_dir, _patterns(run))})


def _changed(run: Run, stored: dict[str, Any], until: float) -> dict[str, list[int]]:
    changed = {}
    for name, stamp in listing(run.work_dir, _patterns(run)).items() if "before" in stored else ():
        with suppress(OSError):
            if stamp != stored["before"].get(name) and stamp[1] / 1e9 <= until and run.work_dir:
                changed[name] = [*stamp, _fingerprint(run.work_dir / name)]
    return changed


def note_after(run: Run, attempt: int) -> None:
    with suppress(OSError):
        write_json(_file(run, attempt), {"wrote": _changed(run, _stored(run, attempt), float("inf"))})


def last_sign_of_life(run: Run, attempt: int) -> float:
    board = run.board(attempt)
    moments = [0.0]
    for rank in run.attempts[attempt - 1]["ranks"]:
        slot = board.report(rank)
        with suppress(OSError):
            moments.append(os.stat(slot.path).st_mtime + (0 if "ended" in slot.read() else UNSEEN_SECONDS))
    return max(moments)


def written_by(run: Run, attempt: int) -> dict[str, list[int]]:
    stored = _stored(run, attempt)
    if "wrote" in stored:
        return dict(stored["wrote"])
    return _changed(run, stored, last_sign_of_life(run, attempt))


def own_files(run: Run, kind: str, attempts: Sequence[int] | None = None) -> list[Path]:
    """The run's `checkpoints`, `dead_ends` or `scalars` that are still as it left them, oldest first."""
    folder = run.work_dir
    present = listing(folder, run.data.get("patterns", {}).get(kind, ()))
    own = {}
    for attempt in attempts or range(1, len(run.attempts) + 1) if present and folder else ():
        assert folder
        for name, (size, changed, fingerprint) in written_by(run, attempt).items():
            now = present.get(name)
            # A copy of the work dir has new times.
            if now and now[0] == size and (now[1] == changed or _fingerprint(folder / name) == fingerprint):
                own[folder / name] = (attempt, changed, len(name), name)
    return sorted(own, key=own.__getitem__)


def has_lost_files(run: Run) -> bool:
    """Whether the run wrote files, and its work dir is no longer there."""
    folder = run.work_dir
    return bool(
        folder and not folder.is_dir() and any(attempt.get("made_work_dir") for attempt in run.attempts)
    )


def whole_checkpoints(paths: Sequence[Path]) -> Iterator[Path]:
    """Newest first, without those that a crash cut off."""
    import zipfile

    for index in reversed(range(len(paths))):
        path = paths[index]
        with path.open("rb") as file:
            head = file.read(4)
        if head.startswith(b"P") or len(head) < 4:
            whole = zipfile.is_zipfile(path) if b"PK\x03\x04".startswith(head) else True
        else:  # no format to check: a cut-off file is smaller than the one before it
            earlier = [other for other in paths[:index] if other.suffix == path.suffix]
            whole = not earlier or path.stat().st_size >= 0.9 * earlier[-1].stat().st_size
        if whole:
            yield path


def saved_since(moment: float, folders: Iterable[Path]) -> Path | None:
    """Any file newer than `moment` that looks like a checkpoint, for scripts that no dialect describes."""
    endings = (".pth", ".pt", ".ckpt", ".safetensors", ".pkl", ".bin", ".h5", ".npz", ".pdparams", ".pth.tar")
    queue = [(str(folder), 0) for folder in dict.fromkeys(folders)]
    deadline = time.monotonic() + 20
    for folder, depth in queue:
        with suppress(OSError), os.scandir(folder) as entries:
            # A folder with more entries than this is a dataset.
            for _, entry in zip(range(5000), entries):
                if entry.is_dir():
                    if depth < 5 and entry.name[0] != "." and entry.name != "site-packages":
                        queue.append((entry.path, depth + 1))
                elif (
                    entry.name.endswith(endings) or "checkpoint" in entry.name or "ckpt" in entry.name
                ) and entry.stat().st_mtime >= moment - 0.02:
                    return Path(entry.path)
        if time.monotonic() > deadline:
            break
    return None
