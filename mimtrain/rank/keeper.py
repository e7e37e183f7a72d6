"""The keeper: the small process in front of each rank, which copies its output and reports how it ended."""

from __future__ import annotations

import os
import signal
import socket
import time
from contextlib import suppress

from . import child, output, system
from .holder import HEARD
from .link import Streams
from .mark import leave_mark
from .messages import Instructions, OnFailure, Order, Report, Route, Spawn
from .slots import AttemptFolder

STDOUT_TAIL = 2000


class Keeper:
    def __init__(self, rank: str, instructions: Instructions) -> None:
        self.rank = rank
        self.instructions = instructions
        self.folder = AttemptFolder(instructions.folder) if instructions.folder else None
        if self.folder:
            self.folder.hold([rank], instructions.reopen_every)
        # A Windows venv puts a process of its own between us and the supervisor.
        self.parent = instructions.parent if instructions.parent and system.POSIX else os.getppid()
        self.report = Report(host=socket.gethostname(), keeper=os.getpid(), started=time.time())
        if "SLURM_JOB_ID" in os.environ:
            self.report.job = os.environ["SLURM_JOB_ID"]
            self.report.node = os.environ.get("SLURMD_NODENAME")
        self.obeyed: dict[Order, int] = {}
        self.heard: list[int] = []
        self.kill_at = float("inf")
        self.script: child.Child | None = None
        self.pumps: list[output.Pump] = []
        self.stacks = -1
        self.published_at = 0.0

    def run(self, spawn: Spawn) -> int:
        for number in system.signals(*HEARD):
            signal.signal(number, lambda number, _: self.heard.append(number))
        if self.instructions.nohup:
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
        system.adopt_orphans()
        self.report.gpus = system.gpus_seen(spawn.env)
        self.publish()
        try:
            self.start(spawn)
            wakeup = system.wake_on_signals()
        except (OSError, RuntimeError) as error:  # a limit on processes or files
            self.report.stderr = f"{type(error).__name__}: {error}\n"
            if self.script:
                self.script.send(system.KILL)
                self.script = None
        if self.script:
            self.watch(self.script, wakeup)
        code = self.note_ending()
        is_reported = self.publish(last=True)
        if code and is_reported:
            if self.instructions.on_failure is OnFailure.HIDE:
                return 0
            if self.instructions.on_failure is OnFailure.WAIT:
                self.await_release()
        return system.shell_code(code)

    def start(self, spawn: Spawn) -> None:
        instructions = self.instructions
        ranks = instructions.ranks or int(spawn.env.get("WORLD_SIZE", 1))
        is_shown = instructions.shown is None or self.rank in instructions.shown
        has_console_to_itself = ranks == 1 and is_shown
        if instructions.route is Route.BYPASS:
            for relay in instructions.relays:
                output.redirect(relay)
        stdout_reader, stdout = output.open_stream(1, has_console_to_itself)
        stderr_reader, stderr = output.open_stream(2, has_console_to_itself)
        if has_console_to_itself and os.path.sameopenfile(1, 2):
            # They end in one place, and only one channel keeps a prompt after the line before it.
            os.dup2(stderr, stdout, inheritable=False)
        self.stacks, stack_writer = os.pipe()
        stdin = 0 if instructions.stdin else os.open(os.devnull, os.O_RDONLY)
        streams = Streams(stdin, stdout, stderr, stack_writer, stdout_reader, stderr_reader)
        self.script = child.start(spawn, streams, instructions.server, self.is_stopping, may_fork=True)
        for writer in streams.written():
            os.close(writer)
        if self.script:
            shown_count = ranks if instructions.shown is None else len(instructions.shown)
            self.start_pumps(streams.readers, is_shown, shared=shown_count > 1)
            self.report.pid = self.script.pid
            self.report.start = self.script.start_note
            self.publish()

    def start_pumps(self, readers: list[int], is_shown: bool, shared: bool) -> None:
        log = output.open_log(self.folder.log(self.rank)) if self.folder else None
        folds_as = self.rank if self.instructions.route is Route.FOLD else ""
        for stream, reader in enumerate(readers, 1):
            console = output.Console(stream, shared, folds_as) if is_shown else None
            pump = output.Pump(reader, console, log)
            pump.start()
            self.pumps.append(pump)

    def watch(self, script: child.Child, wakeup: int) -> None:
        terminals = [(console, pump) for console, pump in enumerate(self.pumps, 1) if os.isatty(pump.reader)]
        while not script.gone:
            self.take_orders()
            script.wait_or_wake(self.pause(), wakeup)
            system.drain(wakeup)
            for console, pump in terminals:
                output.copy_size(console, pump.reader)
            if time.monotonic() - self.published_at >= self.instructions.heartbeat:
                self.note_activity(script)
                self.publish()
        if script.holder_lost:
            self.report.lost = "holder"
            system.end_descendants(self.instructions.linger)
        for pump in self.pumps:
            pump.finish()

    def pause(self) -> float:
        return min(self.instructions.poll, 0.1) if self.report.was_told_to_end else self.instructions.poll

    def note_activity(self, script: child.Child) -> None:
        report = self.report
        last_lines = [pump.text().rstrip().rpartition("\n")[2] for pump in self.pumps]
        report.catching_up = any(
            text in line for text in self.instructions.quiet_after for line in last_lines
        )
        if report.catching_up or Order.MEASURE in self.obeyed:
            report.ticks = system.cpu_ticks(script.pid)
        report.activity = sum(pump.chunks for pump in self.pumps)
        if report.catching_up:
            report.activity += report.ticks
        if any(pump.writing for pump in self.pumps):
            report.activity = time.time()  # a console that is slow to take the output is not a silent script

    def note_ending(self) -> int:
        """Put how the script ended in the report, and return its code."""
        report, script = self.report, self.script
        if not script or script.code is None:  # it was stopped before it began
            report.code = 1 if report.stderr else -signal.SIGTERM
            report.ended = time.time()
            return report.code
        stdout, stderr = self.pumps
        self.note_activity(script)
        report.code = script.code
        report.ended = script.ended
        report.traceback_at = stderr.traceback_at
        if script.code:
            report.stdout = stdout.text()[-STDOUT_TAIL:]
            report.stderr = stderr.text()
        return script.code

    def is_stopping(self) -> bool:
        self.take_orders()
        return self.report.was_told_to_end

    def take_orders(self) -> None:
        """Carry out new orders, pass on signals, and notice a parent that is gone."""
        if self.folder:
            for order, count in self.folder.orders().items():
                if count > self.obeyed.get(order, 0):
                    self.obeyed[order] = count
                    self.obey(order)
        if self.heard:
            time.sleep(0.05)  # lets the holder hear a signal that was sent to every process
            while self.heard:
                self.pass_on(system.signal_name(self.heard.pop(0)))
        if os.getppid() != self.parent:
            self.obey(Order.TERM)
        if time.monotonic() > self.kill_at:
            self.obey(Order.KILL)

    def pass_on(self, name: str) -> None:
        order = Order.TERM if name == "HUP" else Order(name)
        if order.ends_script and not self.report.was_told_to_end:
            self.report.outside_signal = name
        self.obey(order, relayed="SLURM_STEP_ID" in os.environ)

    def obey(self, order: Order, relayed: bool = False) -> None:
        script = self.script
        if self.folder and (order.ends_script or order is Order.STACK):
            self.folder.hurry()
        if order.ends_script:
            self.end_script(order, relayed)
        elif not script or not system.POSIX:
            return
        elif order in (Order.USR1, Order.USR2):
            number = system.signal_number(order.value)
            if system.catches(script.pid, number):
                script.send(number, relayed)
            self.report.handles_warning = system.catches(script.pid, signal.SIGUSR1)
            self.publish()
        elif order in (Order.STOP, Order.CONT):
            script.send(system.signal_number(order.value))
        elif order is Order.STACK:
            self.report.stack = self.dump_stack(script)
            self.publish()

    def end_script(self, order: Order, relayed: bool) -> None:
        script = self.script
        is_first = not self.report.was_told_to_end
        if is_first:
            self.kill_at = time.monotonic() + self.instructions.grace
            if not script or script.code is None:
                self.report.signalled = time.time()
                self.publish()
        if not script:
            return
        if order is Order.KILL:
            script.send(system.KILL)
        elif is_first:
            # Ctrl-C is a KeyboardInterrupt, unless the script has said how it wants to be stopped.
            interrupts = order is Order.INT and not system.catches(script.pid, signal.SIGTERM)
            script.send(signal.SIGINT if interrupts else signal.SIGTERM, relayed)
            for number in system.signals("CONT"):
                script.send(number)

    def dump_stack(self, script: child.Child) -> str:
        script.send(signal.SIGURG)
        time.sleep(0.3)
        os.set_blocking(self.stacks, False)
        stack = b""
        with suppress(BlockingIOError):
            stack = os.read(self.stacks, output.CHUNK)
        return stack[-output.TAIL :].decode(errors="replace")

    def await_release(self) -> None:
        if self.folder:
            self.folder.hurry()
        give_up = time.monotonic() + 2 * self.instructions.grace + 10
        while self.folder and Order.RELEASE not in self.folder.orders():
            if self.heard or os.getppid() != self.parent or time.monotonic() > give_up:
                return
            time.sleep(min(self.instructions.poll, 0.25))

    def publish(self, last: bool = False) -> bool:
        """False if no supervisor can read the report."""
        self.published_at = time.monotonic()
        self.report.written = time.time()
        if self.instructions.mark and self.report.has_script and (last or self.rank == "0"):
            leave_mark(self.instructions.work_dir, self.instructions.mark)
        if not self.folder:
            return False
        return self.folder.report_slot(self.rank).write(self.report.encode(), last)
