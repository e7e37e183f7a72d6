"""Questions and requests to Slurm, through its own commands."""

from __future__ import annotations

import os
import re
import shutil
from typing import Iterable, NamedTuple, Sequence

from ...errors import Refusal
from ...host import ask

CANCEL = ("scancel", "--quiet")
WHAT_IT_HAS = "`sinfo -o '%P %D %c %G %l'` shows what it has."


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
    rows = re.findall(r"(?m)^\s*(\S+?)\|(\w+)\|(.*?)\s*$", answer.stdout)
    return {job: QueueEntry(state, reason) for job, state, reason in rows}


def cluster_name() -> str | None:
    found = re.search(r"(?m)^ClusterName *= *(\S+)", ask(["scontrol", "show", "config"]).stdout)
    return found[1] if found else None


def job_fields(job: str) -> dict[str, str]:
    """Empty if Slurm does not answer."""
    return dict(re.findall(r"\b(\w+)=(\S+)", ask(["scontrol", "-o", "show", "job", job]).stdout))


def cancel(jobs: Iterable[str]) -> bool:
    return ask([*CANCEL, *jobs]).returncode == 0


def requeue(job: str) -> bool:
    return ask(["scontrol", "requeue", job]).returncode == 0


def largest_node(partition: str | None) -> int | None:
    """The most GPUs that one node has."""
    argv = ["sinfo", "--noheader", "-o", "%G"]
    if partition:
        argv.append(f"--partition={partition}")
    counts = re.findall(r"gpu(?::[^:,(\s]+)?:(\d+)\b", ask(argv, 5).stdout)
    return max(map(int, counts), default=None)


def outside_any_job() -> dict[str, str]:
    """The environment for a submission: an outer job's variables would be taken as requests."""
    kept = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
    return {name: value for name, value in os.environ.items() if not name.startswith("SLURM") or name in kept}


def _refusal(complaint: str) -> Refusal:
    reason = " ".join(re.sub(r"^\w+: (error: )?", "", line) for line in complaint.strip().splitlines())
    return Refusal(f"Slurm refuses this request: {reason}", WHAT_IT_HAS)


def check_grantable(program: str, flags: Sequence[str]) -> None:
    """Some requests that can never be granted would otherwise wait for ever."""
    if program == "srun":
        answer = ask(["srun", "--test-only", *flags, "true"])
    else:
        answer = ask(["sbatch", "--test-only", *flags, "--wrap=true"], env=outside_any_job())
    if answer.returncode:
        raise _refusal(answer.stderr)


def submit(flags: Sequence[str], script: str) -> str:
    """The flags are repeated here because SBATCH_* variables beat #SBATCH lines."""
    answer = ask(["sbatch", "--parsable", *flags], 120, input=script, env=outside_any_job())
    if answer.returncode:
        raise _refusal(answer.stderr)
    return answer.stdout.split()[-1].split(";")[0]
