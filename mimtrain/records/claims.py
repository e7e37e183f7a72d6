"""Which run is using a folder.

Claims are numbered files in a folder beside it, where every user and host that shares the work dir sees
them, and where they do not make the work dir before its script has. Only one contender can create the next
number. A claim has enough in it to tell whether its run lives, should the record be gone or closed.
"""

from __future__ import annotations

import hashlib
import os
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator

from ..errors import Refusal
from ..host import identify_process
from ..rank.files import read_file
from ..rank.mark import claims_name, read_mark
from .observer import Observer, is_alive
from .record import Claim
from .run import Run, write_message

BEING_WRITTEN_SECONDS = 5
MET = ".met"  # beside a claim on a shared folder: another run was there at the same time


def _places(work_dir: Path) -> list[Path]:
    """The second is for a work dir whose parent is read-only."""
    real = Path(os.path.realpath(work_dir))
    digest = hashlib.sha256(os.fsencode(real)).hexdigest()[:32]
    return [real.parent / claims_name(real.name), Path(tempfile.gettempdir(), claims_name(digest))]


def _claims(*places: Path) -> dict[Path, Claim]:
    found = {}
    for place in places:
        with suppress(OSError):
            for name in filter(str.isdecimal, os.listdir(place)):
                found[place / name] = _read(place / name)
    return found


def _read(entry: Path) -> Claim:
    try:
        return Claim.decode(read_file(entry))
    except (OSError, ValueError, TypeError, AttributeError):
        return Claim()


def _record(location: str, run_id: str) -> Run | None:
    with suppress(Refusal):
        run = Run.load(location)
        if run.id == run_id:
            return run
    return None


def _is_held(entry: Path, claim: Claim) -> bool:
    if claim.spent:
        return False
    if not claim.owner:
        with suppress(OSError):
            return time.time() - entry.stat().st_mtime < BEING_WRITTEN_SECONDS
        return False
    run = _record(claim.record, claim.run)
    if run:
        return Observer().status(run).state.is_live
    if claim.submission:
        return Observer().of_job(claim.launcher, claim.submission).state.is_live
    return is_alive(claim.owner, entry)


def _held_by_others(places: list[Path], own: str | None) -> dict[Path, Claim]:
    others = {entry: claim for entry, claim in _claims(*places).items() if claim.record != own}
    return {entry: claim for entry, claim in others.items() if _is_held(entry, claim)}


def marked_run(work_dir: Path) -> Run | None:
    """The one that the work dir names, if its record can be read and it is about this very folder."""
    mark = read_mark(work_dir)
    run = _record(mark.record, mark.run) if mark else None
    if run and run.work_dir and os.path.realpath(run.work_dir) == os.path.realpath(work_dir):
        return run
    return None


def _user_of(work_dir: Path, own: Run | None) -> Claim | None:
    location = own.location if own else None
    for claim in _held_by_others(_places(work_dir), location).values():
        return claim
    marked = marked_run(work_dir)
    if marked and marked.location != location and Observer().status(marked).state.is_live:
        return _claim_for(marked)
    return None


def is_claimed(work_dir: Path) -> bool:
    return _user_of(work_dir, None) is not None


def refuse_if_claimed(work_dir: Path, own: Run | None = None) -> None:
    claim = _user_of(work_dir, own)
    if not claim:
        return
    next_step = "Choose another work dir."
    if claim.cwd:
        next_step = f"Choose another work dir, or run `mimtrain stop {claim.run}` in {claim.cwd}."
    raise Refusal(f"Run {claim.run} is still using {work_dir}.", next_step)


def _claim_for(run: Run) -> Claim:
    return Claim(
        run=run.id,
        record=run.location,
        cwd=str(run.cwd),
        owner=run.record.owner,
        launcher=run.record.launcher,
        submission=run.submission(),
    )


def _add(place: Path, claim: Claim, seen: dict[Path, Claim]) -> Path | None:
    """The number after those `seen`. None if another contender came first."""
    with suppress(FileExistsError):
        place.mkdir(parents=True)
        with suppress(OSError):  # whoever may make the work dir may claim it
            place.chmod(place.parent.stat().st_mode)
    entry = place / str(max((int(entry.name) for entry in seen), default=0) + 1)
    try:
        with entry.open("x") as file:
            file.write(claim.encode())
    except (FileExistsError, FileNotFoundError):
        return None
    with suppress(OSError):
        entry.chmod(0o644)
    return entry


def _own_entry(work_dir: Path, run: Run) -> Path | None:
    claims = _claims(*_places(work_dir))
    return next((entry for entry, claim in claims.items() if claim.record == run.location), None)


def _take_in(place: Path, work_dir: Path, run: Run) -> Path:
    for _ in range(100):
        seen = _claims(place)
        if not run.record.shares_work_dir:
            refuse_if_claimed(work_dir, run)
        entry = _own_entry(work_dir, run)
        if entry:
            write_message(entry, _claim_for(run))
            return entry
        entry = _add(place, _claim_for(run), seen)
        if entry:
            return entry
    raise OSError(f"{place} cannot be used")


def take(work_dir: Path, run: Run) -> Path | None:
    """Or bring the run's own claim up to date. A shared work dir is never refused.

    Returns the claim's file, which its owner keeps touching for other hosts to see.
    """
    for place in _places(work_dir):
        try:
            entry = _take_in(place, work_dir, run)
        except OSError:
            continue
        others = _held_by_others(_places(work_dir), run.location)
        if others and run.record.shares_work_dir:
            for each in [entry, *others]:
                with suppress(OSError):
                    each.with_suffix(MET).touch()
        elif others:  # numbers start again after a release, so a slow contender can get one too
            entry.unlink(missing_ok=True)
            raise Refusal(f"Another run has just begun to use {work_dir}.", "Choose another work dir.")
        return entry
    return None


def update(work_dir: Path, run: Run) -> None:
    """After the run has got a batch job."""
    entry = _own_entry(work_dir, run)
    if entry:
        with suppress(OSError):
            write_message(entry, _claim_for(run))


def had_company(work_dir: Path, run: Run) -> bool:
    entry = _own_entry(work_dir, run)
    return entry is not None and entry.with_suffix(MET).exists()


def release(work_dir: Path, run: Run) -> None:
    """With the claims that killed runs left, unless those still say who met in a shared folder."""
    for place in _places(work_dir):
        for entry, claim in _claims(place).items():
            is_spent = not run.record.shares_work_dir and claim.run != run.id and not _is_held(entry, claim)
            if claim.record == run.location or is_spent:
                with suppress(OSError):
                    entry.with_suffix(MET).unlink(missing_ok=True)
                    entry.unlink()
        with suppress(OSError):
            place.rmdir()


@contextmanager
def reopening(run: Run) -> Iterator[None]:
    """Of two commands that would reopen one record, this lets one in."""
    place = run.folder / "claims"
    seen = _claims(place)
    entry = None
    if not any(_is_held(*each) for each in seen.items()):
        entry = _add(place, Claim(owner=identify_process(os.getpid())), seen)
    if not entry:
        raise Refusal(
            f"Run {run.id} has not ended: another command is starting it.", "`mimtrain runs` shows it."
        )
    try:
        yield
    finally:
        write_message(entry, Claim(spent=True))  # its number stays taken
