"""What a dry run prints, and what every command ends with."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path
from typing import Any, Mapping, NamedTuple

from ..launchers.slurm import batch_flags, batch_script
from ..records.store import new_id, runs_folder
from .command import Start, build_command, choose_port
from .job import Job

ADOPT = "MIMTRAIN_ADOPT"
MIMTRAIN = [sys.executable, "-m", "mimtrain"]


class Outcome(NamedTuple):
    code: int
    message: str
    is_output: bool = False  # a command or an id for stdout, not a verdict
    signal: str = ""  # the one that interrupted us
    results: Any = None  # a sweep's


def flags_for(job: Job) -> list[str]:
    return batch_flags(job.request, job.place, job.name)


def script_for(job: Job, folder: Path) -> str:
    return batch_script(
        flags_for(job), job.request.cwd, shlex.quote(str(folder)), [*MIMTRAIN, *job.request.words()]
    )


def preview(
    job: Job, folder: Path | None = None, checkpoint: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    folder = folder or runs_folder(job.cwd) / new_id()
    if job.request.detach and job.place.launcher == "slurm":
        return script_for(job, folder).rstrip("\n")
    start = Start(
        folder.name, 1, folder.with_name(".dry-runs") / folder.name, choose_port(job), checkpoint, env or {}
    )
    return build_command(job, start, supervised=False).shell()
