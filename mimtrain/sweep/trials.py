"""Each trial's record: a new one, or the one that an earlier command left."""

from __future__ import annotations

import itertools
import os
import shutil
from dataclasses import replace
from pathlib import Path

from ..model.states import State
from ..model.trial import Trial
from ..plan.job import Job
from ..records.outputs import Holdings, has_lost_files
from ..records.run import RECORD, Run
from ..supervise.admission import create_run, reopen
from ..supervise.continuation import Continuation
from ..supervise.going_on import Way
from .scheduler import Task


def _in_folder(job: Job, work_dir: str) -> Job:
    return replace(job, trial=Trial.from_json({**vars(job.trial), "work_dir": work_dir}))


def _new_task(job: Job, folder: Path) -> Task:
    first = job.assigned_work_dir
    if first and (job.cwd / first).exists():  # earlier files are left alone
        names = (f"{first}-{number}" for number in itertools.count(2))
        job = _in_folder(job, next(name for name in names if not (job.cwd / name).exists()))
    return Task(job, create_run(job, folder))


def _can_go_on(job: Job, run: Run) -> bool:
    """In its own folder, without writing over anything."""
    found = Continuation(job, Holdings(run))
    return found.way.is_open and not (found.way is Way.FROM_THE_START and found.latest.cut_off)


def copy_trial(earlier: Run, folder: Path) -> None:
    """For a grid that shares a point with another, which keeps its own record."""
    Holdings(earlier).seal()
    shutil.copytree(earlier.folder, folder)
    run = Run.load(folder)
    run.record.id = folder.name
    run.save()


def open_trial(job: Job, folder: Path) -> Task | None:
    """None if it has already succeeded, or was pruned."""
    if not (folder / RECORD).exists():
        return _new_task(job, folder)
    run = Run.load(folder)
    job = replace(
        job, trial=Trial.from_json({**vars(job.trial), "point": run.trial.point})
    )  # it may have been sampled
    earlier = run.trial.work_dir
    if earlier and job.assigned_work_dir:
        place = os.path.join(os.path.dirname(job.assigned_work_dir), os.path.basename(earlier))
        job = _in_folder(job, place)
        if place != earlier:  # the sweep's folder has moved
            run.record.work_dir = place
            run.record.trial = job.trial
            run.save()
    # Deleting a trial's work dir asks for it to be run again.
    was_deleted = has_lost_files(run)
    if run.state in (State.SUCCEEDED, State.PRUNED) and not was_deleted:
        return None
    if was_deleted or (earlier and run.attempts and not _can_go_on(job, run)):
        shutil.rmtree(folder)
        return _new_task(job, folder)
    run.record.snapshot = job.snapshot.id if job.snapshot else None
    reopen(run, job)
    return Task(job, run)
