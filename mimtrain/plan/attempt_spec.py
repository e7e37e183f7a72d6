"""What differs between two attempts at one job, and the dialect's placeholders that depend on it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Mapping, NamedTuple

from ..codebase.dialect import RANK_PLACEHOLDERS
from ..rank.identity import LOOPBACK, escape
from .job import Job

PLACEHOLDER = re.compile(r"\{(\w+)\}")


class ResumePoint(NamedTuple):
    path: Path | None  # None where the script finds its own
    by_rank: tuple[str, int, str] | None = None  # the path before a rank's number, its digits, and the rest


@dataclass(frozen=True)
class AttemptSpec:
    run: str
    number: int
    folder: Path
    port: int
    resume_from: ResumePoint | None = None
    env: Mapping[str, str] = field(default_factory=dict)


def choose_port(job: Job) -> int:
    return job.request.port or job.launcher.port(job.place)


def _value(name: str, job: Job, attempt: AttemptSpec) -> str:
    # Several mimtrains have several run ids, and agree only on the port.
    group = f"port{attempt.port}" if job.place.is_partial else f"{attempt.run}-{attempt.number}"
    values = {
        "port": attempt.port,
        "run": attempt.run,
        "group": group,
        "stem": job.stem,
        "package": job.program.codebase.name,
        "repeat": job.trial.repeat if job.trial else None,
        "master_addr": job.place.master_addr or LOOPBACK,
        "world_size": job.place.ranks,
        "nodes": job.place.nodes,
    }
    return str(values.get(name, 0))


def filled(text: str, job: Job, attempt: AttemptSpec) -> str:
    """With every placeholder filled, as for rank 0."""
    return PLACEHOLDER.sub(lambda found: _value(found[1], job, attempt), text)


def template(text: str, job: Job, attempt: AttemptSpec) -> str:
    """With the placeholders that differ by rank left for the keeper."""

    def fill(found: re.Match[str]) -> str:
        if found[1] in RANK_PLACEHOLDERS:
            return "@" + found[0]
        return escape(_value(found[1], job, attempt))

    return PLACEHOLDER.sub(fill, text)
