"""A run from its record's creation to its verdict, over as many attempts as it takes."""

from __future__ import annotations

import os
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..codebase.requirements import module_version
from ..errors import Refusal, as_refusal
from ..host import identify_process
from ..notes import note
from ..plan.command import Start, build_command, choose_port, own_python_path
from ..plan.job import Job
from ..rank.board import Board
from ..records import claims, outputs
from ..records.provenance import provenance
from ..records.store import Run, claim_folder, runs_folder
from . import requeue
from .attempt import Attempt
from .blame import Ending
from .continuation import checkpoint_to_resume, trust_variables
from .signals import Signals
from .verdict import Verdict, judge
from .warm import Servers, import_once, why_cold

PORT_RETRIES = 3
LAUNCHER_NAMES = {"pytorch": "torchrun", "slurm": "srun", "mpi": "mpirun"}


def relative(path: Path | None, cwd: Path) -> str | None:
    """Relative where it can be, so that a launch folder can move."""
    return str(path.relative_to(cwd) if cwd in path.parents else path) if path else None


def describe(job: Job) -> dict[str, Any]:
    """What a record holds of its job, so that it can be read without the codebase."""
    dialect = job.program.dialect
    return {
        "config": relative(job.config, job.cwd),
        "script": str(job.program.script.path),
        "dialect": dialect.name,
        "launcher": job.place.launcher,
        "work_dir": relative(job.work_dir, job.cwd),
        "patterns": {
            "checkpoints": dialect.checkpoints,
            "dead_ends": dialect.dead_end_checkpoints,
            "scalars": dialect.scalars,
        },
        "metrics": dialect.metrics,
        "owner": identify_process(os.getpid()),
    }


def create_run(job: Job, folder: Path | None = None, **more: Any) -> Run:
    codebase = job.program.codebase
    versions = {"torch": module_version("torch"), codebase.distribution: codebase.version}
    facts = {**describe(job), **provenance(job.request.cwd, versions), **more}
    try:
        return Run.create(folder or claim_folder(runs_folder(job.cwd)), job.request, **facts)
    except OSError as error:
        if folder or job.request.detach:
            raise
        run = Run.create(claim_folder(Path(tempfile.mkdtemp(prefix="mimtrain-"))), job.request, **facts)
        note(f"the record cannot be written here ({error.strerror}), and is in {run.folder}")
        return run


def exclusive_work_dir(job: Job) -> Path | None:
    is_shared = job.program.dialect.shared_work_dir and not job.request.work_dir
    return None if is_shared or job.place.first_rank or job.request.verb in ("test", "run") else job.work_dir


