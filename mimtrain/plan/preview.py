"""What a dry run prints, and what a batch job runs."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Mapping

from ..launchers.queue import Batch
from ..records.store import new_id, runs_folder
from .attempt_spec import AttemptSpec, ResumePoint, choose_port
from .command import build_command
from .job import Job

SUPERVISOR = [sys.executable, "-m", "mimtrain", "supervise"]


def batch_for(job: Job) -> Batch:
    """With the request's words, so that a pasted script, which has no record, still works."""
    flags = job.launcher.batch_flags(job.place, job.name)
    if job.after_jobs and job.launcher.queue:
        flags += job.launcher.queue.after_flags(job.after_jobs)
    return Batch(flags, job.request.cwd, SUPERVISOR, job.request.words())


def preview(
    job: Job,
    folder: Path | None = None,
    point: ResumePoint | None = None,
    env: Mapping[str, str] | None = None,
) -> str:
    folder = folder or runs_folder(job.cwd) / new_id()
    if job.request.detach and job.launcher.queue:
        return job.launcher.queue.script(batch_for(job), folder).rstrip("\n")
    scratch = folder.with_name(".dry-runs") / folder.name
    attempt = AttemptSpec(folder.name, 1, scratch, choose_port(job), point, env or {})
    return build_command(job, attempt, supervised=False).shell()
