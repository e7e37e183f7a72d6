"""What a run's first rank was seen to make and write, which tells its files in a folder that others use."""

from __future__ import annotations

from pathlib import Path

from ..rank.inside.witness import MADE, WROTE
from .run import Run, load_each


def made_folders(run: Run) -> set[str]:
    """Those under the launch folder or the work dir."""
    return _seen(run, MADE)


def event_files(run: Run) -> set[str]:
    """Those that it wrote. Each TensorBoard writer starts its own, so none has an earlier run's numbers."""
    return {path for path in _seen(run, WROTE) if "tfevents" in Path(path).name}


def written_alone(run: Run) -> set[str]:
    """The files that it wrote, and that no other trial of its sweep did."""
    files = _seen(run, WROTE)
    if run.is_trial:
        for other in load_each(str(folder) for folder in run.folder.parent.iterdir() if folder != run.folder):
            files -= _seen(other, WROTE)
    return files


def _seen(run: Run, kind: str) -> set[str]:
    if not run.attempts:
        return set()
    then = run.record.request["cwd"]  # it may have moved since
    paths = set()
    for number, attempt in enumerate(run.attempts, 1):
        for path in run.attempt_folder(number).seen(attempt.ranks[0], kind):
            if path.startswith(f"{then}/") and "/." not in path[len(then) :]:
                paths.add(f"{run.cwd}{path[len(then) :]}")
            elif run.work_dir and run.work_dir in Path(path).parents:
                paths.add(path)
    return paths
