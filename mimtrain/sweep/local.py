"""Runs a sweep's trials over this machine's devices."""

from __future__ import annotations

import contextvars
import queue
import threading
from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import Sequence

from ..notes import listening
from ..plan.job import Job
from ..plan.placement import device_pool
from ..rank.system import usable_cores
from ..records.store import Run
from ..supervise.signals import Signals
from ..supervise.supervisor import Supervisor
from ..supervise.warm import Servers
from .pool import Pool
from .progress import Progress


def make_pool(job: Job, trials: int) -> Pool:
    request, place = job.request, job.place
    devices = device_pool(request, job.program.dialect.sets_cuda_devices) if request.gpus != 0 else []
    most = request.max_jobs or (None if devices else max(1, usable_cores() // place.ranks))
    pool = Pool(devices, place.gpus or 1, request.runs_per_gpu, 1 if request.port or place.hosts else most)
    pool.size = min(pool.size, max(1, trials))
    return pool


def on_devices(job: Job, devices: Sequence[str], pool: Pool) -> Job:
    place = replace(job.place, threads=max(1, usable_cores() // (pool.size * job.place.ranks)))
    if devices:
        place = replace(place, devices=devices, narrowed=job.program.dialect.sets_cuda_devices)
    return replace(job, place=place)


def run_locally(sweep: Run, todo: Sequence[tuple[Job, Run]], progress: Progress, signals: Signals) -> None:
    waiting = deque(todo)
    pool = make_pool(todo[0][0], len(todo))
    finished: queue.SimpleQueue[tuple[Run, list[str]]] = queue.SimpleQueue()

    def supervise(job: Job, run: Run, devices: list[str]) -> None:
        try:
            with listening(None):
                Supervisor(on_devices(job, devices, pool), run, signals, servers, is_trial=True).supervise()
        finally:
            finished.put((run, devices))

    with Servers() as servers:
        try:
            while True:
                asked = sweep.stop_request.read()
                if asked:
                    signals.stop = signals.stop or "stop"
                    signals.orders += ["KILL"] * (asked.get("now", False) and "KILL" not in signals.orders)
                may_start = not (signals.stop or progress.common_failure())
                for devices in iter(lambda: pool.lease() if waiting else None, None) if may_start else ():
                    job, run = waiting.popleft()
                    progress.started(run, devices)
                    threading.Thread(
                        target=contextvars.copy_context().run, args=(supervise, job, run, devices)
                    ).start()
                if not pool.leases:
                    break
                with suppress(queue.Empty):
                    run, devices = finished.get(timeout=0.1)
                    pool.give_back(devices)
                    progress.ended(run, run.data["state"], run.data["verdict"])
                signals.suspend_if_asked()
                sweep.heartbeat()
        except BaseException:
            signals.stop = signals.stop or "TERM"  # the trials' threads must not outlive an error here
            raise
    for _, run in waiting:
        run.save(state="stopped", verdict="stopped before it started")
