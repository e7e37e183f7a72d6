"""Runs a sweep's trials in a cluster's queue, where each supervises itself."""

from __future__ import annotations

import subprocess
import time
from collections import deque
from contextlib import suppress
from typing import Sequence

from ..errors import Refusal
from ..launchers.queue import Queue
from ..model.states import State
from ..plan.job import Job
from ..plan.preview import batch_for
from ..records.observer import Observer
from ..records.run import Run, load_each
from ..supervise import detach
from .grid import most_at_once
from .progress import SAME_FAILURES, Change, Progress
from .ranking import results, save_csv
from .scheduler import Task

# Runs the command after it if its stdin ends without a word, as it does when we are killed.
GUARD = ("sh", "-c", 'read -r _ || exec "$@"', "sh")
SECONDS_PER_TRIAL = 0.25  # between two looks at every record
LONGEST_PAUSE = 30


def submit(queue: Queue, job: Job, sweep: Run, runs: Sequence[Run]) -> list[str]:
    """All of the trials or none. Returns the submissions' ids."""
    # The last point goes early, since only its failure can show that the whole grid fails.
    by_folder = {run.folder: run for run in [*runs[: SAME_FAILURES - 1], runs[-1], *runs]}
    cluster = queue.cluster()
    for run in runs:
        run.record.batch = True
        run.save()
    batch = batch_for(job)._replace(arguments=())  # each trial has a record
    submissions = []
    try:
        for submission, tasks in queue.submit_many(batch, list(by_folder), most_at_once(job)):
            submissions.append(submission)
            for folder, task in tasks.items():
                by_folder[folder].note_batch_job(task, cluster)
    except BaseException:
        if submissions:
            queue.cancel(submissions)
        raise
    sweep.note_batch_job(",".join(submissions), cluster)
    return submissions


class QueueExecutor:
    def __init__(self, queue: Queue, job: Job, sweep: Run) -> None:
        self.queue = queue
        self.job = job
        self.sweep = sweep
        self.unended: list[Run] = []
        self.guard: subprocess.Popen[bytes] | None = None
        self.stopped_now: bool | None = None  # None until it is told to stop
        self.observer = Observer()
        self.look_at = 0.0

    @property
    def is_busy(self) -> bool:
        return bool(self.unended)

    def take(self, waiting: deque[Task]) -> None:
        if not waiting:
            return
        runs = [task.run for task in waiting]
        submissions = submit(self.queue, self.job, self.sweep, runs)
        waiting.clear()
        self.unended = runs
        cancel = [*GUARD, *self.queue.cancel_command(submissions)]
        self.guard = subprocess.Popen(cancel, stdin=subprocess.PIPE, start_new_session=True)

    def changes(self) -> list[Change]:
        time.sleep(0.5)
        if time.monotonic() < self.look_at and self.stopped_now is None:
            return []
        self.look_at = time.monotonic() + min(SECONDS_PER_TRIAL * len(self.unended), LONGEST_PAUSE)
        changes, unended = [], []
        for run in self.unended:
            run.reload()
            status = self.observer.status(run)
            if status.state.is_live:
                unended.append(run)
            if run.state is State.RUNNING or not status.state.is_live:
                changes.append(Change(run, status))
        self.unended = unended
        return changes

    def stop(self, now: bool) -> None:
        if now != self.stopped_now:
            self.stopped_now = now
            detach.request_stop(self.unended, now)

    def close(self) -> None:
        if self.guard:
            self.guard.communicate(b"" if self.unended else b"done\n")


def after_trial(trial: Run) -> None:
    """A detached sweep has no process of its own, so each trial does its share as it ends."""
    with suppress(Refusal):
        sweep = Run.load(trial.sweep_folder)
        if trial.state is State.FAILED:
            _stop_if_all_fail(sweep.trials())
        later_first = load_each(str(sweep.trial_folder(key)) for key in reversed(sweep.record.trials))
        if not any(run.state.is_live and not run.stop_request() for run in later_first):
            save_csv(results(sweep))


def _stop_if_all_fail(runs: Sequence[Run]) -> None:
    progress = Progress([run.trial for run in runs])
    for run in runs:
        if not run.state.is_live:
            progress.count(run.trial, run.verdict())
    if progress.common_failure():
        detach.request_stop([run for run in runs if run.state is State.PENDING], now=False)
