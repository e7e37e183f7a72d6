"""Which record a sweep gets. A grid given again, or grown, keeps its own, and another grid gets a new one."""

from __future__ import annotations

import itertools
import os
from contextlib import suppress
from pathlib import Path
from typing import Collection, Sequence

from ..codebase.checks import check_writable
from ..errors import Refusal
from ..model.states import State
from ..plan.job import Job
from ..rank.files import read_file
from ..rank.inside.imports import OWN
from ..rank.mark import Mark, leave_mark
from ..records.observer import Observer
from ..records.outputs import has_lost_files
from ..records.record import SweepPointer
from ..records.run import Run, write_message
from ..records.snapshot import changed_since, listed, snapshot_of
from ..supervise.admission import check_launchable, claim_work_dir, create_run, reopen
from ..supervise.freezing import freeze
from .trials import copy_trial

POINTER = "sweep.json"


def earlier_sweeps(folder: Path, cwd: Path) -> list[Run]:
    """Those that have used this work dir and still have a record, the latest first."""
    try:
        pointer = SweepPointer.decode(read_file(folder / POINTER))
        locations = [pointer.record, *pointer.earlier]
    except (OSError, ValueError, AttributeError):
        return []
    sweeps = []
    for location in locations:
        with suppress(Refusal):
            sweeps.append(Run.load(os.path.normpath(cwd / location)))
    return sweeps


def _refuse_if_live(sweeps: Sequence[Run], folder: Path) -> None:
    observer = Observer()
    for sweep in sweeps:
        if any(observer.status(run).state.is_live for run in [sweep, *sweep.trials()]):
            raise Refusal(
                f"Sweep {sweep.id} is still running in {folder}.", f"`mimtrain stop {sweep.id}` stops it."
            )


def latest_sweep(job: Job) -> Run:
    for sweep in earlier_sweeps(job.work_dir or job.cwd, job.cwd):
        return sweep
    raise Refusal(f"--frozen goes on with a sweep, and {job.work_dir} has none.", "Leave it out.")


def _refuse_if_code_changed(job: Job, sweeps: Sequence[Run]) -> None:
    """Of the files that a trial that succeeded was seen to import."""
    done = {
        trial.record.snapshot: trial
        for sweep in sweeps
        for trial in sweep.trials()
        if trial.state is State.SUCCEEDED
    }
    for trial in done.values():
        snapshot = snapshot_of(trial)
        if not snapshot or not trial.attempts or has_lost_files(trial):
            continue
        imported = trial.attempt_folder(len(trial.attempts)).seen(trial.attempts[-1].ranks[0], OWN)
        changed = changed_since(snapshot, map(os.path.realpath, [trial.record.script, *imported]))
        if changed:
            raise Refusal(
                f"Trials in {job.work_dir} succeeded with other code: {listed(changed, job.cwd)} changed.",
                "Go on with their code by --frozen, or start afresh with another --work-dir.",
            )


def _unused_results_file(folder: Path, sweeps: Sequence[Run]) -> str:
    names = itertools.chain(["results.csv"], (f"results-{number}.csv" for number in itertools.count(2)))
    taken = {sweep.record.results_file for sweep in sweeps}
    return next(name for name in names if name not in taken and not (folder / name).exists())


def _take_shared_trials(sweep: Run, keys: Collection[str], others: Sequence[Run]) -> None:
    for other in others:
        for key in other.record.trials:
            if key in keys and not sweep.trial_folder(key).exists():
                with suppress(Refusal):
                    copy_trial(Run.load(other.trial_folder(key)), sweep.trial_folder(key))


def admit_sweep(job: Job, keys: Collection[str]) -> Run:
    folder = job.work_dir
    assert folder
    check_writable(folder)
    earlier = earlier_sweeps(folder, job.cwd)
    _refuse_if_live(earlier, folder)
    if not job.snapshot:
        _refuse_if_code_changed(job, earlier)
    check_launchable(job)
    within = [sweep for sweep in earlier if set(sweep.record.trials) <= set(keys)]
    if within:
        sweep = max(within, key=lambda sweep: len(sweep.record.trials))
        reopen(sweep, job)
    else:
        sweep = create_run(job)
        sweep.record.results_file = _unused_results_file(folder, earlier)
        sweep.save()
    claim_work_dir(job, sweep, is_new=not within)
    freeze(job, sweep)
    others = [other for other in earlier if other is not sweep]
    _take_shared_trials(sweep, keys, others)
    folder.mkdir(parents=True, exist_ok=True)
    latest, *rest = (os.path.relpath(each.folder, job.cwd) for each in [sweep, *others])
    write_message(folder / POINTER, SweepPointer(format=1, record=latest, earlier=rest))
    leave_mark(str(folder), Mark(run=sweep.id, record=sweep.location))
    return sweep
