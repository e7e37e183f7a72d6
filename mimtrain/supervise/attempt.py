"""One attempt: start the command, watch its keepers' reports, and stop the ranks in good order."""

from __future__ import annotations

import json
import os
import re
import signal
import time
from contextlib import ExitStack, suppress
from typing import Any, Callable

from .. import slurm
from ..launchers.base import Command
from ..launchers.slurm import warning_seconds
from ..notes import note
from ..plan.job import Job
from ..rank import child, output
from ..rank.board import Board
from ..rank.folding import Unfolder
from ..rank.keeper import KILL
from ..records.store import Run
from .blame import Ending, failures
from .signals import Signals

QUIET_NOTICE = 600  # seconds of silence before the one notice
PEER_PATIENCE = 60  # seconds for a culprit to finish cleaning up once its peers have failed
NEVER = float("inf")


class _LauncherConsole(output.Console):
    """Holds back torchrun's own traceback: if no rank starts, the verdict has its last line."""

    def __init__(self, stream: int, folded: bool, has_started: Callable[[], bool]) -> None:
        super().__init__(stream, shared=False)
        self.folded = folded
        self.has_started: Callable[[], bool] | None = has_started
        self.held = b""
        self.unfolder = Unfolder()

    def finish(self) -> None:
        if not self.has_started:
            super().write(self.unfolder.unended)

    def write(self, data: bytes) -> None:
        data = self.unfolder.feed(data) if self.folded else data
        if self.has_started and not self.has_started():
            self.held += data
            return
        self.has_started, self.held, data = None, b"", self.held + data
        super().write(data)


