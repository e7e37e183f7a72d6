"""A run's code and configs as they were when its command was given. Equal files are stored once."""

from __future__ import annotations

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterable, Mapping, NamedTuple, Sequence

from ..errors import Refusal
from ..notes import note
from ..rank.files import read_file
from ..rank.inside.frozen import NOT_STORED, parse_manifest, stamp_of
from .run import CLOSED, STORE, Run
from .source_files import MOST_FILES, TooMany, Walk

LARGEST_FILE = 2_000_000
MOST_BYTES = 200_000_000
SETTLED_SECONDS = 2  # a file that is younger could change again without its times showing it
LATEST = "latest"  # names the last manifest, whose stamps spare the next snapshot from reading


class Snapshot(NamedTuple):
    store: Path
    id: str
    cwd: Path

    def entries(self) -> dict[str, tuple[str, str]]:
        """The digest and the stamp of each real path."""
        try:
            return parse_manifest(read_file(self.store / self.id), os.path.realpath(self.cwd))
        except OSError:
            raise Refusal(f"The snapshot {self.id} is gone from {self.store}.", "Start a new run.") from None

    def digests(self) -> dict[str, str]:
        return {path: digest for path, (digest, _) in self.entries().items() if digest != NOT_STORED}

    def copies(self) -> dict[str, str]:
        return {path: f"{self.store}/{digest}" for path, digest in self.digests().items()}


def snapshot_of(run: Run) -> Snapshot | None:
    return Snapshot(run.store, run.record.snapshot, run.cwd) if run.record.snapshot else None


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _put(store: Path, name: str, data: bytes) -> None:
    scratch = f"{store}/.{name}.{os.getpid()}"
    file = os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0), 0o660)
    try:
        if os.write(file, data) != len(data):
            raise OSError("the disk is full")
    finally:
        os.close(file)
    os.replace(scratch, f"{store}/{name}")


def find_sources(
    roots: Sequence[Path], named: Iterable[Path], left_out: Iterable[Path]
) -> dict[str, os.stat_result | None]:
    """None for a root that is too large to freeze whole."""
    found: dict[str, os.stat_result | None] = {}
    real = sorted({os.path.realpath(root) for root in roots})
    for root in real:
        if any(root.startswith(f"{other}/") for other in real) and any(
            path.startswith(f"{root}/") for path in found
        ):
            continue
        walk = Walk({os.path.realpath(path) for path in left_out})
        try:
            walk.add_tree(root)
            if sum(min(status.st_size, LARGEST_FILE) for status in walk.files.values()) > MOST_BYTES:
                raise TooMany
            found.update(walk.files)
        except TooMany:
            limit = f"{MOST_FILES:,} source files or {MOST_BYTES // 10**6} MB"
            note(f"{root} is past {limit}, so only the script, its imports and its config are frozen")
            found[f"{root}/"] = None
    for path in named:
        with suppress(OSError):
            found[os.path.realpath(path)] = path.stat()
    return found


def take_snapshot(store: Path, cwd: Path, files: Mapping[str, os.stat_result | None]) -> Snapshot:
    store.mkdir(CLOSED, parents=True, exist_ok=True)
    known: dict[str, tuple[str, str]] = {}
    with suppress(OSError, Refusal):
        known = Snapshot(store, (store / LATEST).read_text(), cwd).entries()
    top, settled = f"{os.path.realpath(cwd)}/", time.time() - SETTLED_SECONDS
    lines = []
    for path, status in sorted(files.items()):
        stamp = stamp_of(status) if status else str(time.time())
        digest, known_stamp = known.get(path, (NOT_STORED, ""))
        if not status or status.st_size > LARGEST_FILE or path.endswith(".so"):
            digest = NOT_STORED
        elif stamp != known_stamp:
            digest = _store_file(store, path)
            stamp = stamp if status.st_ctime < settled or digest == NOT_STORED else "new"
        if "\n" not in path:
            lines.append(f"{digest} {stamp} {path[len(top) :] if path.startswith(top) else path}\n")
    manifest = os.fsencode("".join(lines))
    _put(store, digest_of(manifest), manifest)
    _put(store, LATEST, digest_of(manifest).encode())
    if not (store / ".gitignore").exists():
        (store / ".gitignore").write_text("*\n")
    return Snapshot(store, digest_of(manifest), cwd)


def _store_file(store: Path, path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            data = file.readall()
    except OSError:
        return NOT_STORED
    digest = digest_of(data)
    _put(store, digest, data)
    return digest


def changed_since(snapshot: Snapshot, only: Iterable[str] | None = None) -> list[str]:
    """Its files that are now different or gone."""
    entries, changed = snapshot.entries(), []
    for path in entries if only is None else filter(entries.__contains__, only):
        digest, stamp = entries[path]
        try:
            is_same = (
                path.endswith("/") or stamp_of(os.stat(path)) == stamp or digest_of(read_file(path)) == digest
            )
        except OSError:
            is_same = False
        if not is_same:
            changed.append(path)
    return changed


def listed(paths: Sequence[str], cwd: Path, most: int = 5) -> str:
    names = ", ".join(os.path.relpath(path, os.path.realpath(cwd)) for path in paths[:most])
    return f"{names} and {len(paths) - most} more" if len(paths) > most else names


def free_unused(runs_folder: Path, runs: Iterable[Run]) -> None:
    """`runs` is read only after the store has stopped vouching for its files, so a new run is safe."""
    store = runs_folder / STORE
    if not store.is_dir():
        return
    _put(store, LATEST, b"")
    started = (store / LATEST).stat().st_mtime  # on the store's own clock
    manifests: dict[str, Path] = {}
    for run in [part for each in runs for part in (each, *each.trials())]:
        if run.state.is_live and not run.record.snapshot and not run.attempts:
            return  # it is being taken
        names = [run.record.snapshot, *(attempt.snapshot for attempt in run.attempts)]
        manifests.update(dict.fromkeys(filter(None, names), run.cwd))
    used = {".gitignore"} if manifests else set()
    for name, cwd in manifests.items():
        used.update([name, *Snapshot(store, name, cwd).digests().values()])
    for path in store.iterdir():
        with suppress(OSError):
            if path.name not in used and path.stat().st_mtime <= started:
                path.unlink()
    with suppress(OSError):
        store.rmdir()
