"""Print a job, detach it or wait for it; and take up a run that already has a record."""

from __future__ import annotations

import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Mapping, Sequence

from .. import slurm
from ..codebase.arguments import unknown_spelling
from ..errors import Refusal
from ..launchers.slurm import resource_flags
from ..model.options import Request
from ..notes import listening, note
from ..plan.command import Start, build_command
from ..plan.job import Job, prepare
from ..plan.preview import Outcome, flags_for, preview
from ..records import checkpoints, claims, outputs
from ..records.state import is_live
from ..records.store import Run, all_runs
from . import detach, requeue
from .continuation import can_resume, checkpoint_to_resume, refuse_if_taken_over, trust_variables
from .signals import Signals
from .supervisor import Supervisor, create_run, describe, exclusive_work_dir
from .warm import Servers


def check_launchable(job: Job) -> None:
    work_dir = exclusive_work_dir(job)
    if work_dir:
        claims.refuse_if_claimed(work_dir)
    if job.place.launcher == "slurm":
        is_batch = job.request.detach or job.request.verb == "gridsearch"
        program = "sbatch" if is_batch else "srun"
        slurm.require(program)
        flags = [*resource_flags(job.request, job.place, job.name), *job.request.srun_args]
        # With one node, srun refuses an impossible request by itself.
        could_wait = is_batch or job.place.nodes > 1 or job.request.time
        if could_wait and not (job.place.in_allocation or job.request.no_check):
            slurm.check_grantable(program, flags_for(job) if is_batch else flags)


def _carry_out(job: Job, run: Run, in_batch: bool = False, trusted: bool = False) -> Outcome:
    work_dir = exclusive_work_dir(job)
    if job.request.detach:
        try:
            if work_dir:
                claims.claim(work_dir, run)
            if job.place.launcher == "slurm":
                note(f"submitted as Slurm job {detach.submit(job, run)}")
            else:
                detach.start_in_background(run)
        except Refusal as refusal:
            run.save(state="failed", exit_code=2, verdict=str(refusal))
            raise
        return Outcome(0, run.id, is_output=True)
    note(f"run {run.id}")
    with Signals(in_batch).handled() as signals, Servers() as servers:
        verdict = Supervisor(job, run, signals, servers, trusts_checkpoint=trusted).supervise()
        if verdict.state == "pending":
            note(verdict.text)
            verdict = requeue.go_back_to_queue(run, verdict)
    if verdict.state == "stopped" and not verdict.cause and job.request.verb == "train" and can_resume(job):
        verdict = verdict._replace(text=f"{verdict.text}\nNext: `mimtrain resume {run.id}` continues it.")
    state = "" if verdict.text.startswith(verdict.state) else f"{verdict.state}: "
    return Outcome(verdict.code, f"run {run.id} {state}{verdict.text}", signal=signals.stop)


def _own_checkpoints(job: Job) -> Sequence[Path]:
    """Those of this config's latest run that has any."""
    for run in all_runs(job.cwd):
        config = run.data.get("config")
        if run.data["verb"] == "train" and config and job.config and run.cwd / config == job.config:
            own = outputs.own_files(run, "checkpoints")
            if own:
                return own
    return []


def _with_checkpoint(job: Job) -> tuple[Job, bool]:
    """For `test`: the job with its checkpoint, and whether a run of ours wrote it."""
    given, own = job.request.checkpoint, _own_checkpoints(job)
    if given:
        if "://" not in given and not (job.cwd / given).exists():
            raise Refusal(f"There is no checkpoint {given}.", "Leave out -C to take the latest run's.")
        return job, (job.cwd / given).resolve() in [path.resolve() for path in own]
    latest = next(checkpoints.whole_checkpoints(own), None)
    if not latest:
        raise Refusal(f"No run of {job.stem} in this folder has left a checkpoint.", "Give one with -C FILE.")
    note(f"checkpoint {latest}, from the latest run of this config")
    return replace(job, request=replace(job.request, checkpoint=str(latest))), True


