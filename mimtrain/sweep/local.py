"""Runs a sweep's trials over this machine's devices, each supervised by a thread."""

from __future__ import annotations

import contextvars
import queue
import threading
from collections import deque
from dataclasses import replace
from typing import Sequence

from ..launchers.local import device_pool
from ..model.states import State, StopReason
from ..model.verdict import Verdict
from ..notes import listening, note
from ..plan.job import Job
from ..rank.system import usable_cores
from ..records.run import Run
from ..supervise.leasing import Claimant, Holding
from ..supervise.signals import Signals
from ..supervise.supervisor import Supervisor
from ..warm.client import Servers
from .grid import most_at_once
from .pool import Pool
from .progress import Change
from .scheduler import Task
from .trial_run import supervise_trial, with_point


def make_pool(job: Job, trials: int) -> Pool:
    request, place = job.request, job.place
    devices = [] if request.gpus == 0 else device_pool(request, job.program.dialect)
    most = most_at_once(job)
    if request.port or place.is_remote:
        most = 1
    elif not most and not devices:
        most = max(1, usable_cores() // place.ranks)
    pool = Pool(devices, place.gpus or 1, request.runs_per_gpu, most)
    pool.size = min(pool.size, max(1, trials))
    return pool


def on_devices(job: Job, devices: Sequence[str], pool: Pool, leases: Sequence[str] = ()) -> Job:
    place = replace(job.place, threads=max(1, usable_cores() // (pool.size * job.place.ranks)))
    if devices:
        place = replace(place, devices=devices, leases=leases, narrowed=job.program.dialect.sets_cuda_devices)
    return replace(job, place=place)


class LocalExecutor:
    def __init__(self, pool: Pool, sweep: Run, signals: Signals) -> None:
        self.claimant = Claimant(sweep.id, list(pool.load), pool.each)
        self.waits_its_turn = sweep.request().queue
        self.is_in_line = False
        self.has_yielded = False  # to a run that waited, which it must not then share with
        self.said: set[str] = set()
        self.pool = pool
        self.signals = signals
        self.servers = Servers()
        self.news: queue.SimpleQueue[Change] = queue.SimpleQueue()

    @property
    def is_busy(self) -> bool:
        return self.pool.leases > 0 or self.is_in_line

    def take(self, waiting: deque[Task]) -> None:
        self.is_in_line = False
        if not waiting:
            self.claimant.leave_queue()
        while waiting and (free := self.pool.with_room()) is not None:
            holding = self._holding(waiting[0].run, free)
            if not holding:
                self.is_in_line = True
                return
            task, devices = waiting.popleft(), self.pool.lend(holding.devices)
            job = on_devices(with_point(task.job, task.run), devices, self.pool, holding.names)
            self.news.put(Change(task.run, Verdict(State.RUNNING), devices))
            context = contextvars.copy_context()
            threading.Thread(
                target=context.run, args=(self._supervise, Task(job, task.run), devices, holding)
            ).start()

    def _holding(self, trial: Run, free: Sequence[str]) -> Holding | None:
        """Each trial joins the back of the queue. A sweep shares only if it could otherwise run nothing."""
        if not self.pool.each:
            return Holding([], trial.id)
        holding = self.claimant.take_in_turn(trial.id, free)
        self.has_yielded = self.has_yielded or self.claimant.is_behind_others
        line = ""
        if not holding and not self.pool.leases:
            line = f"waiting: {self.claimant.reason}"
            if not self.waits_its_turn and not self.has_yielded:
                holding = self.claimant.take_now(trial.id, free)
                line = f"sharing {'; '.join(holding.shared_with)}; --queue would wait"
        if line and line.split()[0] not in self.said:
            self.said.add(line.split()[0])
            note(line)
        return holding

    def _supervise(self, task: Task, devices: Sequence[str], holding: Holding) -> None:
        verdict = Verdict(State.LOST, 1, "mimtrain was interrupted")
        try:
            with listening(None):
                verdict = supervise_trial(
                    Supervisor(task.job, task.run, self.signals, self.servers, is_quiet=True)
                )
        finally:
            holding.release()
            self.news.put(Change(task.run, verdict, devices))

    def changes(self) -> list[Change]:
        try:
            change = self.news.get(timeout=0.25 if self.is_in_line else 0.1)
        except queue.Empty:
            return []
        if not change.status.state.is_live:
            self.pool.give_back(change.devices)
        return [change]

    def stop(self, now: bool) -> None:
        self.is_in_line = False
        self.signals.ask_to_stop(StopReason.TERM, now)  # every supervisor reads these

    def close(self) -> None:
        if self.is_busy:
            self.stop(now=False)
        self.claimant.leave_queue()
        self.servers.close()
