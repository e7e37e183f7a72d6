"""A run from its start to its verdict, over as many attempts as it takes."""

from __future__ import annotations

import os
import re
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Callable

from ..diagnosis.evidence import Evidence
from ..diagnosis.judge import judge
from ..errors import Refusal, as_refusal
from ..launchers.base import Command
from ..launchers.queue import Queue
from ..model.causes import recognise
from ..model.states import State
from ..model.verdict import Verdict
from ..notes import note
from ..plan.attempt_spec import AttemptSpec, ResumePoint, choose_port
from ..plan.command import build_command, own_python_path
from ..plan.job import Job
from ..plan.resuming import resumes_in_place, trust_variables
from ..plan.script_words import script_words
from ..rank.inside.witness import COLD, GROUP, TORCH
from ..rank.slots import AttemptFolder
from ..rank.standby import Standby
from ..records import claims
from ..records.metrics import main_result
from ..records.outputs import Holdings
from ..records.record import AttemptRecord
from ..records.run import Run
from ..warm.client import Servers
from . import retrying
from .admission import describe
from .attempt import Attempt
from .continuation import resume_point, set_aside
from .first_import import import_once
from .freezing import note_attempt
from .leasing import Holding
from .retrying import Allowance, Facts, Retry
from .signals import Signals
from .tested import with_checkpoint
from .waiting import await_devices, await_forerunner, stopped_before_start
from .warming import Warming
from .work_dirs import used_refusal

STOP_SECONDS = 2  # the longest that NFS may hide another host's `mimtrain stop`
HEARTBEAT_SECONDS = 30


