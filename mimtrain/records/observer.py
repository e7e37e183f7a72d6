"""Where a run really stands: what its record says, held against its supervisor or its batch job."""

from __future__ import annotations

import os
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Mapping

from .. import launchers
from ..errors import Refusal
from ..host import ProcessId, lived_at
from ..launchers.queue import Queue
from ..model.states import TERMINATED, State
from ..model.verdict import Verdict
from .record import Submission
from .run import RECORD, Run

ASK_EVERY = 31
SILENT_FOR_TOO_LONG = 90  # seconds without a heartbeat from another host
# A sweep with no supervisor is in the first of these states that one of its trials is in.
SWEEP_STATES = (State.RUNNING, State.PENDING, State.UNKNOWN, State.FAILED, State.LOST, State.STOPPED)


def queue_of(run: Run) -> Queue:
    """For a run that has a batch job."""
    queue = launchers.named(run.record.launcher).queue
    assert queue
    return queue


def _is_fresh(heartbeat: Path | str) -> bool:
    with suppress(OSError):
        return time.time() - os.stat(heartbeat).st_mtime < SILENT_FOR_TOO_LONG
    return False


def is_alive(process: ProcessId | None, heartbeat: Path) -> bool:
    """On another host, a process is known only by a file that it keeps touching."""
    if process and process.is_on_this_host:
        return process.is_alive()
    return _is_fresh(heartbeat)


def _a_rank_is_alive(run: Run) -> bool:
    """One outlives a killed supervisor for as long as it takes to save."""
    if not run.attempts:
        return False
    folder = run.attempt_folder(len(run.attempts))
    for rank in run.attempts[-1].ranks:
        report = folder.report(rank)
        if not report.is_running:
            continue
        if report.host != socket.gethostname():
            if _is_fresh(folder.report_slot(rank).path):
                return True
        elif any(lived_at(pid, report.written) for pid in (report.keeper, report.pid) if pid):
            return True
    return False


class Observer:
    """Asks a cluster at most twice a minute, however many runs it is shown and however often."""

    def __init__(self) -> None:
        self._answers: dict[tuple[Queue, str], Mapping[str, Verdict] | None] = {}
        self._answered_at = 0.0
        self._clusters: dict[Queue, str | None] = {}

    def _jobs(self, queue: Queue, cluster: str) -> Mapping[str, Verdict] | None:
        if time.monotonic() - self._answered_at > ASK_EVERY:
            self._answers.clear()
        if (queue, cluster) not in self._answers:
            self._answers[queue, cluster] = queue.jobs(cluster)
            self._answered_at = time.monotonic()
        return self._answers[queue, cluster]

    def status(self, run: Run) -> Verdict:
        """The headline is a pending run's reason, or an ended one's whole verdict."""
        status = self._status(run)
        if status.state.is_live or not run.state.is_live:
            return status
        run.reload()  # it may have ended well between our read and our look for its supervisor
        return self._status(run)

    def _status(self, run: Run) -> Verdict:
        record = run.record
        if not record.state.is_live:
            return run.verdict()
        submission = run.submission()
        if submission and run.is_sweep:
            return self._of_trials(run)
        if submission:
            return self._of_batch_run(run, submission)
        if is_alive(record.owner, run.folder / RECORD):
            return Verdict(record.state, None, record.verdict)
        if _a_rank_is_alive(run):
            return Verdict(State.RUNNING, None, "its supervisor was killed, and its ranks are still stopping")
        if run.stop_request():
            return Verdict(State.STOPPED, TERMINATED, "stopped")
        return Verdict(State.LOST, None, "Its supervisor was killed. `mimtrain resume` continues it.")

    def of_job(self, launcher: str, submission: Submission) -> Verdict:
        """What the cluster says. A job that it does not list has ended only if it would have listed it."""
        queue = launchers.named(launcher).queue
        assert queue
        job = f"{queue.title} job {submission.job}"
        if submission.user != os.getuid():
            return Verdict(State.UNKNOWN, None, f"{job} is another user's")
        named = queue.cluster_of(submission.job)
        jobs = self._jobs(queue, named)
        if jobs is None:
            return Verdict(State.UNKNOWN, None, f"{queue.title} did not answer")
        status = jobs.get(submission.job, Verdict(State.LOST, None, f"{job} ended without a verdict."))
        if status.state.is_live or named or not submission.cluster:
            return status
        if queue not in self._clusters:
            self._clusters[queue] = queue.cluster()
        if self._clusters[queue] != submission.cluster:
            return Verdict(State.UNKNOWN, None, f"{job} is on cluster {submission.cluster}")
        return status

    def _of_batch_run(self, run: Run, submission: Submission) -> Verdict:
        status = self.of_job(run.record.launcher, submission)
        if (
            status.state is State.UNKNOWN
            and run.state is State.RUNNING
            and is_alive(run.record.owner, run.folder / RECORD)
        ):
            return Verdict(State.RUNNING)
        if status.state is State.PENDING and run.state is State.RUNNING and run.attempts:
            # The answer may be older than the job's start.
            has_just_started = time.time() - run.attempts[-1].started < ASK_EVERY and _a_rank_is_alive(run)
            return Verdict(State.RUNNING) if has_just_started else status
        if status.state.is_live or status.state is State.STOPPED:
            return status
        if run.stop_request():
            return Verdict(
                State.STOPPED, TERMINATED, f"{queue_of(run).title} job {submission.job} was cancelled."
            )
        after = run.record.request.get("after")
        if (
            after and not run.attempts and status.state is State.LOST
        ):  # the cluster has forgotten cancelling it
            return Verdict(State.STOPPED, TERMINATED, f"stopped, since run {after} did not succeed")
        return status._replace(log=str(run.supervisor_log))

    def _of_trials(self, sweep: Run) -> Verdict:
        states = {
            self.status(trial).state
            for trial in sweep.trials()
            if sweep.stop_request() or not trial.is_settled
        }
        for state in SWEEP_STATES:
            if state in states:
                return Verdict(state, None if state.is_live else 1)
        return Verdict(State.SUCCEEDED, 0)


def is_live(run: Run) -> bool:
    return Observer().status(run).state.is_live


def refuse_unless_ended(run: Run) -> None:
    status = Observer().status(run)
    if status.state is State.UNKNOWN:
        raise Refusal(
            f"Run {run.id} may not have ended: {status.headline}.",
            "Try again where and when its owner can ask its cluster.",
        )
    if status.state.is_live:
        why = f": {status.headline}" if status.headline else ""
        raise Refusal(f"Run {run.id} has not ended{why}.", f"`mimtrain stop {run.id}` stops it.")
