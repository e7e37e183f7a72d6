"""Runs a sweep's trials as Slurm job arrays, each task supervising its own trial."""

from __future__ import annotations

import os
import shlex
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Sequence

from .. import slurm
from ..errors import Refusal
from ..launchers.slurm import batch_script
from ..plan.job import Job
from ..plan.preview import MIMTRAIN, flags_for
from ..records.state import Observer
from ..records.store import LIVE, Run, load_each
from ..supervise import detach
from ..supervise.signals import Signals
from .progress import SAME_FAILURES, Progress
from .ranking import results, save_csv

LARGEST_ARRAY = 1000  # Slurm's default highest index
DEFAULT_THROTTLE = 16


def array_flags(job: Job, count: int) -> list[str]:
    return [*flags_for(job), f"--array=1-{count}%{job.request.max_jobs or DEFAULT_THROTTLE}"]


def submit_arrays(job: Job, sweep: Run, runs: Sequence[Run]) -> list[str]:
    jobs: list[str] = []
    try:
        for first in range(0, len(runs), LARGEST_ARRAY):
            part = runs[first : first + LARGEST_ARRAY]
            listed = sweep.folder / f"array-{time.time_ns()}.txt"
            listed.write_text("".join(f"{run.id}\n" for run in part))
            for run in part:
                run.save(batch=True)
            # One array after another, so that the throttle holds for the whole sweep.
            flags = array_flags(job, len(part)) + [f"--dependency=afterany:{number}" for number in jobs[-1:]]
            trial = f'"$(sed -n "${{SLURM_ARRAY_TASK_ID}}p" {shlex.quote(str(listed))})"'
            folder = shlex.quote(f"{sweep.folder}/trials/") + trial
            jobs.append(
                slurm.submit(flags, batch_script(flags, job.request.cwd, folder, [*MIMTRAIN, "adopt"]))
            )
            for index, run in enumerate(part, 1):
                run.submission.write({"job": f"{jobs[-1]}_{index}"})
    except BaseException:
        if jobs:
            slurm.cancel(jobs)
        raise
    sweep.submission.write({"job": ",".join(jobs)})
    return jobs


def watch_arrays(jobs: Sequence[str], runs: Sequence[Run], progress: Progress, signals: Signals) -> None:
    # Cancels the jobs if its stdin ends without a word, as it does when we are killed.
    guard = subprocess.Popen(
        ["sh", "-c", 'read -r _ || exec scancel --quiet "$@"', "sh", *jobs],
        stdin=subprocess.PIPE,
        start_new_session=True,
    )
    left = [run.location for run in runs]
    asked, observer = (False, False), Observer()
    observed = time.monotonic()
    try:
        while left:
            time.sleep(0.5)
            signals.suspend_if_asked()
            if time.monotonic() - observed > (1 if signals.stop else 5):
                observer, observed = Observer(), time.monotonic()
            current = list(load_each(iter(left)))
            wish = (bool(signals.stop), "KILL" in signals.orders)
            if wish != asked:
                asked = wish
                detach.request_stop(current, now=wish[1])
            left = []
            for run in current:
                status = observer.status(run)
                if run.data["state"] == "running" and run.id not in progress.active:
                    progress.started(run, [])
                if status.state in LIVE:
                    left.append(run.location)
                    if run.id in progress.active:
                        progress.active[run.id] = run, []
                else:
                    progress.ended(run, status.state, status.detail)
    finally:
        guard.communicate(b"" if left else b"done\n")


def after_task(trial: Run) -> None:
    """A detached sweep has no process of its own, so each task does its share as it ends."""
    with suppress(Refusal):
        sweep = Run.load(Path(trial.location).parent.parent)
        keys = sweep.data["trials"]
        if trial.data["state"] == "failed":
            runs = sweep.trials()
            progress = Progress(len(runs), sum(run.data["state"] == "succeeded" for run in runs))
            progress.points = len({str(run.data["request"]["overrides"]) for run in runs})
            failed = [run.data for run in runs if run.data["state"] == "failed"]
            progress.failures = [(str(data["request"]["overrides"]), data["verdict"]) for data in failed]
            if len(failed) >= SAME_FAILURES and progress.common_failure():
                detach.request_stop([run for run in runs if run.data["state"] == "pending"], now=False)
        later_first = load_each(os.fspath(sweep.trial_folder(key)) for key in reversed(keys))
        if not any(run.data["state"] in LIVE and not run.stop_request.read() for run in later_first):
            save_csv(results(sweep))
