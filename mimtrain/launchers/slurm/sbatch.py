"""Slurm's queue: batch jobs, job arrays and requeues."""

from __future__ import annotations

import os
import shlex
import time
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from ...diagnosis.evidence import Evidence
from ...model.options import Request
from ...model.states import State, StopReason
from ...model.verdict import Verdict
from ..queue import Batch
from . import client, endings
from .batch import batch_script, warning_seconds
from .site import read_site
from .submission import submit

LARGEST_ARRAY = 1000  # Slurm's default highest index
DEFAULT_THROTTLE = 16
INTERRUPTIONS = ("time-limit", "preempted", "cancelled")


def ask_why_it_ended(evidence: Evidence) -> str | None:
    """The name of the cause, if Slurm cut the attempt short."""
    if not evidence.job or evidence.launcher_ended_by_us:
        return None
    name = endings.cause_in(endings.announcements(evidence.launcher_output))
    # A job whose tasks were signalled shows its real state only once it has completed.
    tries = 15 if evidence.signalled_from_outside else 1
    while not name and tries:
        tries -= 1
        entry = (client.queue() or {}).get(evidence.job)
        if not entry or entry.state != "COMPLETING":
            name = endings.cause_in(entry.state) if entry else None
            break
        if tries:
            time.sleep(0.2)
    if name == "cancelled" and endings.cancelled_by_a_failure(evidence):
        return None
    return name


class Sbatch:
    title = "Slurm"

    def script(self, batch: Batch, folder: Path) -> str:
        return batch_script(batch, shlex.quote(str(folder)))

    def submit(self, batch: Batch, folder: Path) -> str:
        return submit(batch.flags, self.script(batch, folder), folder)

    def submit_many(
        self, batch: Batch, folders: Sequence[Path], most_at_once: int | None
    ) -> Iterator[tuple[str, Mapping[Path, str]]]:
        job = None
        for first in range(0, len(folders), LARGEST_ARRAY):
            part = folders[first : first + LARGEST_ARRAY]
            flags = [*batch.flags, f"--array=1-{len(part)}%{most_at_once or DEFAULT_THROTTLE}"]
            if job:  # one array after another, so that the throttle holds for them all
                flags.append(f"--dependency=afterany:{job.partition(';')[0]}")
            script = batch_script(batch._replace(flags=flags), _folder_of_task(part))
            job = submit(flags, script, part[0].parent.parent)
            number, *cluster = job.partition(";")
            yield job, {folder: f"{number}_{index}{''.join(cluster)}" for index, folder in enumerate(part, 1)}

    def after_flags(self, jobs: Sequence[str]) -> list[str]:
        numbers = ":".join(job.partition(";")[0] for job in jobs)
        return [f"--dependency=afterok:{numbers}", "--kill-on-invalid-dep=yes"]

    def cluster_of(self, job: str) -> str:
        return client.cluster_of(job)

    def jobs(self, cluster: str) -> Mapping[str, Verdict] | None:
        entries = client.queue(cluster)
        if entries is None:
            return None
        return {job: endings.standing(job, entry) for job, entry in entries.items()}

    def cluster(self) -> str | None:
        return client.cluster_name()

    def cancel(self, jobs: Sequence[str]) -> bool:
        return client.cancel(jobs)

    def cancel_command(self, jobs: Sequence[str]) -> Sequence[str]:
        return client.cancel_command(jobs)

    def own_job(self) -> str | None:
        return os.environ.get("SLURM_JOB_ID")

    def warning_seconds(self, request: Request) -> float:
        return warning_seconds(read_site(request, is_batch=True)[0])

    def interruption(self, evidence: Evidence, verdict: Verdict) -> Verdict | None:
        name = self._interruption(evidence, verdict)
        return endings.cut_short(self.own_job(), name) if name in INTERRUPTIONS else None

    def _interruption(self, evidence: Evidence, verdict: Verdict) -> str | None:
        if evidence.stop is StopReason.REQUEST:
            return None
        if evidence.stop is StopReason.TIME_LIMIT and verdict.state is State.STOPPED:
            # Some sites send the same warning before a preemption.
            fields = client.job_fields(os.environ["SLURM_JOB_ID"])
            return "preempted" if endings.was_preempted(fields, os.environ) else "time-limit"
        was_signalled = evidence.stop is StopReason.TERM or evidence.signalled_from_outside
        if not was_signalled and verdict.cause_name not in INTERRUPTIONS:
            return None
        # The step's own message does not always tell a requeue from a cancellation.
        if endings.was_preempted(client.job_fields(os.environ["SLURM_JOB_ID"]), os.environ):
            return "preempted"
        name = verdict.cause_name or ask_why_it_ended(evidence)
        if not name and evidence.stop:
            return "cancelled"
        return name

    def requeue(self) -> bool:
        job = os.environ["SLURM_JOB_ID"]
        if endings.was_requeued(client.job_fields(job), os.environ):
            return True
        if "SLURM_ARRAY_TASK_ID" in os.environ:  # the last task's own id would stand for the whole array
            job = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
        return client.requeue(job)


def _folder_of_task(folders: Sequence[Path]) -> str:
    """Shell text that gives each task of an array its folder, through a list that is saved above them."""
    parent = folders[0].parent
    listed = parent.parent / f"array-{time.time_ns()}.txt"
    listed.write_text("".join(f"{folder.name}\n" for folder in folders))
    line = f'"$(sed -n "${{SLURM_ARRAY_TASK_ID}}p" {shlex.quote(str(listed))})"'
    return shlex.quote(f"{parent}/") + line
