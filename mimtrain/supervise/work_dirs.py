"""A work dir that holds checkpoints is never overwritten unasked."""

from __future__ import annotations

import itertools
import os
import time
from dataclasses import replace
from pathlib import Path

from ..errors import Refusal
from ..notes import note
from ..plan.job import Job
from ..plan.resuming import may_overwrite
from ..rank.mark import read_mark
from ..records import claims
from ..records.outputs import Holdings
from ..records.run import Run
from .admission import describe


def used_refusal(job: Job, holdings: Holdings, name: str) -> Refusal:
    mark = read_mark(holdings.folder)
    resume = (
        f"`mimtrain resume {mark.run}` continues that run" if mark else "`mimtrain resume` continues a run"
    )
    next_step = f"{resume}. For a new one, choose another work dir, or pass --reuse-work-dir to overwrite."
    if "/" in name:
        file = job.program.dialect_file
        next_step += f" If each run makes a folder of its own, put shared_work_dir = true in {file}."
    return Refusal(f"{holdings.folder} already holds checkpoints, such as {name}.", next_step)


def _fresh_sibling(folder: Path) -> Path:
    siblings = (folder.with_name(f"{folder.name}_{number}") for number in itertools.count(2))
    return next(path for path in siblings if not os.path.lexists(path) and not claims.is_claimed(path))


def beside(job: Job, original: Run) -> Job:
    """For a rerun, in a new work dir."""
    folder = original.work_dir
    if job.request.work_dir or not folder or not job.arguments().can_set("work_dir"):
        return job
    sibling = _fresh_sibling(folder if folder != job.cwd else job.cwd / "rerun")
    note(f"work dir {os.path.relpath(sibling, job.cwd)}")
    return replace(job, request=replace(job.request, work_dir=str(sibling)))


def with_fresh_work_dir(job: Job) -> Job:
    """For a script that would name a folder by the time: named here, it is known, and one for all ranks."""
    pattern = job.program.dialect.fresh_work_dir
    if not pattern or job.names_work_dir or not job.arguments().can_set("work_dir"):
        return job
    folder = Path(time.strftime(pattern))
    if (job.cwd / folder).exists() or claims.is_claimed(job.cwd / folder):
        folder = folder.with_name(_fresh_sibling(job.cwd / folder).name)
    note(f"work dir {folder}")
    return replace(job, request=replace(job.request, work_dir=str(folder)))


def with_unused_work_dir(job: Job) -> Job:
    """For a new run: the same job, one that writes beside its used default folder, or a refusal."""
    folder = job.work_dir
    if not folder or not job.request.verb.trains or job.shares_work_dir or may_overwrite(job):
        return job
    if not job.request.dry_run and job.claimed_work_dir:
        claims.refuse_if_claimed(folder)
    blank = Run.blank(folder, job.request)
    describe(blank, job)
    holdings = Holdings(blank)
    saved = holdings.others_saved()
    if not saved:
        return job
    # The mimtrains of one job could not agree on a sibling.
    can_move = job.arguments().can_set("work_dir") and not job.place.is_partial
    if job.names_work_dir or not can_move or folder in [job.cwd, *job.cwd.parents]:
        raise used_refusal(job, holdings, saved[0])
    sibling = _fresh_sibling(folder)
    if job.cwd in sibling.parents:
        sibling = sibling.relative_to(job.cwd)
    note(f"{os.path.relpath(folder, job.cwd)} holds checkpoints, so this run writes to {sibling}")
    return replace(job, request=replace(job.request, work_dir=str(sibling)))
