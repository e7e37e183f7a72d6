"""Which checkpoint `test` takes."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Sequence

from ..errors import Refusal
from ..notes import note
from ..plan.job import Job
from ..records import checkpoints, outputs
from ..records.store import all_runs


def _own_checkpoints(job: Job) -> Sequence[Path]:
    """Those of this config's latest run that has any."""
    for run in all_runs(job.cwd):
        config = run.record.config
        if run.record.verb.can_resume and config and run.cwd / config == job.config:
            own = outputs.own_files(run, run.record.patterns.checkpoints)
            if own:
                return own
    return []


def with_checkpoint(job: Job) -> Job:
    given, own = job.request.checkpoint, _own_checkpoints(job)
    if given:
        if "://" not in given and not (job.cwd / given).exists():
            raise Refusal(f"There is no checkpoint {given}.", "Leave out -C to take the latest run's.")
        return replace(job, trusts_checkpoint=(job.cwd / given).resolve() in [path.resolve() for path in own])
    latest = next(checkpoints.whole_checkpoints(own), None)
    if not latest:
        raise Refusal(f"No run of {job.stem} in this folder has left a checkpoint.", "Give one with -C FILE.")
    note(f"checkpoint {latest}, from the latest run of this config")
    return replace(job, request=replace(job.request, checkpoint=str(latest)), trusts_checkpoint=True)
