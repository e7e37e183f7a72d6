"""Inside a batch job: whether an interrupted attempt goes back to the queue."""

from __future__ import annotations

import itertools
import os

from .. import slurm
from ..errors import Refusal
from ..model.causes import known_causes
from ..records import outputs
from ..records.store import Run
from .blame import Ending
from .signals import Signals
from .verdict import Verdict, cut_short, slurm_cause

# Requeues in a row that saved nothing. Preemption is not the job's fault, so it gets more.
MOST_IDLE_TIME_LIMITS = 2
MOST_IDLE_ATTEMPTS = 10


def own_job() -> str:
    return os.environ["SLURM_JOB_ID"]


def _idle_attempts(run: Run) -> list[str | None]:
    """The causes of the latest attempts in this job that saved no checkpoint, newest first."""
    numbers = [
        number for number, attempt in enumerate(run.attempts, 1) if attempt.get("slurm_job") == own_job()
    ]
    idle = itertools.takewhile(lambda n: not outputs.own_files(run, "checkpoints", [n]), reversed(numbers))
    return [run.attempts[number - 1].get("cause") for number in idle]


def refuse_without_progress(run: Run) -> None:
    if len(_idle_attempts(run)) >= MOST_IDLE_ATTEMPTS + run.request().max_restarts:
        raise Refusal(
            f"The job was requeued {MOST_IDLE_ATTEMPTS} times without saving a checkpoint.",
            "Save more often, then continue with `mimtrain resume`.",
        )


def has_given_up(signals: Signals, verdict: Verdict) -> bool:
    return signals.in_batch and verdict.kind in ("time-limit", "preempted")


def _interruption(ending: Ending, verdict: Verdict) -> str:
    if ending.stop == "warning" and verdict.state == "stopped":
        return "time-limit"
    signalled = ending.stop == "TERM" or any("outside_signal" in report for report in ending.reports.values())
    if ending.stop == "stop" or not (signalled or verdict.kind in ("time-limit", "preempted", "cancelled")):
        return ""
    # The step's own message does not always tell a requeue from a cancellation.
    restarts = int(slurm.job_field(own_job(), "Restarts") or 0)
    if restarts > int(os.environ.get("SLURM_RESTART_COUNT", 0)):
        return "preempted"
    if slurm.job_field(own_job(), "PreemptTime") not in ("", "None"):
        return "preempted"
    cause = verdict.cause or slurm_cause(ending)
    return cause.name if cause else "cancelled" if ending.stop else ""


def reconsider(run: Run, ending: Ending, verdict: Verdict) -> Verdict:
    """A `pending` verdict asks for a requeue."""
    name = _interruption(ending, verdict)
    if name not in ("time-limit", "preempted", "cancelled"):
        return verdict
    verdict = cut_short(own_job(), known_causes()[name])
    headline = verdict.text.splitlines()[0]
    run.attempts[-1]["cause"] = name
    if name == "cancelled":
        return verdict
    if _idle_attempts(run).count("time-limit") >= MOST_IDLE_TIME_LIMITS:
        why = f"{headline} {MOST_IDLE_TIME_LIMITS} times without saving a checkpoint, and is not requeued"
        return verdict._replace(
            text=f"{why}\nNext: Raise --time or save more often, then run `mimtrain resume`."
        )
    return verdict._replace(state="pending", text=f"{headline}, and is requeued")


def go_back_to_queue(run: Run, verdict: Verdict) -> Verdict:
    """Last of all, since Slurm answers by ending this process."""
    already = int(slurm.job_field(own_job(), "Restarts") or 0) > int(os.environ.get("SLURM_RESTART_COUNT", 0))
    name = own_job()
    if "SLURM_ARRAY_TASK_ID" in os.environ:  # the last task's own id would stand for the whole array
        name = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    if already or slurm.requeue(name):
        return verdict
    text = verdict.text.replace(
        "and is requeued", "and Slurm would not requeue it\nNext: Run `mimtrain resume`."
    )
    run.save(state="failed", exit_code=verdict.code, verdict=text)
    return verdict._replace(state="failed", text=text)
