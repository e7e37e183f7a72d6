"""The folder of a project's runs: making room for one, and finding one."""

from __future__ import annotations

import os
import re
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Iterator

from ..errors import Refusal
from ..folders import state_folder
from ..rank.mark import read_mark
from .run import CLOSED, TRIALS, Run, load_each


def runs_folder(cwd: Path) -> Path:
    moved = os.environ.get("MIMTRAIN_RUNS_DIR")
    return Path(os.path.abspath(cwd / os.path.expanduser(moved))) if moved else cwd / ".mimtrain" / "runs"


def new_id() -> str:
    """Sorts by time."""
    now = time.time()
    return time.strftime("%y%m%d-%H%M%S", time.gmtime(now)) + f"-{int(now % 1 * 0x10000):04x}"


def claim_folder(root: Path) -> Path:
    """A new, empty folder that is named by a new id."""
    root.mkdir(parents=True, exist_ok=True)
    while True:
        with suppress(FileExistsError):
            folder = root / new_id()
            folder.mkdir(CLOSED)
            return folder


def project_runs(cwd: Path) -> Path:
    """The runs folder of this folder, or else of the nearest one above it that has runs."""
    for folder in [cwd, *cwd.parents]:
        if os.path.isdir(runs_folder(folder)):
            return runs_folder(folder)
        if os.path.exists(folder / ".git") or str(folder.parent) == os.path.expanduser("~"):
            break
    return runs_folder(cwd)


def note_launch_folder(root: Path) -> None:
    """A link for each, since appending to one file is not safe on NFS."""
    link = state_folder() / "launched" / f"{zlib.crc32(os.fsencode(root)):08x}-{root.parent.parent.name[:50]}"
    with suppress(OSError):
        link.parent.mkdir(0o700, parents=True, exist_ok=True)
        link.symlink_to(root)


def every_runs_folder(cwd: Path) -> list[Path]:
    known = [Path(os.readlink(link)) for link in (state_folder() / "launched").glob("*") if link.is_symlink()]
    return list(dict.fromkeys([project_runs(cwd), *known]))


def _ids_in(root: Path) -> list[str]:
    try:
        return sorted((name for name in os.listdir(root) if name[0] != "."), reverse=True)
    except (FileNotFoundError, NotADirectoryError):
        return []


def run_ids(cwd: Path) -> list[str]:
    """Newest first."""
    return _ids_in(project_runs(cwd))


def runs_in(root: Path) -> Iterator[Run]:
    top = str(root)
    yield from load_each(f"{top}/{name}" for name in _ids_in(root))


def all_runs(cwd: Path) -> Iterator[Run]:
    return runs_in(project_runs(cwd))


def _by_id(root: Path, wanted: str) -> list[Path]:
    head, is_trial, _ = wanted.partition(".")
    names = _ids_in(root)
    if is_trial and head in names:
        root = root / head / TRIALS
        names = _ids_in(root)
    if wanted in names:
        return [root / wanted]
    ends = [name for name in names if name.endswith(f"-{wanted}")]
    return [root / name for name in ends or names if ends or name.startswith(wanted)]


def find_run(cwd: Path, wanted: str | None) -> Run:
    """By an id, its start or its last four digits, a label, or a work dir; by default the latest."""
    root = project_runs(cwd)
    if not wanted:
        for run in runs_in(root):
            return run
        raise Refusal(f"There are no runs in {root}.", "Go to the folder that you launched from.")
    is_id = re.fullmatch(r"\d{6}-.*|[\da-f]{4}", wanted)
    matches = _by_id(root, wanted) if is_id else []
    matches = matches or [run.folder for run in runs_in(root) if run.label == wanted]
    if not matches and os.path.isdir(cwd / wanted):
        return _run_in(cwd / wanted, cwd)
    if not matches:
        matches = [
            folder
            for each in (every_runs_folder(cwd) if is_id else [root])
            for folder in _by_id(each, wanted)
        ]
    if len(matches) > 1:
        names = ", ".join(folder.name for folder in matches[:5])
        raise Refusal(f"{len(matches)} runs match {wanted}: {names}", "Give a whole id.")
    if not matches:
        raise Refusal(f"There is no run {wanted} in {root}.", "`mimtrain runs` lists them.")
    return Run.load(matches[0])


def _run_in(work_dir: Path, cwd: Path) -> Run:
    mark = read_mark(work_dir)
    if not mark:
        for run in all_runs(cwd):
            if run.work_dir and os.path.realpath(run.work_dir) == os.path.realpath(work_dir):
                return run
        raise Refusal(f"No run is known to have written in {work_dir}.", "`mimtrain runs` lists the runs.")
    sweep, is_trial, _ = mark.run.partition(".")
    here = project_runs(cwd) / sweep / TRIALS / mark.run if is_trial else project_runs(cwd) / mark.run
    for folder in (here, Path(mark.record)):
        if folder.is_dir():
            return Run.load(folder)
    raise Refusal(f"{work_dir} is from run {mark.run}, whose record is gone.", f"It was in {mark.record}.")


def latest_live_run(cwd: Path) -> Run | None:
    from .observer import Observer

    observer = Observer()
    return next((run for run in all_runs(cwd) if observer.status(run).state.is_live), None)
