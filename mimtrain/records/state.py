"""A run's true state: what its record says, held against its supervisor or its Slurm job."""

from __future__ import annotations

import functools
import os
import socket
import time
from contextlib import suppress
from typing import Any, NamedTuple

from .. import slurm
from ..errors import Refusal
from ..host import identify_process
from .store import LIVE, Run

SILENT_FOR_TOO_LONG = 90  # seconds without a heartbeat from another host


class Status(NamedTuple):
    state: str
    exit_code: int | None
    detail: str  # the verdict, or why a job waits


def _is_alive(run: Run) -> bool:
    owner: dict[str, Any] = run.data.get("owner") or {}
    if owner.get("host") == socket.gethostname():
        now: dict[str, Any] = identify_process(owner["pid"]) or {}
        return bool(now and abs(now["born"] - owner["born"]) < 1.1)
    with suppress(OSError):
        return time.time() - os.stat(run.folder / "run.json").st_mtime < SILENT_FOR_TOO_LONG
    return False


class Observer:
    """Asks Slurm once at most, however many runs it is shown."""

    @functools.cached_property
    def queue(self) -> dict[str, slurm.QueueEntry] | None:
        return slurm.queue()

    def status(self, run: Run) -> Status:
        status = self._status(run)
        if status.state in LIVE or run.data["state"] not in LIVE:
            return status
        # It may have ended well between our reading the record and our looking for its supervisor.
        with suppress(Refusal):
            run.data = Run.load(run.location).data
        return self._status(run)

    def _status(self, run: Run) -> Status:
        data = run.data
        if data["state"] not in LIVE:
            return Status(data["state"], data.get("exit_code"), data.get("verdict", ""))
        job = run.submission.read().get("job")
        if job and run.is_sweep:
            return self._array(run)
        if job:
            return self._batch(run, job)
        if _is_alive(run):
            return Status(data["state"], None, "")
        if run.stop_request.read():
            return Status("stopped", 143, "stopped")
        return Status("lost", None, "Its supervisor was killed. `mimtrain resume` continues it.")

    def _batch(self, run: Run, job: str) -> Status:
        if self.queue is None:
            waits = run.data["state"] == "pending"
            state = "pending" if waits else "running" if _is_alive(run) else "lost"
            return Status(state, None, "Slurm did not answer")
        state, reason = self.queue.get(job, ("", ""))
        if state in slurm.WAITING:
            return Status("pending", None, reason if reason != "None" else "")
        if state in slurm.ACTIVE:
            return Status("running", None, "")
        if state == "CANCELLED" or run.stop_request.read():
            return Status("stopped", 143, f"Slurm job {job} was cancelled.")
        if state in ("TIMEOUT", "FAILED", "OUT_OF_MEMORY", "PREEMPTED", "DEADLINE", "BOOT_FAIL"):
            return Status("failed", 1, f"Slurm job {job} ended as {state}. Log: {run.supervisor_log}")
        return Status("lost", None, f"Slurm job {job} ended without a verdict. Log: {run.supervisor_log}")

    def _array(self, sweep: Run) -> Status:
        states = {self.status(trial).state for trial in sweep.trials()}
        state = next(
            (state for state in ("running", "pending", "failed", "lost", "stopped") if state in states), None
        )
        return Status(state or "succeeded", None if state in LIVE else int(bool(state)), "")


def is_live(run: Run) -> bool:
    return Observer().status(run).state in LIVE
