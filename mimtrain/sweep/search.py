"""A sweep from its request to its results. The same request again takes up the same sweep."""

from __future__ import annotations

import itertools
import json
import os
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Callable, ContextManager, Sequence

from ..codebase.checks import check_writable
from ..errors import Refusal
from ..notes import listening, note
from ..plan.command import Start, build_command
from ..plan.job import Job
from ..plan.preview import Outcome, preview
from ..records import claims
from ..records.outputs import has_lost_files
from ..records.state import Observer, is_live
from ..records.store import LIVE, Run, write_json
from ..supervise import detach
from ..supervise.continuation import checkpoint_to_resume
from ..supervise.launch import check_launchable, reopen
from ..supervise.signals import Signals
from ..supervise.supervisor import create_run
from . import array
from .grid import Trial, make_trials
from .local import make_pool, on_devices, run_locally
from .progress import Progress
from .ranking import results, save_csv

POINTER = "sweep.json"
Display = Callable[[Progress], ContextManager[object]]


def _with_folder(job: Job) -> Job:
    given = job.request.work_dir or job.arguments().given("work_dir") or f"work_dirs/{job.stem}_search"
    return replace(job, request=replace(job.request, work_dir=os.path.normpath(os.path.expanduser(given))))


def _list_commands(trials: Sequence[Trial]) -> str:
    if trials[0].job.place.launcher == "slurm":
        return "\n".join(preview(trial.job) for trial in trials)
    pool = make_pool(trials[0].job, len(trials))
    leases = list(iter(pool.lease, None))
    return "\n".join(
        preview(on_devices(trial.job, leases[index % len(leases)], pool))
        for index, trial in enumerate(trials)
    )


def _open_sweep(job: Job, trials: Sequence[Trial]) -> Run:
    folder = job.work_dir
    assert folder
    check_writable(folder)
    sweep = None
    with suppress(OSError, ValueError, KeyError, Refusal):
        sweep = Run.load(job.cwd / json.loads((folder / POINTER).read_bytes())["record"])
    if sweep:
        observer = Observer()
        if is_live(sweep) or any(observer.status(trial).state in LIVE for trial in sweep.trials()):
            raise Refusal(
                f"Sweep {sweep.id} is still running in {folder}.", f"`mimtrain stop {sweep.id}` stops it."
            )
        reopen(sweep, job)
    sweep = sweep or create_run(job)
    claims.claim(folder, sweep)
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / POINTER, {"format": 1, "record": os.path.relpath(sweep.folder, job.cwd)})
    return sweep


def _new_trial(trial: Trial, folder: Path) -> tuple[Job, Run]:
    job, first = trial.job, trial.job.request.work_dir
    numbers = itertools.count(2)
    while job.request.work_dir and (job.cwd / job.request.work_dir).exists():  # earlier files are left alone
        job = replace(job, request=replace(job.request, work_dir=f"{first}-{next(numbers)}"))
    return job, create_run(job, folder, config_digest=trial.config_digest)


def _open_trial(sweep: Run, trial: Trial) -> tuple[Job, Run] | None:
    """None if it has already succeeded."""
    job, folder = trial.job, sweep.trial_folder(trial.key)
    if not (folder / "run.json").exists():
        return _new_trial(trial, folder)
    run = Run.load(folder)
    earlier = run.data["request"].get("work_dir")
    if earlier and job.request.work_dir:
        place = os.path.join(os.path.dirname(job.request.work_dir), os.path.basename(earlier))
        job = replace(job, request=replace(job.request, work_dir=place))
        if place != earlier:
            run.save(work_dir=place, request=job.request.stored())
    # Deleting a trial's work dir asks for it to be run again.
    if run.data["state"] == "succeeded" and not has_lost_files(run):
        return None
    try:
        with listening(None):
            if run.attempts and (earlier or has_lost_files(run)):
                checkpoint_to_resume(job, run)
    except Refusal:
        shutil.rmtree(folder)
        return _new_trial(trial, folder)
    reopen(run, job)
    return job, run


def gridsearch(job: Job, display: Display, adopted: Run | None = None) -> Outcome:
    job = _with_folder(job)
    if job.is_one_of_several:
        raise Refusal("A sweep cannot span hosts that are started by hand.", "Use --launcher slurm.")
    trials = make_trials(job, str(job.request.work_dir))
    build_command(trials[0].job, Start("", 1, job.cwd, 0), supervised=True)  # refuses what cannot be spelt
    if job.request.dry_run:
        with listening(None):
            return Outcome(0, _list_commands(trials), is_output=True)
    if not adopted:
        check_launchable(job)
    sweep = adopted or _open_sweep(job, trials)
    is_slurm = job.place.launcher == "slurm"
    if job.request.detach and not is_slurm:
        detach.start_in_background(sweep)
        return Outcome(0, sweep.id, is_output=True)
    with Signals().handled() as signals:
        try:
            todo = list(filter(None, (_open_trial(sweep, trial) for trial in trials)))
            sweep.save(state="running", trials=[trial.key for trial in trials])
            progress = Progress(len(trials), len(trials) - len(todo))
            progress.points = len(trials) // (job.request.repeats or 1)
            note(
                f"sweep {sweep.id}: {len(trials)} trials"
                + f", {progress.done} already done" * bool(progress.done)
            )
            runs = [run for _, run in todo]
            jobs = array.submit_arrays(job, sweep, runs) if is_slurm and todo else []
            if jobs and job.request.detach:
                note(f"submitted as Slurm job {', '.join(jobs)}")
                return Outcome(0, sweep.id, is_output=True)
            with display(progress):
                if jobs:
                    array.watch_arrays(jobs, runs, progress, signals)
                elif todo:
                    run_locally(sweep, todo, progress, signals)
        except Refusal as refusal:
            sweep.save(state="failed", exit_code=2, verdict=str(refusal))
            raise
    outcome = _conclude(sweep, progress, signals)
    return Outcome(0, sweep.id, is_output=True) if job.request.detach else outcome


def _conclude(sweep: Run, progress: Progress, signals: Signals) -> Outcome:
    found = results(sweep)
    save_csv(found)
    text = ", ".join(f"{count} {state}" for state, count in sorted(found["counts"].items(), reverse=True))
    state, code = ("succeeded", 0) if set(found["counts"]) == {"succeeded"} else ("failed", 1)
    if signals.stop or sweep.stop_request.read():
        state, code = "stopped", 130 if signals.stop == "INT" else 143
    elif progress.common_failure():
        text += f". The first trials all failed alike:\n{progress.common_failure()}"
    sweep.save(state=state, exit_code=code, verdict=text, ended=time.time())
    if sweep.work_dir:
        claims.release(sweep.work_dir, sweep)
    return Outcome(code, f"sweep {sweep.id} {state}: {text}", signal=signals.stop, results=found)