class Attempt:
    def __init__(
        self, job: Job, command: Command, run: Run, board: Board, signals: Signals, is_trial: bool
    ) -> None:
        self.job = job
        self.command = command
        self.run = run
        self.board = board
        self.signals = signals
        self.is_trial = is_trial
        self.is_remote = job.place.launcher == "slurm" or bool(job.place.hosts)
        self.poll = 0.25 if self.is_remote else 0.05
        self.ending = Ending(board, {rank: {} for rank in command.ranks})
        self.children: list[child.Child] = []
        self.relays: dict[int, output.Pump] = {}  # the launcher's stdout and stderr
        self.orders_read = len(signals.orders)
        self.stopping = False
        self.kill_at = NEVER
        self.stop_at = NEVER
        self.activity: object = None
        self.active_at = time.monotonic()
        self.noticed_silence = False
        self.beat_at = 0.0

    def carry_out(
        self, env: dict[str, str], server: dict[str, str] | None, tick: Callable[[], None]
    ) -> Ending:
        try:
            self.start(env, server)
            self.follow_orders()  # a stop during the warm start leaves nothing to wait for
            while not self.is_over():
                self.wait()
                self.follow_orders()
                self.watch_ranks()
                self.watch_silence()
                if time.monotonic() - self.beat_at > 2:
                    self.beat_at = time.monotonic()
                    tick()
            self.finish()
        finally:
            for process in self.children:
                process.close()
        return self.ending

    def charge(self, server: dict[str, str] | None) -> dict[str, Any]:
        request, dialect = self.job.request, self.job.program.dialect
        shown = request.show_ranks or dialect.console_ranks or None
        ranks = self.job.place.ranks
        return {
            "board": self.board.folder,
            "ranks": ranks,
            "shown": [] if self.is_trial else None if shown and "all" in shown else shown,
            "stdin": ranks == 1 and not self.is_trial,
            "grace": request.grace,
            # Where the script starts its own ranks, they are its descendants, and need time to save.
            "linger": request.grace if dialect.ranks == "script" and self.job.place.gpus > 1 else 1.5,
            "poll": 2 * self.poll,
            "heartbeat": min(10, request.stall_timeout / 8 or 10),
            "on_failure": self.command.on_failure,
            "nohup": self.signals.nohup,
            "parent": os.getpid() if self.command.direct else None,
            "server": server,
            "output": self.command.output,
            "relays": {stream: output.address(relay.reader) for stream, relay in self.relays.items()},
        }

    def start(self, env: dict[str, str], server: dict[str, str] | None) -> None:
        with ExitStack() as ours:
            nothing = ours.enter_context(open(os.devnull, "rb")).fileno()
            streams = [
                0 if _is_open(0) and self.job.place.ranks == 1 and not self.is_trial else nothing,
                1,
                2,
            ]
            for stream in [] if self.command.direct else [1, 2] if self.command.output else [2]:
                streams[stream] = self.relay(stream)
                ours.callback(os.close, streams[stream])
            env = {**env, "MIMTRAIN_KEEPER": json.dumps(self.charge(server))}
            for process in self.command.processes:
                request = {"argv": process.argv, "env": {**env, **process.env}, "cwd": self.job.request.cwd}
                if self.command.direct:
                    inherits = self.job.place.launcher == "joined"  # MPI's descriptors
                    self.children.append(child.Direct(request, streams, inherits))
                else:
                    self.children += filter(None, [self.start_launcher(request, streams, server)])

    def start_launcher(
        self, request: dict[str, Any], streams: list[int], server: dict[str, str] | None
    ) -> child.Child | None:
        grace = self.job.request.grace
        held = {"board": self.board.folder, "ranks": self.command.ranks, "nohup": self.signals.nohup}
        return child.start(
            {**request, **held, "grace": grace, "linger": grace + 5},
            streams,
            server,
            cancelled=lambda: bool(self.signals.stop or self.run.stop_request.read()),
        )

    def relay(self, stream: int) -> int:
        """The launcher's end of a pipe to our console."""
        reader, writer = os.pipe()
        console = _LauncherConsole(
            stream,
            self.command.output == "fold",
            lambda: not self.command.chatty or any(self.read_reports().values()),
        )
        self.relays[stream] = output.Pump(reader, None if self.is_trial else console)
        self.relays[stream].start()
        return writer

    def launcher_output(self) -> str:
        return self.relays[2].text() if self.relays else ""

    def read_reports(self) -> dict[str, dict[str, Any]]:
        reports = self.ending.reports
        for rank, known in reports.items():
            if "ended" not in known:
                reports[rank] = self.board.report(rank).read() or known
        return reports

    def running(self) -> list[str]:
        return [rank for rank, report in self.ending.reports.items() if "ended" not in report]

    def is_over(self) -> bool:
        self.read_reports()
        return not self.running() or all(process.gone for process in self.children)

    def wait(self) -> None:
        live = [process for process in self.children if not process.gone]
        for process in live:
            process.wait(self.poll if process is live[0] else 0)
        self.read_reports()

    def order(self, name: str) -> None:
        delivered = self.board.order(name) and any(self.ending.reports.values())
        if name == "KILL":
            self.kill_at = min(self.kill_at, time.monotonic() + 3)
        if not delivered and name in ("INT", "TERM", "KILL"):
            self.end_launcher()

    def end_launcher(self) -> None:
        """For ranks that have not started, or cannot see the board."""
        self.ending.launcher_ended_by_us = True
        if not self.cancel_job():
            for process in self.children:
                process.send(signal.SIGTERM)

    def cancel_job(self) -> bool:
        job = self.slurm_job()
        return bool(job and not self.job.place.in_allocation and slurm.cancel([job]))

    def slurm_job(self) -> str | None:
        if self.job.place.launcher != "slurm":
            return None
        queued = re.search(r"job (\d+) (queued|has been allocated)", self.launcher_output())
        told = [report["job"] for report in self.ending.reports.values() if "job" in report]
        self.ending.slurm_job = next(iter(told), queued[1] if queued else self.ending.slurm_job)
        return self.ending.slurm_job

    def stop(self, order: str = "TERM") -> None:
        if not self.stopping:
            self.stopping = True
            self.kill_at = min(self.kill_at, time.monotonic() + self.job.request.grace + 5)
            self.order(order)

    def follow_orders(self) -> None:
        asked = self.run.stop_request.read()
        reason = "stop" if asked else self.signals.stop
        if reason and self.ending.stop in ("", "warning"):
            self.ending.stop = reason
            if not self.is_trial:
                again = "; Ctrl-C again ends it now" * (reason == "INT")
                note(f"stopping: the script has {self.job.request.grace:g} s to save{again}")
            self.stop("INT" if reason == "INT" else "TERM")
        if asked.get("now") and self.kill_at > time.monotonic() + 3:
            self.order("KILL")
        while self.orders_read < len(self.signals.orders):
            name = self.signals.orders[self.orders_read]
            self.orders_read += 1
            self.active_at = time.monotonic()
            if name == "WARN" and not self.ending.stop:
                note("the time limit is near: warning the script")
                self.ending.stop = "warning"
                self.stop_at = min(self.stop_at, time.monotonic() + warning_seconds(self.job.request) / 2)
            self.order("USR1" if name == "WARN" else name)
        self.signals.suspend_if_asked()
        if time.monotonic() > self.kill_at:
            self.kill_at = NEVER
            self.cancel_job()
            for process in self.children:
                process.send(KILL)

    def watch_ranks(self) -> None:
        reports, now = self.ending.reports, time.monotonic()
        if self.stopping:
            return
        found = failures(reports)
        warned = [report.get("handles_warning") for report in reports.values()]
        keepers = self.children if self.command.direct else []
        keeper_died = any(keeper.gone and rank in self.running() for rank, keeper in zip(reports, keepers))
        launcher_died = not keepers and self.children[0].code is not None
        if keeper_died or launcher_died or any(not failure.is_victim for failure in found):
            if found and len(self.running()) > 0 and not self.is_trial:
                note(f"rank {found[0].rank} failed: stopping the others")
            self.stop()
        elif found:
            # These ranks only lost a peer. The culprit may still be cleaning up, its traceback unprinted.
            left_early = any(report.get("code") == 0 for report in reports.values())
            waits = not left_early and any(failure.kind == "lost-peer" for failure in found)
            self.stop_at = min(
                self.stop_at, now + (min(PEER_PATIENCE, self.job.request.grace) if waits else 0.5)
            )
            if now >= self.stop_at and not left_early:
                self.collect_stacks()
        elif self.running() == ["scheduler"]:
            self.stop_at = min(self.stop_at, now + 3)
        elif self.ending.stop == "warning" and all(handles is False for handles in warned):
            self.stop_at = now
        if now >= self.stop_at:
            self.stop()

    def watch_silence(self) -> None:
        reports = self.ending.reports
        activity = [(report.get("activity", 0), "pid" in report) for report in reports.values()]
        if activity != self.activity or not any(started for _, started in activity):
            self.activity, self.active_at = activity, time.monotonic()
        silent, limit = time.monotonic() - self.active_at, self.job.request.stall_timeout
        # A keeper tells of output at its next heartbeat.
        if limit and silent > limit + min(10, limit / 8) + 2 * self.poll and not self.stopping:
            self.ending.stalled_for = limit
            self.collect_stacks()
            self.stop()
        elif not limit and silent > QUIET_NOTICE and not self.noticed_silence:
            self.noticed_silence = True
            note(f"no rank has written for {QUIET_NOTICE / 60:g} minutes; --stall-timeout shows their stacks")

    def collect_stacks(self) -> None:
        self.order("STACK")
        deadline = time.monotonic() + 3
        while time.monotonic() < deadline and any(
            "stack" not in self.ending.reports[r] for r in self.running()
        ):
            time.sleep(0.05)
            self.read_reports()

    def finish(self) -> None:
        """Every rank has ended, or the launcher has. Leave nothing behind."""
        import psutil

        ending = self.ending
        if self.running():
            self.board.order("TERM")
        # A rank whose keeper or launcher was killed is still being stopped by its holder.
        patience, deadline = time.monotonic() + 2, time.monotonic() + self.job.request.grace + 5
        while time.monotonic() < min(patience, deadline):
            unended = [report for report in self.read_reports().values() if report and "ended" not in report]
            if not unended:
                break
            if not self.is_remote and any("pid" in r and psutil.pid_exists(r["pid"]) for r in unended):
                patience = time.monotonic() + 2
            self.follow_orders()
            time.sleep(0.02)
        failed = self.stopping or any(report.get("code") != 0 for report in ending.reports.values())
        self.board.order("RELEASE")
        # After a success the launcher is waited for: torchrun's other hosts still need this one's store.
        self.kill_at = time.monotonic() + (10 if self.is_remote else 2) if failed else NEVER
        while not all(process.gone for process in self.children):
            self.wait()
            if self.signals.stop or time.monotonic() > self.kill_at - 0.1:
                ending.launcher_ended_by_us |= not failed or time.monotonic() > self.kill_at - 0.1
                self.kill_at = min(self.kill_at, time.monotonic() + 2)
            self.follow_orders()
        for relay in self.relays.values():
            relay.finish()
            if not relay.is_alive():
                os.close(relay.reader)
        ending.launcher_output = self.launcher_output()
        ending.launcher_code = next((process.code for process in self.children if process.code), 0)
        if self.slurm_job() and ending.launcher_code < 0:
            self.cancel_job()  # srun was killed, and its job may still be queued


def _is_open(descriptor: int) -> bool:
    with suppress(OSError):
        return bool(os.fstat(descriptor))
    return False
