"""Looks at what a run has saved, and puts the answer of the `going_on` policy into words."""

from __future__ import annotations

import ast
import math
import os
from pathlib import Path
from typing import Iterator

from ..codebase.arguments import unknown_spelling
from ..errors import Refusal
from ..notes import note
from ..plan.attempt_spec import ResumePoint
from ..plan.job import Job
from ..plan.resuming import can_resume, resumes_by_name
from ..records import checkpoints, outputs, strays
from ..records.checkpoints import Checkpoint, series_of, step_of
from ..records.listing import matched_part, matcher_for
from ..records.outputs import Holdings
from ..records.run import Run
from .admission import describe
from .going_on import Situation, Way, choose_way


class Continuation:
    def __init__(self, job: Job, holdings: Holdings) -> None:
        self.job = job
        self.run = holdings.run
        self.holdings = holdings
        self.latest = checkpoints.latest(self._usable_series(), holdings.targets)
        self.other = self._other_in_the_way()
        self.dead_end = None if self.latest.whole or self.other else self._dead_end()
        self.way = choose_way(self._situation())

    def _usable_series(self) -> list[list[Checkpoint]]:
        """Where no dialect names them, `epoch_N.pth` is told from `best.pth` by holding an optimizer."""
        found = self.holdings.own_series()
        is_plain = len(found) == 1 and not found[0][0].is_folder and self.run.work_dir is not None
        if is_plain or self.job.program.dialect.states_checkpoints or not resumes_by_name(self.job):
            return found
        return [series for series in found if any(each.holds_training_state() for each in series)]

    def _other_in_the_way(self) -> Path | None:
        holdings, whole = self.holdings, self.latest.whole
        others = holdings.others_saved()
        if whole and resumes_by_name(self.job):
            if not holdings.mark or holdings.mark.run == self.run.id:
                own = {series_of(name) for name in holdings.own}
                others = [name for name in others if series_of(name) in own or name in holdings.doubtful]
        elif whole:  # the script would take the highest
            alike = [name for name in self.run.record.inherited if series_of(name) == series_of(whole.name)]
            left = [name for name in alike if name in holdings.present and name not in holdings.own]
            others += [name for name in left if step_of(name) > step_of(whole.name)]
        return holdings.folder / others[0] if others else None

    def _dead_end(self) -> Path | None:
        cut_off = [checkpoint.name for checkpoint in self.latest.cut_off]
        cut_off += [name for checkpoint in self.latest.cut_off for name in checkpoint.files]
        for name in self.holdings.own_saved():
            if not any(f"{name}/".startswith(f"{cut}/") for cut in cut_off):
                return self.holdings.folder / name
        return None if cut_off else _stray_checkpoint(self.job, self.run)

    def _situation(self) -> Situation:
        dead_ends = matcher_for(self.job.program.dialect.dead_end_checkpoints)
        is_stated_dead = any(matched_part(name, dead_ends) for name in self.holdings.own)
        return Situation(
            can_resume=can_resume(self.job),
            takes_path=resumes_by_name(self.job),
            has_own_folder=(not self.run.work_dir or self.run.record.shares_work_dir) and not is_stated_dead,
            work_dir_is_gone=outputs.has_lost_files(self.run),
            has_whole=self.latest.whole is not None,
            cut_off=len(self.latest.cut_off),
            has_dead_end=self.dead_end is not None,
            others_in_the_way=self.other is not None,
        )

    def resume_point(self) -> ResumePoint | None:
        """None to start as the first attempt did. It says which, or refuses."""
        if not self.way.is_open:
            raise self._refusal()
        for checkpoint in self.latest.cut_off:
            note(f"{checkpoint.location} is cut off, and is passed over")
        whole = self.latest.whole
        if self.way is Way.FROM_CHECKPOINT and whole:
            note(f"resuming from {whole.path}")
            return ResumePoint(whole.path, _rank_template(whole))
        if self.way is Way.SCRIPT_FINDS_IT:
            note("resuming: the script finds its own checkpoint")
            return ResumePoint(None)
        note("this run has no whole checkpoint of its own: starting as the first attempt did")
        return None

    def _refusal(self) -> Refusal:
        run, program = self.run, self.job.program
        own_words = f"Or give the script's own words: mimtrain resume {run.id} -- WORDS"
        if self.way is Way.WORK_DIR_GONE:
            return Refusal(
                f"The work dir {run.work_dir} is gone.",
                f"If it moved: mimtrain resume {run.id} --work-dir FOLDER",
            )
        if self.way is Way.WOULD_LOAD_CUT_OFF:
            cut_off = self.latest.cut_off[0].location
            return Refusal(
                f"{cut_off} is cut off, and the script would load it.",
                "Put a whole one in its place, or remove it.",
            )
        if self.way is Way.OTHERS_IN_THE_WAY:
            mark = self.holdings.mark
            who = f"Run {mark.run}" if mark and mark.run != run.id else "Something else"
            way_on = "Copy that folder and pass --work-dir COPY"
            if not self.holdings.own_saved():
                way_on = f"None of its own is left. Start afresh with `mimtrain rerun {run.id}`"
            return Refusal(
                f"{who} has since saved in {run.work_dir}: {self.other} is not known to be this run's.",
                f"{way_on}, or overwrite with --reuse-work-dir. {own_words}",
            )
        saved = self.dead_end or (self.latest.whole or self.latest.cut_off[0]).location
        how = unknown_spelling(program, "resume").next_step + "."
        if can_resume(self.job):
            keys = "`checkpoints`" if run.work_dir else "`default_work_dir`, where the script writes,"
            how = f"State {keys} in {program.dialect_file}, then run `mimtrain resume`."
        return Refusal(
            f"Starting again could overwrite {saved}, and this dialect cannot resume from it.",
            f"{how} {own_words}",
        )


