"""What Slurm's states and messages mean. srun's exit code hides a cancelled, preempted or timed-out job."""

from __future__ import annotations

from typing import Mapping

from ...diagnosis.blame import rank_errors
from ...diagnosis.evidence import Evidence
from ...diagnosis.tracebacks import last_messages, plain_lines
from ...model.causes import known_causes, recognise
from ...model.states import REFUSED, TERMINATED, State
from ...model.verdict import Verdict
from .client import QueueEntry

# Any other state is a live job's, also one that a later Slurm adds.
FAILED = ("TIMEOUT", "FAILED", "OUT_OF_MEMORY", "PREEMPTED", "DEADLINE", "BOOT_FAIL", "NODE_FAIL")
ENDED = (*FAILED, "CANCELLED", "COMPLETED", "REVOKED")
ACTIVE = ("RUNNING", "COMPLETING", "SIGNALING", "STOPPED", "RESIZING", "STAGE_OUT")
# By the name of the cause.
CUT_SHORT = {
    "time-limit": "reached its time limit",
    "preempted": "was preempted",
    "cancelled": "was cancelled",
    "host-memory": "ran out of memory",
}


def standing(job: str, entry: QueueEntry) -> Verdict:
    """Where a batch job stands, for a run whose record has no verdict."""
    if entry.state in ACTIVE:
        return Verdict(State.RUNNING)
    if entry.state not in ENDED:
        return Verdict(State.PENDING, headline="" if entry.reason == "None" else entry.reason)
    if entry.state == "CANCELLED":
        return Verdict(State.STOPPED, TERMINATED, f"Slurm job {job} was cancelled.")
    if entry.state in FAILED:
        return Verdict(State.FAILED, 1, f"Slurm job {job} ended as {entry.state}.")
    return Verdict(State.LOST, None, f"Slurm job {job} ended without a verdict.")


def cut_short(job: str | None, cause_name: str) -> Verdict:
    cause = known_causes()[cause_name]
    state = State.STOPPED if cause_name == "cancelled" else State.FAILED
    headline = f"Slurm job {job} {CUT_SHORT[cause_name]}"
    return Verdict(state, TERMINATED, headline, next_step=cause.next_step, cause=cause)


def cause_in(text: str) -> str | None:
    """The name of the cause, if the text is a state or a message of a job that was cut short."""
    cause = recognise(text)
    return cause.name if cause and cause.name in CUT_SHORT else None


def announcements(output: str) -> str:
    """Slurm's own lines about the end of a job, among the ranks' output."""
    own = [line for line in plain_lines(output) if line.startswith(("slurmstepd", "srun:", "["))]
    return "\n".join(line for line in own if any(word in line for word in ("***", "oom", "revoked")))


def cancelled_by_a_failure(evidence: Evidence) -> bool:
    """srun answers a rank's own failure by cancelling the step."""
    signalled = evidence.signalled_from_outside
    errors = rank_errors(evidence.reports)
    if signalled:
        errors = [error for error in errors if not error.is_victim]
    return bool(errors) and errors[0].rank not in signalled


def refusal_in(output: str) -> Verdict | None:
    lines = last_messages(output)
    cause = recognise("\n".join(lines))
    if not cause or cause.name != "slurm-refusal":
        return None
    headline = f"Slurm refuses this request: {lines[-1].rpartition(': ')[2]}"
    return Verdict(State.FAILED, REFUSED, headline, next_step=cause.next_step, cause=cause)


def was_requeued(fields: Mapping[str, str], env: Mapping[str, str]) -> bool:
    """Whether Slurm has already put the running job, with these fields of `scontrol`, back in the queue."""
    return int(fields.get("Restarts", 0)) > int(env.get("SLURM_RESTART_COUNT", 0))


def was_preempted(fields: Mapping[str, str], env: Mapping[str, str]) -> bool:
    return was_requeued(fields, env) or fields.get("PreemptTime", "None") != "None"
