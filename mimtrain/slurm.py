"""Questions and requests to Slurm, through its own commands."""

from __future__ import annotations

import os
import re
import shutil
from typing import Iterable, NamedTuple, Sequence

from .errors import Refusal
from .host import ask

WAITING = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "SUSPENDED")
ACTIVE = (*WAITING, "RUNNING", "COMPLETING", "SIGNALING", "STOPPED")


class QueueEntry(NamedTuple):
    state: str
    reason: str


def require(program: str) -> None:
    if not shutil.which(program):
        raise Refusal(
            f"{program} is not on PATH.", "Run this on a Slurm login node, or load the site's module."
        )


def queue() -> dict[str, QueueEntry] | None:
    """This user's jobs, those that ended in the last minutes too. None if Slurm does not answer."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    answer = ask(
        ["squeue", "--noheader", "--me", "--all", "--array", "--states=all", "-o", "%i|%T|%r"], env=env
    )
    if answer.returncode:
        return None
    rows = [line.strip().split("|", 2) for line in answer.stdout.splitlines()]
    return {row[0]: QueueEntry(*row[1:]) for row in rows if len(row) == 3}


def job_field(job: str, name: str) -> str:
    found = re.search(rf"\b{name}=(\S+)", ask(["scontrol", "-o", "show", "job", job]).stdout)
    return found[1] if found else ""


def cancel(jobs: Iterable[str]) -> bool:
    return ask(["scancel", "--quiet", *jobs]).returncode == 0


def requeue(job: str) -> bool:
    return ask(["scontrol", "requeue", job]).returncode == 0


def largest_node(partition: str | None) -> int | None:
    """The most GPUs that one node has."""
    answer = ask(["sinfo", "--noheader", "-o", "%G", *([f"--partition={partition}"] if partition else [])], 5)
    return max(map(int, re.findall(r"gpu(?::[^:,(\s]+)?:(\d+)\b", answer.stdout)), default=None)


def outside_any_job() -> dict[str, str]:
    """The environment for a submission: an outer job's variables would be taken as requests."""
    kept = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
    return {name: value for name, value in os.environ.items() if not name.startswith("SLURM") or name in kept}


def _refuse(complaint: str) -> Refusal:
    reason = " ".join(re.sub(r"^\w+: (error: )?", "", line) for line in complaint.strip().splitlines())
    return Refusal(f"Slurm refuses this request: {reason}", "`sinfo -o '%P %D %c %G %l'` shows what it has.")


def check_grantable(program: str, flags: Sequence[str]) -> None:
    """Some requests that can never be granted would otherwise wait for ever."""
    if program == "srun":
        answer = ask(["srun", "--test-only", *flags, "true"])
    else:
        answer = ask(["sbatch", "--test-only", *flags, "--wrap=true"], env=outside_any_job())
    if answer.returncode:
        raise _refuse(answer.stderr)


def submit(flags: Sequence[str], script: str) -> str:
    """The flags are repeated here because SBATCH_* variables beat #SBATCH lines."""
    answer = ask(["sbatch", "--parsable", *flags], 120, input=script, env=outside_any_job())
    if answer.returncode:
        raise _refuse(answer.stderr)
    return answer.stdout.split()[-1].split(";")[0]
