"""Whether an attempt is followed by another, here or after a requeue. Pure policies."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple, Sequence

from ..errors import Refusal
from ..model.states import State
from ..model.verdict import Verdict

PORT_RETRIES = 3
# Requeues in a row that saved nothing. Preemption is not the job's fault, so it gets more.
MOST_IDLE_TIME_LIMITS = 2
MOST_IDLE_ATTEMPTS = 10


class Retry(Enum):
    NEW_PORT = auto()
    RESTART = auto()


class Allowance(NamedTuple):
    """What is left of each."""

    ports: int
    restarts: int


class Facts(NamedTuple):
    """Of the attempt that has ended."""

    made_progress: bool = False  # it wrote a checkpoint or a metric
    lost_our_port: bool = False  # the port that we chose for its ranks to meet at was taken


def choose_retry(verdict: Verdict, facts: Facts, left: Allowance) -> Retry | None:
    if verdict.state is not State.FAILED:
        return None
    cause = verdict.cause
    if cause and cause.repeats and not (cause.may_pass and facts.made_progress):
        return None
    if facts.lost_our_port and not facts.made_progress:
        return Retry.NEW_PORT if left.ports else None
    return Retry.RESTART if left.restarts else None


def after_interruption(
    interruption: Verdict, idle_causes: Sequence[str | None], catching_up: bool = False
) -> Verdict:
    """For a batch job that its cluster cut short. A pending verdict asks for a requeue.

    `idle_causes` are those of the latest attempts in a row that saved no checkpoint, this one included.
    """
    if interruption.state is State.STOPPED:
        return interruption
    if list(idle_causes).count("time-limit") < MOST_IDLE_TIME_LIMITS:
        return interruption._replace(state=State.PENDING, next_step="", afterword="It is requeued.")
    next_step = "Raise --time or save more often, then run `mimtrain resume`."
    if catching_up:
        next_step = (
            "The time went on replaying batches already trained. Raise --time, then run `mimtrain resume`."
        )
    return interruption._replace(
        details=[
            f"{MOST_IDLE_TIME_LIMITS} times in a row without saving a checkpoint, so it is not requeued"
        ],
        next_step=next_step,
    )


def not_requeued(verdict: Verdict) -> Verdict:
    """For a pending verdict whose requeue the cluster refused."""
    details = ["and the cluster would not requeue it"]
    return verdict._replace(
        state=State.FAILED, details=details, next_step="Run `mimtrain resume`.", afterword=""
    )


def check_makes_progress(idle_attempts: int, max_restarts: int) -> None:
    if idle_attempts >= MOST_IDLE_ATTEMPTS + max_restarts:
        raise Refusal(
            f"The job was requeued {MOST_IDLE_ATTEMPTS} times without saving a checkpoint.",
            "Save more often, then continue with `mimtrain resume`.",
        )
