"""Which files in a work dir are this run's own, told by listing it before and after each attempt."""

from __future__ import annotations

import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Iterable, Mapping, Sequence

from ..rank.message import Message
from .run import Run, write_message

# After a node's crash: how long a script may have outlived its keeper's last heartbeat.
UNSEEN_SECONDS = 15


class Outputs(Message):
    patterns: Sequence[str] | None = None
    before: Mapping[str, list[int]] | None = None
    wrote: Mapping[str, list[int]] | None = None


def listing(folder: Path | None, patterns: Iterable[str]) -> dict[str, list[int]]:
    """Each file's size and time, by its path from the folder."""
    found: dict[str, list[int]] = {}
    if not folder:
        return found
    for pattern in patterns:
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
    return Path(run.attempt_folder(attempt).path, "outputs.json")


def _patterns(run: Run) -> list[str]:
    return run.record.patterns.all() if run.work_dir else []


def _stored(run: Run, attempt: int) -> Outputs:
    try:
        return Outputs.decode(_file(run, attempt).read_bytes())
    except (OSError, ValueError):
        return Outputs()


def note_before(run: Run, attempt: int) -> None:
    with suppress(OSError):
        before = listing(run.work_dir, _patterns(run))
        write_message(_file(run, attempt), Outputs(before=before, patterns=_patterns(run)))


def _changed(run: Run, before: Mapping[str, list[int]] | None, until: float) -> dict[str, list[int]]:
    if before is None or not run.work_dir:
        return {}
    changed = {}
    for name, stamp in listing(run.work_dir, _patterns(run)).items():
        with suppress(OSError):
            if stamp != before.get(name) and stamp[1] / 1e9 <= until:
                changed[name] = [*stamp, _fingerprint(run.work_dir / name)]
    return changed


def note_after(run: Run, attempt: int) -> None:
    with suppress(OSError):
        wrote = _changed(run, _stored(run, attempt).before, float("inf"))
        write_message(_file(run, attempt), Outputs(wrote=wrote, patterns=_patterns(run)))


def last_sign_of_life(run: Run, attempt: int) -> float:
    folder = run.attempt_folder(attempt)
    moments = [0.0]
    for rank in run.attempts[attempt - 1].ranks:
        unseen = 0 if folder.report(rank).has_ended else UNSEEN_SECONDS
        with suppress(OSError):
            moments.append(os.stat(folder.report_slot(rank).path).st_mtime + unseen)
    return max(moments)


def written_by(run: Run, attempt: int) -> Mapping[str, list[int]]:
    stored = _stored(run, attempt)
    if stored.patterns not in (None, _patterns(run)):
        # The dialect was stated afterwards, so only the times can tell.
        found = _changed(run, {}, last_sign_of_life(run, attempt))
        started = run.attempts[attempt - 1].started
        return {name: stamp for name, stamp in found.items() if stamp[1] / 1e9 >= started}
    if stored.wrote is not None:
        return stored.wrote
    return _changed(run, stored.before, last_sign_of_life(run, attempt))


def own_files(run: Run, patterns: Sequence[str], attempts: Sequence[int] | None = None) -> list[Path]:
    """The run's files that are still as it left them, oldest first."""
    folder = run.work_dir
    present = listing(folder, patterns)
    if not present or not folder:
        return []
    own = {}
    for attempt in attempts or range(1, len(run.attempts) + 1):
        for name, (size, changed, fingerprint) in written_by(run, attempt).items():
            now = present.get(name)
            # A copy of the work dir has new times.
            if now and now[0] == size and (now[1] == changed or _fingerprint(folder / name) == fingerprint):
                own[folder / name] = (attempt, changed, len(name), name)
    return sorted(own, key=own.__getitem__)


def has_lost_files(run: Run) -> bool:
    """Whether the run wrote files, and its work dir is no longer there."""
    folder = run.work_dir
    return bool(folder and not folder.is_dir() and any(attempt.made_work_dir for attempt in run.attempts))
