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
from ..notes import listening
from ..plan.job import Job
from ..rank.system import usable_cores
from ..supervise.signals import Signals
from ..supervise.supervisor import Supervisor
from ..warm.client import Servers
from .grid import most_at_once
from .pool import Pool
from .progress import Change
from .scheduler import Task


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


def on_devices(job: Job, devices: Sequence[str], pool: Pool) -> Job:
    place = replace(job.place, threads=max(1, usable_cores() // (pool.size * job.place.ranks)))
    if devices:
        place = replace(place, devices=devices, narrowed=job.program.dialect.sets_cuda_devices)
    return replace(job, place=place)


class LocalExecutor:
    def __init__(self, pool: Pool, signals: Signals) -> None:
        self.pool = pool
        self.signals = signals
        self.servers = Servers()
        self.news: queue.SimpleQueue[Change] = queue.SimpleQueue()

    @property
    def is_busy(self) -> bool:
        return self.pool.leases > 0

    def take(self, waiting: deque[Task]) -> None:
        while waiting and (devices := self.pool.lease()) is not None:
            task = waiting.popleft()
            self.news.put(Change(task.run, Verdict(State.RUNNING), devices))
            context = contextvars.copy_context()
            threading.Thread(target=context.run, args=(self._supervise, task, devices)).start()

    def _supervise(self, task: Task, devices: Sequence[str]) -> None:
        verdict = Verdict(State.LOST, 1, "mimtrain was interrupted")
        try:
            with listening(None):
                job = on_devices(task.job, devices, self.pool)
                verdict = Supervisor(job, task.run, self.signals, self.servers, is_quiet=True).supervise()
        finally:
            self.news.put(Change(task.run, verdict, devices))

    def changes(self) -> list[Change]:
        try:
            change = self.news.get(timeout=0.1)
        except queue.Empty:
            return []
        if not change.status.state.is_live:
            self.pool.give_back(change.devices)
        return [change]

    def stop(self, now: bool) -> None:
        self.signals.ask_to_stop(StopReason.TERM, now)  # every supervisor reads these

    def close(self) -> None:
        if self.is_busy:
            self.stop(now=False)
        self.servers.close()
