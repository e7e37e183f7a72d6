"""Handing a run to a process that outlives this one, and stopping it from anywhere."""

from __future__ import annotations

import subprocess
import time
import warnings
from typing import Sequence

from ..errors import Refusal
from ..host import identify_process
from ..model.states import TERMINATED, State
from ..model.verdict import Verdict
from ..notes import note
from ..plan.job import Job
from ..plan.preview import SUPERVISOR, batch_for
from ..records import claims
from ..records.observer import Observer, queue_of
from ..records.run import Run

PLACE_SECONDS = 30  # a record that cannot be written never shows it


def hand_over(job: Job, run: Run) -> None:
    """To the launcher's queue if it has one, else to the background."""
    queue = job.launcher.queue
    try:
        if not queue:
            _start_in_background(run, awaits_its_place=job.request.queue)
            return
        run.record.batch = True
        run.save()
        number = queue.submit(batch_for(job), run.folder)
    except Refusal as refusal:
        run.ask_to_stop(now=True)  # for a job that began although its submission got no answer
        run.change_state(Verdict.refused(refusal))
        raise
    run.note_batch_job(number, queue.cluster())
    if job.claimed_work_dir and run.state.is_live:
        claims.update(job.claimed_work_dir, run)
    note(f"submitted as {queue.title} job {number}")


def _start_in_background(run: Run, awaits_its_place: bool) -> None:
    with run.supervisor_log.open("ab") as log:
        process = subprocess.Popen(
            [*SUPERVISOR, run.location],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=run.cwd,
            start_new_session=True,
        )
    # It waits for the end of its stdin, so that the record never has two writers at once.
    run.record.owner = identify_process(process.pid)
    run.save()
    assert process.stdin
    process.stdin.close()
    if awaits_its_place:
        _await_its_place(run, process)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)  # it is meant to outlive us
        del process


def _await_its_place(run: Run, supervisor: subprocess.Popen[bytes]) -> None:
    """Or the next command could get into the queue first."""
    give_up = time.monotonic() + PLACE_SECONDS
    while supervisor.poll() is None and time.monotonic() < give_up:
        run.reload()
        if run.state is not State.PENDING or run.record.verdict:
            return
        time.sleep(0.02)


def request_stop(runs: Sequence[Run], now: bool) -> None:
    """Ask each run's supervisor, and take those that have none yet out of their queue."""
    observer = Observer()
    queued: dict[str, Run] = {}
    for run in runs:
        if not run.state.is_live:
            continue
        if not run.ask_to_stop(now):
            raise Refusal(
                f"The record of {run.id} cannot be written.", "Interrupt its mimtrain, or cancel its job."
            )
        job = run.batch_job()
        if job and not run.is_sweep and observer.status(run).state is State.PENDING:
            queued[job] = run
    if queued and queue_of(next(iter(queued.values()))).cancel(list(queued)):
        for job, run in queued.items():
            _note_stopped(
                run, Verdict(State.STOPPED, TERMINATED, f"{queue_of(run).title} job {job} was cancelled.")
            )


def _note_stopped(run: Run, verdict: Verdict) -> None:
    """For a run that has no supervisor to say so, and for readers who cannot ask its cluster."""
    run.reload()
    if run.state.is_live:
        run.change_state(verdict)


def stop_run(run: Run, now: bool) -> Verdict:
    """Returns when it has ended."""
    is_batch = run.batch_job() is not None
    request_stop([run, *run.trials()] if is_batch else [run], now)
    deadline = time.monotonic() + run.request().grace + 30
    observer = Observer()
    while True:
        run.reload()
        status = observer.status(run)
        if status.state is State.STOPPED:
            _note_stopped(run, status)
        if not status.state.is_live:
            return status
        if status.state is State.UNKNOWN:
            raise Refusal(
                f"Run {run.id} was asked to stop, but {status.headline}.", "It stops when it next runs."
            )
        if time.monotonic() > deadline:
            raise Refusal(f"Run {run.id} has not stopped.", f"Try `mimtrain stop --now {run.id}`.")
        time.sleep(0.5 if is_batch else 0.05)
