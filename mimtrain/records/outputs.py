"""Which files in a work dir are this run's own, told by listing it before and after each attempt."""

from __future__ import annotations

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterable, Sequence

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
    kinds = run.data.get("patterns", {}).values() if run.work_dir else ()
    return [pattern for patterns in kinds for pattern in patterns]


def _stored(run: Run, attempt: int) -> dict[str, Any]:
    try:
        return dict(json.loads(_file(run, attempt).read_bytes()))
    except (OSError, ValueError):
        return {}


def note_before(run: Run, attempt: int) -> None:
    with suppress(OSError):
        write_json(
            _file(run, attempt), {"before": listing(run.work_dir, _patterns(run)), "patterns": _patterns(run)}
        )


def _changed(run: Run, stored: dict[str, Any], until: float) -> dict[str, list[int]]:
    changed = {}
    for name, stamp in listing(run.work_dir, _patterns(run)).items() if "before" in stored else ():
        with suppress(OSError):
            if stamp != stored["before"].get(name) and stamp[1] / 1e9 <= until and run.work_dir:
                changed[name] = [*stamp, _fingerprint(run.work_dir / name)]
    return changed


def note_after(run: Run, attempt: int) -> None:
    with suppress(OSError):
        wrote = _changed(run, _stored(run, attempt), float("inf"))
        write_json(_file(run, attempt), {"wrote": wrote, "patterns": _patterns(run)})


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
    if stored.get("patterns", _patterns(run)) != _patterns(run):
        # The dialect was stated afterwards, so only the times can tell.
        found = _changed(run, {"before": {}}, last_sign_of_life(run, attempt))
        started = run.attempts[attempt - 1]["started"]
        return {name: stamp for name, stamp in found.items() if stamp[1] / 1e9 >= started}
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
