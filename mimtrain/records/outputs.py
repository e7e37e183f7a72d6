"""Which files in a work dir are a run's own, told by listing it before and after each attempt."""

from __future__ import annotations

import math
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Iterable, Mapping, Sequence

from ..rank.files import read_file
from ..rank.mark import MARK, inodes_of, read_mark
from . import checkpoints, claims
from .checkpoints import Checkpoint
from .listing import Listing, Stamp, files_in, listing, matched_part, matcher_for, pointed_at
from .record import Outputs, Prints
from .run import Run, write_message
from .witnessed import event_files, made_folders, written_alone

# After a node's crash: how long a script may have outlived its keeper's last heartbeat.
UNSEEN_SECONDS = 15
PRINTED_BYTES = 65536


def _checksum(path: Path, size: int) -> int | None:
    """Of the bytes before `size`. The end of a torch checkpoint has the checksums of all its parts."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, size - PRINTED_BYTES))
            return zlib.crc32(file.read(min(size, PRINTED_BYTES)))
    except OSError:
        return None


def prints_of(folder: Path, files: Listing) -> Prints:
    """What recognises each file later, also in a copy of the work dir."""
    return {
        name: [stamp.size, stamp.modified, _checksum(folder / name, stamp.size) or 0]
        for name, stamp in files.items()
    }


def _is_same(path: Path, stamp: Stamp, printed: Sequence[int] | None) -> bool:
    if not printed:
        return False
    size, modified, checksum = printed
    return stamp.size == size and (stamp.modified == modified or _checksum(path, size) == checksum)


def _file(run: Run, attempt: int) -> Path:
    return Path(run.attempt_folder(attempt).path, "outputs.json")


def _stored(run: Run, attempt: int) -> Outputs:
    try:
        return Outputs.decode(read_file(_file(run, attempt)))
    except (OSError, ValueError):
        return Outputs()


def last_sign_of_life(run: Run, attempt: int) -> float:
    folder = run.attempt_folder(attempt)
    moments = [0.0]
    for rank in run.attempts[attempt - 1].ranks:
        with suppress(OSError):
            moments.append(os.stat(folder.report_slot(rank).path).st_mtime)
    return max(moments) + _unseen_seconds(run, attempt)


def _unseen_seconds(run: Run, attempt: int) -> float:
    reports = map(run.attempt_folder(attempt).report, run.attempts[attempt - 1].ranks)
    return UNSEEN_SECONDS if any(report.is_running or report.lost for report in reports) else 0


class Holdings:
    """A run's work dir as it is now, from one walk."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.folder = run.work_dir or run.cwd
        self.patterns = run.record.patterns
        self.present = listing(run.work_dir, self.patterns, run.cwd)
        self.made = made_folders(run)
        if run.work_dir:
            outside = filter(self._is_outside, self.made)
            self.present.update(files_in(outside, self.patterns.scalars, self.folder))
        else:
            self.present = files_in(self.made, self.patterns.all(), self.folder)
        self.present.update(self._events_elsewhere())
        self.mark = read_mark(self.folder)
        self.own: dict[str, int] = {}  # the last attempt that wrote each
        self.doubtful: set[str] = set()  # changed while the run lived, or its own and changed since
        self._outputs: dict[int, Outputs] = {}
        for attempt in range(1, len(run.attempts) + 1):
            self._account_for(attempt)

    def _is_outside(self, path: str) -> bool:
        return not self.run.work_dir or self.folder not in [Path(path), *Path(path).parents]

    def _events_elsewhere(self) -> Listing:
        """In a folder that every run logs to, such as accelerate's `logs`."""
        written = set(filter(self._is_outside, event_files(self.run)))
        found = files_in(set(map(os.path.dirname, written)), self.patterns.scalars, self.folder)
        return {name: stamp for name, stamp in found.items() if str(self.folder / name) in written}

    def _account_for(self, attempt: int) -> None:
        outputs = self._outputs[attempt] = self._complete(_stored(self.run, attempt), attempt)
        self.doubtful.update(outputs.doubtful)
        for name, printed in (outputs.wrote or {}).items():
            if name in self.present and _is_same(self.folder / name, self.present[name], printed):
                self.own[name] = attempt
            else:
                self.doubtful.add(name)

    def _complete(self, stored: Outputs, attempt: int) -> Outputs:
        """With what the attempt's supervisor did not live to note, or had no patterns for."""
        known = self.patterns.all() if stored.patterns is None else stored.patterns
        unlisted: Listing = {}
        if set(self.patterns.all()) - set(known):
            matcher, started = matcher_for(known), self.run.attempts[attempt - 1].started - 0.02
            for name, stamp in self.present.items():
                if not os.path.isabs(name) and not matched_part(name, matcher) and stamp.touched >= started:
                    unlisted[name] = stamp
        if stored.before is None and not unlisted:
            return stored
        changed = dict(unlisted)
        if stored.before is not None:
            for name, stamp in self.present.items():
                if [stamp.size, stamp.modified] != stored.before.get(name) and not self.is_inherited(name):
                    changed[name] = stamp
        until = self._last_write(attempt)
        had_company = self.run.record.shares_work_dir and claims.had_company(self.folder, self.run)
        if had_company:
            if self.made:  # what is in other folders is then the neighbour's
                changed = {
                    name: changed[name] for name in changed if str((self.folder / name).parent) in self.made
                }
            else:
                until = -math.inf
        in_common = changed if had_company or not self.run.work_dir else filter(os.path.isabs, changed)
        others_logs = self._others_logs(in_common)
        own = {
            name: stamp
            for name, stamp in changed.items()
            if stamp.touched <= until and name not in others_logs
        }
        wrote = {**(stored.wrote or {}), **prints_of(self.folder, own)}
        doubtful = [*stored.doubtful, *(name for name in changed if name not in own)]
        return Outputs(patterns=self.patterns.all(), wrote=wrote, doubtful=doubtful)

    def _others_logs(self, names: Iterable[str]) -> set[str]:
        """Making a folder does not keep others out: trials that start in one second share TensorBoard's."""
        matcher = matcher_for(self.patterns.scalars)
        logs = {name for name in names if matched_part(name, matcher) == name}
        alone = written_alone(self.run) if logs else set()
        return {name for name in logs if str(self.folder / name) not in alone}

    def _last_write(self, attempt: int) -> float:
        """What changed in the work dir after this moment is not the attempt's."""
        run, mark = self.run, self.mark
        if attempt == len(run.attempts) and run.is_supervised_here:
            return math.inf
        if not mark or (mark.run, mark.attempt) != (run.id, attempt):
            return last_sign_of_life(run, attempt)
        with suppress(OSError):
            if mark.inodes == inodes_of(self.folder, self.folder / MARK):
                return (self.folder / MARK).stat().st_ctime + _unseen_seconds(run, attempt)
        return math.inf  # a copy, whose times say nothing, and which no other run has marked

    def seal(self) -> None:
        """Write down what each attempt that has ended wrote, while that can still be told."""
        for attempt, outputs in self._outputs.items():
            if outputs != _stored(self.run, attempt):
                with suppress(OSError):
                    write_message(_file(self.run, attempt), outputs)

    def note_start_of(self, attempt: int) -> None:
        before = {name: [stamp.size, stamp.modified] for name, stamp in self.present.items()}
        with suppress(OSError):
            write_message(_file(self.run, attempt), Outputs(before=before, patterns=self.patterns.all()))

    def is_inherited(self, name: str) -> bool:
        return _is_same(self.folder / name, self.present[name], self.run.record.inherited.get(name))

    def inherited_bytes(self, name: str) -> int:
        """Of a log that the run found there, and appended to."""
        size, _, checksum = self.run.record.inherited.get(name, (0, 0, 0))
        return size if size and _checksum(self.folder / name, size) == checksum else 0

    def inherit(self) -> None:
        """Let the run overwrite whatever is here and is not its own."""
        others = {name: stamp for name, stamp in self.present.items() if name not in self.own}
        self.run.record.inherited = {**self.run.record.inherited, **prints_of(self.folder, others)}

    @property
    def targets(self) -> list[str]:
        """The files that the work dir's pointers name."""
        found = (pointed_at(self.folder, pointer, self.run.cwd) for pointer in self.patterns.pointers)
        return [name for name in found if name]

    def _saved(self, names: Iterable[str]) -> list[str]:
        matcher, targets = matcher_for([*self.patterns.checkpoints, *self.patterns.dead_ends]), self.targets
        return sorted(name for name in names if name in targets or matched_part(name, matcher))

    def own_saved(self) -> list[str]:
        """Every file of a checkpoint, also of one that cannot be resumed from."""
        return self._saved(self.own)

    def others_saved(self) -> list[str]:
        """Those that the run cannot account for. In a shared work dir, other runs' own folders are none."""
        others = (name for name in self.present if name not in self.own and not self.is_inherited(name))
        if self.run.record.shares_work_dir:
            return self._saved(self.doubtful.intersection(others))
        return self._saved(others)

    def own_series(self) -> list[list[Checkpoint]]:
        found = checkpoints.group(self.folder, self.own, self.patterns.checkpoints, self.targets)
        for checkpoint in found:
            checkpoint.ranks = len(self.run.attempts[checkpoint.attempt - 1].ranks)
        return checkpoints.in_series(found)

    def own_logs(self) -> list[str]:
        """In the order in which they were written."""
        matcher = matcher_for(self.patterns.scalars)
        names = [name for name in self.own if matched_part(name, matcher) == name]
        # Each of Hugging Face's states has the whole history, and a file of results has the last word.
        states = sorted(
            (name for name in names if name.endswith("trainer_state.json")),
            key=lambda name: self.present[name].size,
        )
        names = [name for name in names if name not in states[:-1]]
        return sorted(
            names,
            key=lambda name: (self.own[name], name.endswith("results.json"), checkpoints.step_of(name), name),
        )

    def written_by(self, attempt: int) -> Mapping[str, Sequence[int]]:
        return self._outputs[attempt].wrote or {}

    def saved_by(self, attempt: int) -> bool:
        return bool(self._saved(self.written_by(attempt)))


def has_lost_files(run: Run) -> bool:
    """Whether the run wrote files, and its work dir is no longer there."""
    folder = run.work_dir
    if not folder or folder.is_dir():
        return False
    return any(attempt.made_work_dir for attempt in run.attempts)
