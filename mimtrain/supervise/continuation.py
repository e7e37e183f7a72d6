"""How a further attempt goes on from what the run has saved, without ever overwriting it."""

from __future__ import annotations

import ast
import os
from pathlib import Path
from typing import Any, Iterator

from ..codebase.arguments import unknown_spelling
from ..errors import Refusal
from ..notes import listening, note
from ..plan.job import Job
from ..plan.resuming import can_resume, resumes_by_name
from ..records import checkpoints, outputs
from ..records.run import Run
from ..records.store import all_runs
from .admission import describe


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list)):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def _stray_checkpoint(job: Job, run: Run) -> Path | None:
    """One that the dialect does not describe, anywhere that the script is known to look."""
    folders = [run.work_dir] if run.work_dir else []
    if not (run.work_dir and job.program.dialect.states_checkpoints):
        folders.append(job.cwd)
        constants = [node.value for node in job.program.script.nodes if isinstance(node, ast.Constant)]
        for text in _texts([[arg.rpartition("=")[2] for arg in job.args], job.contents.values, constants]):
            if text.startswith(("/", "../", "~/")) and "\0" not in text and text.count("/") > 1:
                path = job.cwd / os.path.expanduser(text)
                folders.append(path.parent if os.path.isfile(path) else path)
    other_trials = run.work_dir.parent if run.work_dir and run.record.trial else None
    ended = max(outputs.last_sign_of_life(run, len(run.attempts)), run.attempts[-1].ended or 0)
    return checkpoints.saved_between(run.attempts[0].started, ended, folders, other_trials)


def _cannot_continue(job: Job, run: Run, saved: Path) -> Refusal:
    how = unknown_spelling(job.program, "resume").next_step
    if can_resume(job):
        keys = "`checkpoints`" if run.work_dir else "`default_work_dir`, where the script writes,"
        how = f"State {keys} in {job.program.codebase.root / 'mimtrain.toml'}, then run `mimtrain resume`."
    return Refusal(f"Starting again could overwrite {saved}, and this dialect cannot resume from it.", how)


def checkpoint_to_resume(job: Job, run: Run) -> Path | None:
    """None to start as the first attempt did."""
    if outputs.has_lost_files(run):
        raise Refusal(
            f"The work dir {run.work_dir} is gone.",
            f"If it moved: mimtrain resume {run.id} --work-dir FOLDER",
        )
    own = outputs.own_files(run, run.record.patterns.checkpoints) if can_resume(job) else []
    if own and resumes_by_name(job) and not job.program.dialect.states_checkpoints:
        newest, own = own[-1], checkpoints.with_training_state(own)
        if not own:
            raise _cannot_continue(job, run, newest)
    if own:
        whole = next(checkpoints.whole_checkpoints(own), None)
        if whole != own[-1]:
            if not resumes_by_name(job):
                raise Refusal(
                    f"{own[-1]} is cut off, and the script would load it.", "Put a whole one in its place."
                )
            note(f"{own[-1]} is cut off, and is passed over")
        if whole:
            note(f"resuming from {whole}")
            return whole
    else:
        saved = next(iter(outputs.own_files(run, run.record.patterns.dead_ends)), None) or _stray_checkpoint(
            job, run
        )
        if saved and can_resume(job) and not resumes_by_name(job) and not run.work_dir:
            note(f"resuming: the script finds its own checkpoint ({saved})")
            return saved
        if saved:
            raise _cannot_continue(job, run, saved)
    note("this run has no whole checkpoint of its own: starting as the first attempt did")
    return None


def refuse_if_taken_over(job: Job, run: Run) -> None:
    """Going on would overwrite what a later run has saved in the same work dir."""
    for other in all_runs(job.cwd) if run.work_dir and not job.program.dialect.shared_work_dir else ():
        if other.id == run.id or other.work_dir != run.work_dir or not (other.attempts and run.attempts):
            continue
        is_later = other.attempts[-1].started > run.attempts[-1].started
        if is_later and outputs.own_files(other, other.record.patterns.checkpoints):
            raise Refusal(
                f"Run {other.id} has since saved its checkpoints in {run.work_dir}.",
                f"Copy that folder, and run: mimtrain resume {run.id} --work-dir COPY",
            )


def plan_resume(job: Job, run: Run) -> Path | None:
    """For `resume`: the checkpoint that the next attempt would take, or a refusal."""
    if not can_resume(job):
        raise unknown_spelling(job.program, "resume")
    describe(run, job)
    refuse_if_taken_over(job, run)
    return checkpoint_to_resume(job, run) if run.attempts else None


def can_continue(job: Job, run: Run) -> bool:
    try:
        with listening(None):
            return not run.attempts or bool(checkpoint_to_resume(job, run) or True)
    except Refusal:
        return False
