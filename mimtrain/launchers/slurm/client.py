"""Questions and requests to Slurm, through its own commands."""

from __future__ import annotations

import os
import re
import shutil
import time
from typing import Iterable, Iterator, NamedTuple, Sequence

from ...errors import Refusal
from ...host import ask
from ...notes import note

PATIENCE = 120  # seconds for a controller that does not answer
NO_ANSWER = re.compile(
    r"(?i)timed out|unable to contact|zero bytes|temporarily un|connection (refused|failure)|standby mode"
)
OUT_OF_SERVICE = re.compile(r"down|drain|fail|maint|reboot|reserved|inval|unknown|\*")
WHAT_IT_HAS = "`sinfo -o '%P %D %c %G %l'` shows what it has."


class QueueEntry(NamedTuple):
    state: str
    reason: str


class Node(NamedTuple):
    state: str
    gres: str


def pauses() -> Iterator[None]:
    """Once for each try, with a growing pause between them, for as long as a controller is waited for."""
    deadline, pause = time.monotonic() + PATIENCE, 2
    while True:
        yield
        if time.monotonic() + pause > deadline:
            return
        time.sleep(pause)
        pause = min(2 * pause, 30)


def cluster_of(job: str) -> str:
    """sbatch names a job on another cluster `JOB;CLUSTER`, and so do we. Empty for this machine's own."""
    return job.partition(";")[2]


def on_cluster(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def require(program: str) -> None:
    if not shutil.which(program):
        raise Refusal(
            f"{program} is not on PATH.", "Run this on a Slurm login node, or load the site's module."
        )


def squeue(fields: str, *flags: str) -> list[list[str]] | None:
    """This user's jobs, those that ended in the last minutes too. None if Slurm does not answer."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    answer = ask(["squeue", "--noheader", "--me", "--all", "--states=all", *flags, "-o", fields], env=env)
    if answer.returncode:
        return None
    rows = [line.strip().split("|", fields.count("|")) for line in answer.stdout.splitlines()]
    return [row for row in rows if len(row) > fields.count("|")]


def queue(cluster: str = "") -> dict[str, QueueEntry] | None:
    rows = squeue("%i|%T|%r", "--array", *on_cluster(cluster))
    if rows is None:
        return None
    return {f"{job};{cluster}".rstrip(";"): QueueEntry(state, reason) for job, state, reason in rows}


def cluster_name() -> str | None:
    found = re.search(r"(?m)^ClusterName *= *(\S+)", ask(["scontrol", "show", "config"]).stdout)
    return found[1] if found else None


def job_fields(job: str) -> dict[str, str]:
    """Empty if Slurm does not answer."""
    return dict(re.findall(r"\b(\w+)=(\S+)", ask(["scontrol", "-o", "show", "job", job]).stdout))


def cancel_command(jobs: Sequence[str]) -> list[str]:
    """For jobs of one cluster."""
    return ["scancel", "--quiet", *on_cluster(cluster_of(jobs[0])), *(job.partition(";")[0] for job in jobs)]


def cancel(jobs: Iterable[str]) -> bool:
    return ask(cancel_command(list(jobs))).returncode == 0


def requeue(job: str) -> bool:
    for _ in pauses():
        answer = ask(["scontrol", "requeue", job])
        if not NO_ANSWER.search(answer.stderr):
            return answer.returncode == 0
    return False


def nodes_of(partition: str | None) -> list[Node]:
    """By default the default partition's. Empty if Slurm does not answer."""
    argv = ["sinfo", "--noheader", "--Node", "-o", "%N|%P|%T|%G"]
    if partition:
        argv.append(f"--partition={partition}")
    rows = [line.split("|") for line in ask(argv, 15).stdout.splitlines() if line.count("|") == 3]
    if not partition:
        rows = [row for row in rows if row[1].endswith("*")] or rows
    return list({name: Node(state, gres) for name, _, state, gres in rows}.values())


def outside_any_job() -> dict[str, str]:
    """The environment for a submission: an outer job's variables would be taken as requests."""
    kept = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
    return {name: value for name, value in os.environ.items() if not name.startswith("SLURM") or name in kept}


def refusal(complaint: str) -> Refusal:
    reason = " ".join(re.sub(r"^\w+: (error: )?", "", line) for line in complaint.strip().splitlines())
    return Refusal(f"Slurm refuses this request: {reason}", WHAT_IT_HAS)


def check_grantable(program: str, flags: Sequence[str], partition: str | None, count: int) -> None:
    """Some requests that can never be granted would otherwise wait for ever. `count` is of nodes."""
    command = ["true"] if program == "srun" else ["--wrap=true"]
    answer = ask([program, "--test-only", *flags, *command], env=outside_any_job())
    if not answer.returncode or NO_ANSWER.search(answer.stderr):
        return
    if re.search(r"(?i)node.* not available|nodes are busy", answer.stderr):
        # The test leaves out nodes that a real job would wait for.
        nodes = nodes_of(partition)
        resting = [node for node in nodes if OUT_OF_SERVICE.search(node.state)]
        if resting and count <= len(nodes):
            note(f"{len(resting)} node(s) are drained or down, and the job may wait for them")
            return
    raise refusal(answer.stderr)