def _rank_template(checkpoint: Checkpoint) -> tuple[str, int, str] | None:
    path = str(checkpoint.path)
    number = checkpoints.RANK_NUMBER.search(path)
    if not number or not checkpoint.is_by_rank:
        return None
    return path[: number.start(1)], len(number[1]), path[number.end(1) :]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for inner in value:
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
    ended = math.inf  # a copy has new times
    if run.work_dir and run.record.request["cwd"] == str(run.cwd):
        ended = max(outputs.last_sign_of_life(run, len(run.attempts)), run.attempts[-1].ended or 0)
    return strays.saved_between(run.attempts[0].started, ended, folders, run.id)


def resume_point(job: Job, holdings: Holdings) -> ResumePoint | None:
    """For the attempt that comes next."""
    run = holdings.run
    if not run.attempts:
        return None
    if run.record.own_resume == len(run.attempts) + 1:
        note("resuming with the words that you gave the script")
        return None
    return Continuation(job, holdings).resume_point()


def set_aside(job: Job, holdings: Holdings) -> None:
    """Rename the files that the script would refuse to find, in folders that this run made."""
    for name in job.program.dialect.set_aside:
        path = holdings.folder / os.path.expandvars(name)
        if str(path.parent) in holdings.made and path.is_file():
            path.rename(path.with_name(f"{path.stem}.attempt-{len(holdings.run.attempts)}{path.suffix}"))


def plan_resume(job: Job, run: Run) -> ResumePoint | None:
    """For `resume`: what the next attempt would go on from, or a refusal. It changes `run` in memory."""
    has_own_words = run.record.own_resume == len(run.attempts) + 1
    if not can_resume(job) and not has_own_words and run.attempts:
        unknown = unknown_spelling(job.program, "resume")
        own_words = f"Or give the script's own words: mimtrain resume {run.id} -- WORDS"
        raise Refusal(unknown.cause, f"{unknown.next_step}. {own_words}")
    original = run.work_dir
    is_copy = original is not None and original != job.work_dir and original.is_dir()
    describe(run, job)
    holdings = Holdings(run)
    if job.request.reuse_work_dir or has_own_words or (is_copy and holdings.own_saved()):
        holdings.inherit()
    return resume_point(job, holdings)
