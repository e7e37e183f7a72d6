"""One attempt: start the command, watch the keepers' reports, and do what the stopping policy says."""

from __future__ import annotations

import math
import os
import signal
import time
from contextlib import suppress
from typing import Callable, Mapping

from ..diagnosis.blame import rank_errors
from ..diagnosis.evidence import Evidence
from ..diagnosis.judge import stacks
from ..launchers.base import Command
from ..model.states import StopReason
from ..notes import note
from ..plan.job import Job
from ..rank import system
from ..rank.mark import Mark
from ..rank.messages import Instructions, Order, Report, ServerAddress
from ..rank.slots import BLANK, AttemptFolder, wake_keepers
from ..rank.standby import Standby
from ..records.run import Run
from . import stopping
from .pace import pace_for
from .processes import Processes
from .signals import Signals
from .stopping import Action, Course, Limits, Phase, Sight

TICK_SECONDS = 2
STACK_SECONDS = 3
LAST_REPORT_SECONDS = 2
IDLE_TICKS = 100  # a second, as Linux counts
SUSPENDED_SECONDS = 1.5  # between two looks, which otherwise come several times a second


class Attempt:
    def __init__(
        self,
        job: Job,
        command: Command,
        run: Run,
        folder: AttemptFolder,
        signals: Signals,
        is_quiet: bool,
        standby: Standby,
    ) -> None:
        self.job = job
        self.command = command
        self.run = run
        self.folder = folder
        self.signals = signals
        self.is_quiet = is_quiet
        self.processes = Processes(command, self.is_quiet, self._look_for_keepers, standby)
        self.reports = {rank: Report() for rank in command.ranks}
        self.course = Course()
        self.pace = pace_for(len(command.ranks), job.place.is_on_this_host, job.request.stall_timeout)
        warning = job.launcher.queue.warning_seconds(job.request) if job.launcher.queue else 0
        self.limits = Limits(job.request.grace, job.request.stall_timeout, warning, self.pace.news_delay)
        self.lines = dict.fromkeys(command.ranks, BLANK)
        self.orders_passed = len(signals.orders)
        self.activity: object = None
        self.active_at = time.monotonic()
        self.looked_at = time.monotonic()
        self.ticks = 0
        self.worked_at = time.monotonic()
        self.cluster_job: str | None = None
        self.launcher_ended_by_us = False

    def carry_out(
        self,
        env: Mapping[str, str],
        server: ServerAddress | None,
        tick: Callable[[Evidence], None],
        on_look: Callable[[], None] | None,
    ) -> Evidence:
        """While the ranks run, `tick` is called every few seconds, and `on_look` many times a second."""
        self.folder.hold(self.command.ranks[: system.spare_descriptors()], self.pace.reopen_every)
        try:
            self.processes.start(
                self._instructions(server), env, self.job.request.cwd, self._is_asked_to_stop
            )
            self._steer()  # a stop during the warm start leaves nothing to wait for
            next_tick = 0.0
            while self._unended() and not self.processes.all_gone:
                self._wait()
                self._steer()
                if on_look:
                    on_look()
                if time.monotonic() > next_tick:
                    next_tick = time.monotonic() + TICK_SECONDS
                    tick(self.evidence())
            self.folder.hurry()
            self._await_last_reports()
            self._await_launcher()
        finally:
            self.processes.close()
            self.folder.let_go()
        return self.evidence()

    def evidence(self) -> Evidence:
        evidence = Evidence(
            self.folder,
            dict(self.reports),
            self.course.reason,
            self.limits.stall_timeout if self.course.stalled else 0,
            self.job.launcher.program,
            self.processes.code,
            self.processes.launcher_output(),
            self.launcher_ended_by_us,
        )
        self.cluster_job = self.job.launcher.job_id(evidence) or self.cluster_job
        return evidence._replace(job=self.cluster_job)

    def _instructions(self, server: ServerAddress | None) -> Instructions:
        request, dialect, place = self.job.request, self.job.program.dialect, self.job.place
        instructions = Instructions(
            folder=self.folder.path,
            ranks=place.ranks,
            stdin=not self.is_quiet and (place.ranks == 1 or (os.isatty(0) and not place.is_remote)),
            grace=request.grace,
            poll=self.pace.keeper_poll,
            heartbeat=self.pace.heartbeat,
            reopen_every=self.pace.reopen_every,
            quiet_after=dialect.quiet_after,
            on_failure=self.command.on_failure,
            nohup=self.signals.nohup,
            parent=os.getpid() if self.command.direct else None,
            server=server,
            route=self.command.route,
            leases=self.job.place.leases,
        )
        if self.job.claimed_work_dir and not self.job.shares_work_dir:
            instructions.work_dir = str(self.job.claimed_work_dir)
            instructions.mark = Mark(
                run=self.run.id, record=self.run.location, attempt=len(self.run.attempts)
            )
        if self.run.record.snapshot:
            places = [
                self.run.store / self.run.record.snapshot,
                self.run.folder,
                os.path.realpath(self.run.cwd),
            ]
            instructions.frozen = "\n".join(map(os.path.abspath, map(str, places)))
        shown = request.show_ranks or dialect.console_ranks
        if self.is_quiet:
            instructions.shown = []
        elif shown and "all" not in shown:
            instructions.shown = shown
        if dialect.ranks == "script" and place.gpus > 1:
            instructions.linger = request.grace  # its ranks are its descendants, and need time to save
        return instructions

    # Looking

    def _wait(self) -> None:
        self.processes.wait(self.pace.poll)
        self._read_reports()

    def _read_reports(self) -> None:
        for rank in self._unended():
            line = self.folder.report_slot(rank).read_line()
            if line not in (self.lines[rank], BLANK):
                with suppress(ValueError):  # it is being written
                    self.reports[rank] = Report.decode(line)
                    self.lines[rank] = line

    def _unended(self) -> list[str]:
        return [rank for rank, report in self.reports.items() if not report.has_ended]

    def _has_keepers(self) -> bool:
        return any(report.has_keeper for report in self.reports.values())

    def _look_for_keepers(self) -> bool:
        """From a relay's thread, which must not change what this one knows."""
        folder = AttemptFolder(self.folder.path)
        return any(folder.report(rank).has_keeper for rank in self.command.ranks)

    def _is_asked_to_stop(self) -> bool:
        return bool(self.signals.stop or self.run.stop_request())

    def _silent_for(self) -> float:
        activity = [
            (report.activity, report.has_script, report.has_ended) for report in self.reports.values()
        ]
        if activity != self.activity or not any(report.has_script for report in self.reports.values()):
            self.activity = activity
            self.active_at = time.monotonic()
        now = time.monotonic()
        if now - self.looked_at > SUSPENDED_SECONDS:  # as by Ctrl-Z, which stops the ranks too
            self.active_at = min(now, self.active_at + now - self.looked_at)
        self.looked_at = now
        return now - self.active_at

    def _idle_for(self) -> float:
        """Since the ranks last used more processor time than waiting takes."""
        ticks = sum(report.ticks for report in self.reports.values())
        if ticks - self.ticks > IDLE_TICKS or not self.course.measures:
            self.ticks = ticks
            self.worked_at = time.monotonic()
        return time.monotonic() - self.worked_at

    def _sight(self) -> Sight:
        request = self.run.stop_request()
        return Sight(
            self.reports,
            self._silent_for(),
            stop=StopReason.REQUEST if request else self.signals.stop,
            kill=self.signals.kill or bool(request and request.now),
            warned=self.signals.warned,
            idle_for=self._idle_for(),
            process_died=self.processes.died_under(self._unended()),
        )

    # Acting

    def _steer(self) -> None:
        self._pass_on_signals()
        sight = self._sight()
        while True:
            self.course, action = stopping.next_step(self.course, sight, self.limits, time.monotonic())
            if not action:
                return
            self._act(action)

    def _give(self, order: Order) -> bool:
        is_given = self.folder.give(order)
        wake_keepers(self.reports.values())
        return is_given

    def _pass_on_signals(self) -> None:
        for order in self.signals.orders[self.orders_passed :]:
            self.orders_passed += 1
            self.active_at = time.monotonic()
            self._give(order)
        self.signals.suspend_if_asked()

    def _act(self, action: Action) -> None:
        if action is Action.WARN:
            note("the time limit is near: warning the script")
            self._give(Order.USR1)
        elif action is Action.NOTE_SILENCE:
            minutes = stopping.QUIET_NOTICE / 60
            note(f"no rank has written for {minutes:g} minutes; --stall-timeout shows their stacks")
        elif action is Action.MEASURE:
            self._give(Order.MEASURE)
        elif action is Action.SHOW_STRAGGLER:
            self._collect_stacks()
            lines = ["every other rank has ended well, and one is idle; `mimtrain stop` ends it"]
            note("\n  ".join([*lines, *stacks(self.reports)]))
        elif action is Action.STOP_AS_ASKED:
            self._stop_as_asked()
        elif action is Action.STOP:
            errors = rank_errors(self.reports)
            if errors and not errors[0].is_victim and self._unended() and not self.is_quiet:
                note(f"rank {errors[0].rank} failed: stopping the others")
            self._end_ranks(Order.TERM)
        elif action is Action.STOP_WITH_STACKS:
            self._collect_stacks()
            self._end_ranks(Order.TERM)
        elif action is Action.KILL_RANKS:
            self._end_ranks(Order.KILL)
        else:
            self._kill_launcher()

    def _stop_as_asked(self) -> None:
        is_ctrl_c = self.course.reason is StopReason.INT
        if not self.is_quiet:
            again = "; Ctrl-C again ends it now" if is_ctrl_c else ""
            note(f"stopping: the script has {self.limits.grace:g} s to save{again}")
        self._end_ranks(Order.INT if is_ctrl_c else Order.TERM)

    def _end_ranks(self, order: Order) -> None:
        self.folder.hurry()
        self._read_reports()
        if self._give(order) and self._has_keepers():
            return
        # They have not started, or cannot see the order.
        self.launcher_ended_by_us = True
        if not self._cancel_job():
            self.processes.send(signal.SIGTERM)

    def _cancel_job(self) -> bool:
        job = self.evidence().job
        return job is not None and self.job.launcher.cancel(job)

    def _kill_launcher(self) -> None:
        self._cancel_job()
        self.processes.send(system.KILL)

    def _collect_stacks(self) -> None:
        self.folder.hurry()
        self._give(Order.STACK)
        deadline = time.monotonic() + STACK_SECONDS
        while time.monotonic() < deadline and any(
            self.reports[rank].stack is None for rank in self._unended()
        ):
            time.sleep(0.05)
            self._read_reports()

    # Leaving nothing behind

    def _await_last_reports(self) -> None:
        """A rank whose keeper or launcher was killed is still being stopped by its holder."""
        if not self._unended():
            return
        self._give(Order.TERM)
        give_up = time.monotonic() + self.limits.grace + stopping.AFTER_GRACE
        seen_alive_at = time.monotonic()
        while time.monotonic() < min(seen_alive_at + LAST_REPORT_SECONDS, give_up):
            self._read_reports()
            running = [report for report in self.reports.values() if report.is_running]
            if not running:
                return
            if not self.job.place.is_remote and any(map(_script_exists, running)):
                seen_alive_at = time.monotonic()
            self._steer()
            time.sleep(0.02)

    def _await_launcher(self) -> None:
        self._give(Order.RELEASE)
        # After a success the launcher is waited for: torchrun's other hosts still need this one's store.
        succeeded = all(report.code == 0 for report in self.reports.values())
        kill_at = math.inf
        if self.course.phase is not Phase.RUNNING or not succeeded:
            kill_at = time.monotonic() + (10 if self.job.place.is_remote else 2)
        while not self.processes.all_gone:
            self._wait()
            if self._is_asked_to_stop():
                kill_at = min(kill_at, time.monotonic() + 2)
            if time.monotonic() > kill_at:
                kill_at = math.inf
                self.launcher_ended_by_us = True
                self._kill_launcher()
        self.processes.finish_output()
        if self.processes.code < 0:
            self._cancel_job()  # the launcher was killed, and its job may still be queued


def _script_exists(report: Report) -> bool:
    import psutil

    return report.pid is not None and psutil.pid_exists(report.pid)