@dataclass
class Supervisor:
    job: Job
    run: Run
    signals: Signals
    servers: Servers
    is_trial: bool = False
    trusts_checkpoint: bool = False

    def supervise(self) -> Verdict:
        work_dir = exclusive_work_dir(self.job)
        verdict = Verdict("lost", 1, "mimtrain was interrupted")
        try:
            self.run.set_aside_space()
            self.run.save(**describe(self.job), state="running", exit_code=None, verdict="")
            if work_dir:
                claims.claim(work_dir, self.run)
            if self.job.place.ranks > 1 or self.is_trial:
                import_once(self.job)
            verdict = self._attempts()
        except (Refusal, OSError) as error:
            verdict = Verdict("failed", 2, str(as_refusal(error)))
        finally:
            is_waiting = verdict.state == "pending"
            code = None if is_waiting else verdict.code
            self.run.save(state=verdict.state, exit_code=code, verdict=verdict.text, ended=time.time())
            if work_dir and not is_waiting:
                claims.release(work_dir, self.run)
        return verdict

    def _attempts(self) -> Verdict:
        request = self.job.request
        may_restart = not self.job.is_one_of_several and request.verb == "train"
        restarts = port_retries = 0
        if self.signals.in_batch:
            requeue.refuse_without_progress(self.run)
        checkpoint = checkpoint_to_resume(self.job, self.run) if self.run.attempts else None
        while True:
            if "config_digest" in self.run.data and self.run.data["config_digest"] != self.job.config_digest:
                raise Refusal(
                    "The config has changed since this trial's sweep began.",
                    "Give the gridsearch command again.",
                )
            ending = self._attempt(checkpoint)
            verdict = judge(ending, request.package, LAUNCHER_NAMES.get(self.job.place.launcher, ""))
            if self.signals.in_batch:
                verdict = requeue.reconsider(self.run, ending, verdict)
            self.run.attempts[-1].update(
                state=verdict.state, exit_code=verdict.code, cause=verdict.kind or None
            )
            if verdict.state != "failed" or self.signals.stop or (verdict.cause and verdict.cause.repeats):
                return verdict
            if verdict.kind == "port-in-use":
                if request.port or self.job.is_one_of_several or port_retries == PORT_RETRIES:
                    return verdict
                port_retries += 1
                note("the port was taken: trying another")
            elif (
                may_restart
                and restarts < request.max_restarts
                and not requeue.has_given_up(self.signals, verdict)
            ):
                restarts += 1
                note(f"{verdict.text}\nrestart {restarts} of {request.max_restarts}")
            else:
                return verdict
            try:
                checkpoint = checkpoint_to_resume(self.job, self.run)
            except Refusal as refusal:
                return verdict._replace(text=f"{verdict.text}\nNot restarted. {refusal}")

    def _board(self, number: int, job_ranks: list[str]) -> Board:
        board = self.run.board(number)
        try:
            board.prepare(job_ranks)
        except OSError as error:
            board = Board(tempfile.mkdtemp(prefix="mimtrain-"))
            board.prepare(job_ranks)
            note(
                f"the record cannot be written ({error.strerror}): this attempt's logs are in {board.folder}"
            )
        return board

    def _attempt(self, checkpoint: Path | None) -> Ending:
        job, run = self.job, self.run
        number = len(run.attempts) + 1
        trust = trust_variables(job) if checkpoint or self.trusts_checkpoint else {}
        start = Start(run.id, number, Path(run.board(number).folder), choose_port(job), checkpoint, trust)
        command = build_command(job, start, supervised=True)
        env = {name: value for name, value in os.environ.items() if name not in command.unset}
        env.update(command.env)
        cold = why_cold(job, self.is_trial)
        server = None if cold else self.servers.address(job, env)
        board = self._board(number, list(command.ranks))
        for path, text in command.files.items():
            Path(path).write_text(text, encoding="utf-8")
        outputs.note_before(run, number)
        entry = {
            "started": time.time(),
            "command": command.processes[0].argv,
            "env": {**command.env, "PYTHONPATH": os.pathsep.join(own_python_path(job))},
            "ranks": command.ranks,
            "resumed_from": checkpoint and str(checkpoint),
            "start": f"cold: {cold}" if cold else "",
        }
        run.attempts.append(entry)
        run.save()
        attempt = Attempt(job, command, run, board, self.signals, self.is_trial)

        def update() -> None:
            """What only shows once the ranks run. It is also the heartbeat."""
            told = [report["start"] for report in attempt.ending.reports.values() if report.get("start")]
            news = {
                "start": entry["start"] or min(told, default=""),
                "slurm_job": attempt.slurm_job(),
                "made_work_dir": bool(run.work_dir and run.work_dir.is_dir()),
            }
            is_queued = job.place.launcher == "slurm" and not any(attempt.ending.reports.values())
            state = "pending" if is_queued and not self.signals.in_batch else "running"
            if state != run.data["state"] or any(entry.get(key) != value for key, value in news.items()):
                entry.update(news)
                run.save(state=state)
            else:
                run.heartbeat()

        ending = attempt.carry_out(env, server, update)
        entry["ended"] = time.time()
        with suppress(OSError):
            outputs.note_after(run, number)
        update()
        return ending