def launch(job: Job) -> Outcome:
    job, trusted = _with_checkpoint(job) if job.request.verb == "test" else (job, False)
    if job.request.dry_run:
        return Outcome(0, preview(job, env=trust_variables(job) if trusted else {}), is_output=True)
    check_launchable(job)
    work_dir = exclusive_work_dir(job)
    resumes = job.arguments().has(job.program.dialect.resume) or job.program.dialect.resume == "auto"
    if work_dir and not resumes and outputs.listing(work_dir, job.program.dialect.checkpoints):
        note(
            f"{work_dir} already has checkpoints, which this run may overwrite; "
            "`mimtrain resume` continues a run"
        )
    # A request that cannot be spelt must fail before it has a record or a place in the queue.
    with listening(None):
        build_command(job, Start("", 1, job.cwd, 0), supervised=True)
    return _carry_out(job, create_run(job, trusted=trusted), trusted=trusted)


def adopt(folder: str, fallback: Request | None = None) -> Outcome:
    """In a detached process or a batch job. A pasted batch script has no record, and gives its request."""
    if fallback and not Path(folder, "run.json").exists():
        run = create_run(prepare(fallback), Path(folder), batch="SLURM_JOB_ID" in os.environ)
        run.submission.write({"job": requeue.own_job()} if run.data["batch"] else {})
    run = Run.load(folder)
    try:
        if run.stop_request.read():
            run.save(state="stopped", exit_code=143, verdict="stopped by `mimtrain stop`")
            return Outcome(143, f"run {run.id} was stopped")
        job = prepare(run.request())
    except Refusal as refusal:
        run.save(state="failed", exit_code=2, verdict=str(refusal))
        raise
    return _carry_out(job, run, bool(run.data.get("batch")), bool(run.data.get("trusted")))


def reopen(run: Run, job: Job) -> None:
    run.reserve()
    run.save(
        **describe(job),
        request=job.request.stored(),
        state="pending",
        exit_code=None,
        verdict="",
        batch=False,
    )


def _changed(request: Request, changes: Mapping[str, Any]) -> Request:
    """New launch options replace the old ones that they would contradict."""
    cleared: dict[str, Any] = {}
    if {"gpus", "nproc", "devices"} & set(changes):
        cleared.update(gpus=None, nproc=None, devices=None)
        cleared.update({"launcher": None} if request.launcher in ("none", "pytorch") else {})
    if "partition" in changes:
        cleared.update(launcher=None, devices=None)
    if changes.get("launcher", "slurm") != "slurm":
        cleared.update(partition=None, nnodes=None)
    typed = [name for name in request.typed if name not in cleared]
    return replace(request, **{**cleared, **changes}, typed=[*typed, *changes])


def resume(run: Run, changes: Mapping[str, Any], args: Sequence[str]) -> Outcome:
    if run.data["verb"] != "train":
        again = "Give the same gridsearch command again." if run.is_sweep else "Start it again."
        raise Refusal(f"{run.id} is a `{run.data['verb']}`, which has nothing to resume.", again)
    if is_live(run):
        raise Refusal(f"Run {run.id} has not ended.", f"`mimtrain stop {run.id}` stops it.")
    request = _changed(run.request(), changes)
    if "work_dir" in changes:
        request = replace(request, work_dir=os.path.abspath(changes["work_dir"]))
        if not os.path.isdir(changes["work_dir"]):
            raise Refusal(
                f"There is no folder {changes['work_dir']}.", "Give the place that the work dir moved to."
            )
    job = prepare(replace(request, args=[*request.args, *args]))
    if not can_resume(job):
        raise unknown_spelling(job.program, "resume")
    run.data.update(describe(job))
    refuse_if_taken_over(job, run)
    if request.dry_run:
        checkpoint = checkpoint_to_resume(job, run) if run.attempts else None
        return Outcome(
            0, preview(job, run.folder, checkpoint, trust_variables(job) if checkpoint else {}), True
        )
    if run.attempts:
        # Refuse now rather than after the queue. A run that we wait for says its choice when it starts.
        with nullcontext() if request.detach else listening(None):
            checkpoint_to_resume(job, run)
    check_launchable(job)
    reopen(run, job)
    return _carry_out(job, run)
