"""Submitting through a controller that may take a job and not say so."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Sequence

from ...errors import Refusal
from ...host import ask
from ...notes import note
from . import client
from .batch import TICKET
from .site import parse_flags


def _cluster_asked_for(flags: Sequence[str]) -> str:
    named = [flag.value for flag in parse_flags(flags, "") if flag.words[0].startswith(("-M", "--cluster"))]
    return named[-1] if named else os.environ.get("SBATCH_CLUSTERS", "")


def _find(script: Path, cluster: str) -> list[str] | None:
    """The jobs that run this file. None if Slurm does not answer."""
    rows = client.squeue("%F|%o", *client.on_cluster(cluster))
    if rows is None:
        return None
    return [f"{job};{cluster}".rstrip(";") for job, command in rows if command.endswith(script.name)]


def submit(flags: Sequence[str], text: str, folder: Path) -> str:
    """Each try has a script file of its own, and its job runs only while that file exists.

    The flags are repeated here because SBATCH_* variables beat #SBATCH lines.
    """
    unanswered: Path | None = None
    for _ in client.pauses():
        if unanswered:
            found = _find(unanswered, _cluster_asked_for(flags))
            if found:
                return found[0]
            if found is None:
                continue
            unanswered.unlink()
        script = folder / f"batch-{time.time_ns()}.sh"
        script.write_text(text, errors="surrogateescape")
        env = {**client.outside_any_job(), TICKET: str(script)}
        answer = ask(["sbatch", "--parsable", *flags, str(script)], 120, env=env)
        if not answer.returncode:
            return answer.stdout.split()[-1]
        if not client.NO_ANSWER.search(answer.stderr):
            script.unlink()
            raise client.refusal(answer.stderr)
        note("Slurm does not answer: waiting for it")
        unanswered = script
    assert unanswered
    unanswered.unlink()
    raise Refusal("Slurm does not answer. If it takes the job later, the job does nothing.", "Try again.")
