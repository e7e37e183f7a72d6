"""Checkpoints of earlier runs: which one `test` takes, with which overrides, and which are trusted."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Iterator

from ..codebase.arguments import Arguments, spelt
from ..codebase.merging import merged
from ..errors import Refusal
from ..model.options import Request
from ..notes import listening, note
from ..plan.job import Job, prepare
from ..plan.resuming import loaded_paths, trust_variables
from ..records.choosing import all_checkpoints, best_checkpoints, latest_checkpoint
from ..records.outputs import Holdings
from ..records.run import Run
from ..records.store import all_runs

# Flags that a test script may share with the training script, and that are not about the model or data.
NOT_CARRIED = {"--launcher", "--device", "--gpus", "--gpu-ids", "--gpu-id", "--out", "--output"}


def _trainings(cwd: Path) -> Iterator[Run]:
    for run in all_runs(cwd):
        if run.record.verb.trains:
            yield from run.trials() if run.is_sweep else [run]


def _writer_of(path: Path, cwd: Path) -> Run | None:
    """The run of this launch folder that wrote the file or folder, if it is still as that left it."""
    real = Path(os.path.realpath(path))
    for run in _trainings(cwd):
        if run.attempts and Path(os.path.realpath(run.work_dir or run.cwd)) in real.parents:
            holdings = Holdings(run)
            files = (Path(os.path.realpath(holdings.folder / name)) for name in holdings.own)
            if any(real == file or real in file.parents for file in files):
                return run
    return None


def with_trust(job: Job) -> Job:
    """For a script that the user told to load checkpoints: whether all are ones that runs of ours wrote."""
    paths = loaded_paths(job)
    if not paths or not trust_variables(job):
        return job
    return replace(job, trusts_checkpoint=all(_writer_of(path, job.cwd) for path in paths))


def _latest_of_config(job: Job) -> tuple[Run, Path]:
    for run in all_runs(job.cwd):
        config = run.record.config
        if run.record.verb.can_resume and config and run.cwd / config == job.config:
            latest = latest_checkpoint(Holdings(run))
            if latest:
                return run, latest
    raise Refusal(f"No run of {job.stem} in this folder has left a checkpoint.", "Give one with -C FILE.")


def request_about(run: Run, request: Request) -> Request:
    """For `test RUN`."""
    if not run.record.verb.can_resume:
        raise Refusal(
            f"{run.id} is a `{run.record.verb}`, which has no checkpoint of its own.",
            "Name a training run or a trial.",
        )
    own = run.request()
    config = str(run.cwd / run.record.config) if run.record.config else None
    return replace(
        request,
        package=own.package,
        config=config,
        cwd=own.cwd,
        dialect=request.dialect or own.dialect,
        of_run=run.location,
    )


def _checkpoint_of(run: Run, name: str) -> Path:
    holdings = Holdings(run)
    every = [each.path for each in all_checkpoints(holdings)]
    if name == "last":
        found = list(filter(None, [latest_checkpoint(holdings)]))
    elif name == "best":
        found = best_checkpoints(holdings)
    else:
        found = [path for path in every if name in (path.name, path.stem) or path == run.cwd / name]
    if len(found) != 1:
        names = ", ".join(path.name for path in (found or every)[-10:]) or "none"
        raise Refusal(f"Run {run.id} has no one checkpoint that is `{name}`.", f"Give -C one of: {names}.")
    return found[0]


def with_checkpoint(job: Job) -> Job:
    given = job.request.checkpoint
    run: Run | None
    if job.request.of_run:
        run = Run.load(job.request.of_run)
        job = replace(job, request=replace(job.request, checkpoint=str(_checkpoint_of(run, given or "last"))))
        note(f"checkpoint {job.request.checkpoint}")
    elif not given:
        run, latest = _latest_of_config(job)
        note(f"checkpoint {latest}, from the latest run of this config")
        job = replace(job, request=replace(job.request, checkpoint=str(latest)))
    elif "://" in given:
        return job
    elif (job.cwd / given).exists():
        run = _writer_of(job.cwd / given, job.cwd)
    else:
        raise Refusal(f"There is no checkpoint {given}.", "Leave out -C to take the latest run's.")
    if not run:
        return job
    return replace(_with_settings_of(run, job), trusts_checkpoint=True)


def _with_settings_of(run: Run, job: Job) -> Job:
    """The run's overrides, and those of its flags that the test script has too, under the user's own."""
    if not run.request().args and not run.record.trial:
        return job
    if run.record.config and run.cwd / run.record.config != job.config:
        note(f"run {run.id} had another config, so its overrides are not used")
        return job
    with listening(None):
        trained = prepare(
            replace(
                run.request(),
                no_check=True,
                port=None,
                launcher="none",
                nproc=None,
                gpus=0,
                devices=None,
                nnodes=None,
                typed=["launcher"],
            )
        )
    carried = Arguments(job.program, _shared_flags(trained, run, job))
    for key, value in _overrides(trained, run).items():
        if not job.program.dialect.takes_overrides:
            raise Refusal(
                f"Run {run.id} was trained with {key}={value}, which the test script cannot be given.",
                "Test with a config that has that value.",
            )
        carried.override(key, value)
    before, after = carried.words()
    if not before and not after:
        return job
    note(f"with the settings of run {run.id}: {' '.join([*before, *after])}")
    request = replace(job.request, args=merged(job.program, [*before, *after], job.request.args))
    with listening(None):
        return replace(prepare(request), snapshot=job.snapshot, after_jobs=job.after_jobs)


def _overrides(trained: Job, run: Run) -> dict[str, str]:
    dialect = trained.program.dialect
    overrides = trained.arguments().given_overrides()
    for key, value in (run.record.trial.point if run.record.trial else {}).items():
        if not trained.program.script.flag(f"--{key}", f"-{key}"):
            overrides[key] = value
    of_the_launch = {
        dialect.ranks_key,
        dialect.nodes_key,
        dialect.resume.strip("-="),
        dialect.work_dir_key,
        dialect.resume_key,
        dialect.port_key,
        *dialect.resumes_if,
    }
    return {key: value for key, value in overrides.items() if key not in of_the_launch}


def _shared_flags(trained: Job, run: Run, job: Job) -> list[str]:
    dialect, script = trained.program.dialect, job.program.script
    ours = (
        dialect.config,
        dialect.work_dir,
        dialect.resume,
        dialect.port,
        dialect.overrides_flag,
        job.program.dialect.checkpoint,
    )
    left_out = NOT_CARRIED | {flag.rstrip("=") for flag in ours}
    words = []
    for group in trained.arguments().groups:
        if group.flag and script.flag(*group.flag.names) and not left_out & set(group.flag.names):
            words += group.words
    for key, value in (run.record.trial.point if run.record.trial else {}).items():
        flag = script.flag(f"--{key}")
        if flag and flag.arity == 1 and f"--{key}" not in left_out:
            words += spelt(f"--{key}", value)
    return words
