"""Handing a run to a process that outlives this one, and stopping it from anywhere."""

from __future__ import annotations

import os
import subprocess
import time
import warnings
from contextlib import suppress
from typing import Sequence

from .. import slurm
from ..errors import Refusal
from ..host import identify_process
from ..plan.job import Job
from ..plan.preview import ADOPT, MIMTRAIN, flags_for, script_for
from ..records.state import Observer, Status
from ..records.store import LIVE, Run


def submit(job: Job, run: Run) -> str:
    run.save(batch=True)
    number = slurm.submit(flags_for(job), script_for(job, run.folder))
    run.submission.write({"job": number})
    return number


def start_in_background(run: Run) -> None:
    with run.supervisor_log.open("ab") as log:
        process = subprocess.Popen(
            [*MIMTRAIN, "adopt"],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env={**os.environ, ADOPT: run.location},
            cwd=run.cwd,
            start_new_session=True,
        )
    # It waits for the end of its stdin, so that the record never has two writers.
    run.save(owner=identify_process(process.pid), batch=False)
    assert process.stdin
    process.stdin.close()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)  # it is meant to outlive us
        del process


def request_stop(runs: Sequence[Run], now: bool) -> None:
    observer = Observer()
    queued = []
    for run in runs:
        if run.data["state"] in LIVE:
            if not run.stop_request.write({"now": now}):
                raise Refusal(
                    f"The record of {run.id} cannot be written.", "Interrupt its mimtrain, or use scancel."
                )
            job = run.submission.read().get("job")
            if job and not run.is_sweep and observer.status(run).state == "pending":
                queued.append(job)
    if queued:
        slurm.cancel(queued)


def stop_run(run: Run, now: bool) -> Status:
    """Returns when it has ended."""
    request_stop([run, *(run.trials() if run.submission.read() else ())], now)
    deadline = time.monotonic() + run.request().grace + 30
    while True:
        with suppress(Refusal):
            run = Run.load(run.location)
        status = Observer().status(run)
        if status.state not in LIVE:
            return status
        if time.monotonic() > deadline:
            raise Refusal(f"Run {run.id} has not stopped.", f"Try `mimtrain stop --now {run.id}`.")
        time.sleep(0.5 if run.submission.read() else 0.05)