@dataclass
class Supervisor:
    job: Job
    run: Run
    signals: Signals
    servers: Servers
    is_quiet: bool = False  # for a trial beside others: nothing goes to the console
    on_look: Callable[[], None] | None = None  # many times a second, while the ranks run
    standby: Standby = field(default_factory=Standby)
    _holding: Holding | None = None
    _beat_at: float = 0
    _claim: Path | None = None

    @property
    def queue(self) -> Queue | None:
        """The one that this process is a batch job of."""
        return self.job.launcher.queue if self.run.record.batch else None

    def supervise(self) -> Verdict:
        work_dir = self.job.claimed_work_dir
        verdict = Verdict(State.LOST, 1, "mimtrain was interrupted")
        try:
            self.run.set_aside_space()
            describe(self.run, self.job)
            if work_dir:
                self._claim = claims.take(work_dir, self.run)
            with self.run.watching_for_stop(STOP_SECONDS if self.job.place.is_on_this_host else 15):
                verdict = self._await_turn() or self._attempts()
                request = self.run.stop_request()
            if verdict.state is State.STOPPED and request and request.pruned:
                verdict = Verdict(State.PRUNED, 0, request.pruned)
        except (Refusal, OSError) as error:
            verdict = Verdict.refused(as_refusal(error))
        except RuntimeError as error:
            cause = recognise(str(error))  # a limit on threads
            if not cause:
                raise
            verdict = Verdict.refused(Refusal(f"A limit was reached: {error}.", cause.next_step))
        finally:
            if self._holding:
                self._holding.release()
            self.run.change_state(verdict)
        if verdict.state is State.PENDING:
            verdict = self._requeue(verdict)
        if work_dir and not verdict.state.is_live:
            claims.release(work_dir, self.run)
        return verdict

    def _await_turn(self) -> Verdict | None:
        """The verdict of a run that never gets it."""
        if self.job.request.after and not self.run.attempts:
            verdict = await_forerunner(self.job, self.run, self.signals)
            if verdict:
                return verdict
            if self.job.request.verb.needs_checkpoint:
                self.job = with_checkpoint(self.job)
                describe(self.run, self.job)
        place = self.job.place
        if place.pool and place.devices and not place.leases:
            self._holding = await_devices(self.job, self.run, self.signals)
            if self._holding:
                self.job = replace(
                    self.job, place=replace(place, devices=self._holding.devices, leases=self._holding.names)
                )
        return stopped_before_start(self.signals) if self.signals.stop or self.run.stop_request() else None

    def _requeue(self, verdict: Verdict) -> Verdict:
        assert self.queue
        note(verdict.text())
        if not self.queue.requeue():
            verdict = retrying.not_requeued(verdict)
            self.run.change_state(verdict)
        return verdict

    def _allowance(self) -> Allowance:
        request = self.job.request
        if self.job.place.is_partial:
            return Allowance(ports=0, restarts=0)
        ports = 0 if request.port else retrying.PORT_RETRIES
        return Allowance(ports, request.max_restarts if request.verb.can_resume else 0)

    def _attempts(self) -> Verdict:
        job, run = self.job, self.run
        run.change_state(Verdict(State.RUNNING))
        if job.place.ranks > 1 or job.trial:
            import_once(job.program.dialect.import_once)
        holdings = Holdings(run)
        holdings.seal()
        run.is_supervised_here = True
        if self.queue:
            retrying.check_makes_progress(
                len(self._idle_causes(self.queue, holdings)), job.request.max_restarts
            )
        if not run.attempts:
            self._check_work_dir_is_unused(holdings)
        point = resume_point(job, holdings)
        left = self._allowance()
        while True:
            self._check_config_is_the_sweeps()
            port = choose_port(job)
            evidence = self._attempt(point, port, holdings)
            holdings = Holdings(run)
            holdings.seal()
            verdict = self._judge(evidence)
            interruption = self.queue.interruption(evidence, verdict) if self.queue else None
            self._note_verdict(interruption or verdict)
            if self.queue and interruption:
                catching_up = any(report.catching_up for report in evidence.reports.values())
                return retrying.after_interruption(
                    interruption, self._idle_causes(self.queue, holdings), catching_up
                )
            facts = Facts(bool(holdings.written_by(len(run.attempts))), _lost_port(verdict, port))
            retry = None if self.signals.stop else retrying.choose_retry(verdict, facts, left)
            if retry is Retry.NEW_PORT:
                left = left._replace(ports=left.ports - 1)
                note("the port was taken: trying another")
                continue
            if not retry:
                run.record.result = None if self.is_quiet else main_result(holdings)
                return verdict
            left = left._replace(restarts=left.restarts - 1)
            most = job.request.max_restarts
            note(verdict._replace(afterword=f"restart {most - left.restarts} of {most}").text())
            try:
                point = resume_point(job, holdings)
            except Refusal as refusal:
                return verdict._replace(afterword=f"Not restarted. {refusal}")

    def _check_work_dir_is_unused(self, holdings: Holdings) -> None:
        """Again, since the run may have waited in a queue. Logs that it finds there are not its own."""
        if not self.job.claimed_work_dir or self.job.shares_work_dir:
            return
        saved = holdings.others_saved()
        if saved and not resumes_in_place(self.job):
            raise used_refusal(self.job, holdings, saved[0])
        holdings.inherit()

    def _check_config_is_the_sweeps(self) -> None:
        if self.job.trial and self.job.trial.config_digest != self.job.config_digest:
            raise Refusal(
                "The config has changed since this trial's sweep began.", "Give the gridsearch command again."
            )

    def _judge(self, evidence: Evidence) -> Verdict:
        ended_by_itself = not evidence.stop and not evidence.stalled_for and evidence.launcher_code >= 0
        account = self.job.launcher.explain(evidence) if ended_by_itself else None
        verdict = judge(evidence, self.job.request.package, account)
        if self._ranks_trained_apart(evidence) and verdict.state is State.SUCCEEDED:
            apart = f"The {self.job.place.ranks} ranks never formed a process group, so each ran alone."
            verdict = verdict._replace(
                afterword=f"{apart} If they were meant as one job, its results are wrong."
            )
        return verdict

    def _ranks_trained_apart(self, evidence: Evidence) -> bool:
        """Any rank of a group would have joined it, so one tells."""
        rank = next(iter(evidence.reports))
        has_torch = self.job.place.ranks > 1 and evidence.folder.seen(rank, TORCH)
        return bool(has_torch) and not evidence.folder.seen(rank, GROUP)

    def _note_verdict(self, verdict: Verdict) -> None:
        entry = self.run.attempts[-1]
        entry.state = verdict.state
        entry.exit_code = verdict.code
        entry.cause = verdict.cause_name

    def _idle_causes(self, queue: Queue, holdings: Holdings) -> list[str | None]:
        """The causes of the latest attempts in this batch job that saved no checkpoint, newest first."""
        causes = []
        for number, attempt in reversed(list(enumerate(self.run.attempts, 1))):
            if holdings.saved_by(number) or attempt.slurm_job != queue.own_job():
                break
            causes.append(attempt.cause)
        return causes

    def _attempt(self, point: ResumePoint | None, port: int, holdings: Holdings) -> Evidence:
        job, run = self.job, self.run
        number = len(run.attempts) + 1
        trust = trust_variables(job) if point or run.record.trusted else {}
        spec = AttemptSpec(run.id, number, Path(run.attempt_folder(number).path), port, point, trust)
        command = build_command(job, spec, supervised=True)
        env = {name: value for name, value in os.environ.items() if name not in command.unset}
        env.update(command.env)
        warming = Warming(job, self.servers, env)
        folder = self._prepare_folder(number, command)
        set_aside(job, holdings)
        holdings.note_start_of(number)
        words = script_words(job, spec)
        entry = AttemptRecord(
            started=time.time(),
            command=command.processes[0].argv,
            env={**command.env, "PYTHONPATH": os.pathsep.join(own_python_path(job))},
            ranks=command.ranks,
            arguments=[*words.before[2:], *words.after],
            resumed_from=str(point.path) if point and point.path else None,
            start=f"cold: {warming.why_cold}" if warming.why_cold else "",
        )
        run.attempts.append(entry)
        note_attempt(run)
        run.save()
        attempt = Attempt(job, command, run, folder, self.signals, self.is_quiet, self.standby)
        evidence = attempt.carry_out(env, warming.address, self._note_progress, self.on_look)
        entry.ended = time.time()
        self._note_progress(evidence)
        reasons = [reason for rank in command.ranks[:2] for reason in folder.seen(rank, COLD)]
        if reasons:
            entry.start = f"cold: {reasons[0]}"
        warming.learn_from(number, folder, command.ranks)
        return evidence

    def _prepare_folder(self, number: int, command: Command) -> AttemptFolder:
        folder = self.run.attempt_folder(number)
        try:
            folder.prepare(command.ranks)
        except OSError as error:
            folder = AttemptFolder(tempfile.mkdtemp(prefix="mimtrain-"))
            folder.prepare(command.ranks)
            note(f"the record cannot be written ({error.strerror}): this attempt's logs are in {folder.path}")
        for path, text in command.files.items():
            Path(path).write_text(text, encoding="utf-8")
        return folder

    def _note_progress(self, evidence: Evidence) -> None:
        """Record what only shows once the ranks run. It is also the heartbeat."""
        run, reports = self.run, evidence.reports.values()
        entry = run.attempts[-1]
        before = entry.encode()
        entry.start = entry.start or min((report.start for report in reports if report.start), default="")
        entry.slurm_job = evidence.job
        entry.gpus = {report.node or report.host: report.gpus for report in reports if report.has_keeper}
        entry.made_work_dir = bool(run.work_dir and run.work_dir.is_dir())
        may_be_queued = self.job.launcher.queue is not None and not self.queue
        is_queued = may_be_queued and not any(report.has_keeper for report in reports)
        state = State.PENDING if is_queued else State.RUNNING
        if state is not run.state or entry.encode() != before:
            run.change_state(Verdict(state))
        if time.monotonic() - self._beat_at > HEARTBEAT_SECONDS:
            self._beat_at = time.monotonic()
            run.heartbeat()
            if self._claim:
                with suppress(OSError):
                    os.utime(self._claim)


def _lost_port(verdict: Verdict, port: int) -> bool:
    """Whether the port that was in use is the one that we gave the ranks."""
    return verdict.cause_name == "port-in-use" and any(
        re.search(rf"\b{port}\b", line) for line in verdict.details
    )
