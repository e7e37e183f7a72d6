"""The folder of a project's runs: making room for one, and finding one."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterator

from ..errors import Refusal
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


def run_ids(cwd: Path) -> list[str]:
    """Newest first."""
    try:
        return sorted((name for name in os.listdir(runs_folder(cwd)) if name[0] != "."), reverse=True)
    except (FileNotFoundError, NotADirectoryError):
        return []


def all_runs(cwd: Path) -> Iterator[Run]:
    root = runs_folder(cwd)
    return load_each(f"{root}/{name}" for name in run_ids(cwd))


def find_run(cwd: Path, wanted: str | None) -> Run:
    """By an id, the start of one, or a work dir; by default the latest."""
    root = runs_folder(cwd)
    if not wanted:
        for run in all_runs(cwd):
            return run
        raise Refusal(f"There are no runs in {root}.", "Go to the folder that you launched from.")
    head, is_trial, _ = wanted.partition(".")
    names = run_ids(cwd)
    if is_trial and head in names:
        root = root / head / TRIALS
        names = sorted(os.listdir(root)) if root.is_dir() else []
    matches = [wanted] if wanted in names else [name for name in names if name.startswith(wanted)]
    if len(matches) != 1 and os.path.isdir(cwd / wanted):
        return _run_in(cwd / wanted, cwd)
    if len(matches) > 1:
        raise Refusal(
            f"{len(matches)} runs start with {wanted}: {', '.join(matches[:5])}", "Type more of the id."
        )
    if not matches:
        raise Refusal(f"There is no run {wanted} in {root}.", "`mimtrain runs` lists them.")
    return Run.load(root / matches[0])


def _run_in(work_dir: Path, cwd: Path) -> Run:
    mark = read_mark(work_dir)
    if not mark:
        for run in all_runs(cwd):
            if run.work_dir and os.path.realpath(run.work_dir) == os.path.realpath(work_dir):
                return run
        raise Refusal(f"No run is known to have written in {work_dir}.", "`mimtrain runs` lists the runs.")
    sweep, is_trial, _ = mark.run.partition(".")
    here = runs_folder(cwd) / sweep / TRIALS / mark.run if is_trial else runs_folder(cwd) / mark.run
    for folder in (here, Path(mark.record)):
        if folder.is_dir():
            return Run.load(folder)
    raise Refusal(f"{work_dir} is from run {mark.run}, whose record is gone.", f"It was in {mark.record}.")


def latest_live_run(cwd: Path) -> Run | None:
    from .observer import Observer

    observer = Observer()
    return next((run for run in all_runs(cwd) if observer.status(run).state.is_live), None)
