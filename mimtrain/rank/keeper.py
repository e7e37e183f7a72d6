"""The keeper: the small process that every launcher starts in front of each rank, as a prefix like `nice`.

    keep [--from=slurm|mpi] [--set=NAME=TEMPLATE] [--devices=A,B] [--folder=TEMPLATE] [--link=NAME]
         [--name=NAME] COMMAND...

A supervisor adds its instructions in MIMTRAIN_KEEPER. Without them, as in a pasted dry run, the keeper
still gives the rank its identity and cleans up after it.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import time
from contextlib import suppress

from . import child, identity, output, system
from .board import Board
from .holder import HEARD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

UNSUPERVISED = {"grace": 120, "linger": 1.5, "poll": 0.1, "on_failure": "exit", "heartbeat": 10}
KILL = getattr(signal, "SIGKILL", signal.SIGTERM)


def keep(words: list[str]) -> int:
    options: dict[str, list[str]] = {}
    while words[0].startswith("--"):
        name, _, value = words.pop(0)[2:].partition("=")
        options.setdefault(name, []).append(value)
    env = dict(os.environ)
    charge = {**UNSUPERVISED, **json.loads(env.pop("MIMTRAIN_KEEPER", "{}"))}
    for source in options.get("from", []):
        env.update(identity.rank_variables(source, env))
    devices = [device for listed in options.get("devices", []) for device in listed.split(",")]
    for setting in options.get("set", []):
        name, _, template = setting.partition("=")
        env[name] = identity.fill(template, env, devices)
    cwd = os.getcwd()
    for template in options.get("folder", []):
        cwd = env["PWD"] = _make_folder(identity.fill(template, env, devices), options.get("link", []))
    rank = options.get("name", [env.get("RANK", "0")])[0]
    argv = [identity.fill(word, env, devices) for word in words]
    return Keeper(rank, charge).run({"argv": argv, "env": env, "cwd": cwd})


def _make_folder(folder: str, links: list[str]) -> str:
    os.makedirs(folder, exist_ok=True)
    for name in links:
        with suppress(FileExistsError):
            os.symlink(os.path.abspath(name), os.path.join(folder, name))
    return os.path.abspath(folder)


class Keeper:
    def __init__(self, rank: str, charge: dict[str, Any]) -> None:
        self.rank = rank
        self.charge = charge
        self.board = Board(charge["board"]) if "board" in charge else None
        self.parent = charge.get("parent") or os.getppid()
        self.report: dict[str, Any] = {"host": socket.gethostname(), "keeper": os.getpid()}
        if "SLURM_JOB_ID" in os.environ:
            self.report.update(job=os.environ["SLURM_JOB_ID"], node=os.environ.get("SLURMD_NODENAME"))
        self.obeyed: dict[str, int] = {}
        self.heard: list[int] = []
        self.deadline = float("inf")
        self.script: child.Child | None = None
        self.pumps: list[output.Pump] = []
        self.stacks = -1
        self.published = 0.0

    def run(self, request: dict[str, Any]) -> int:
        for number in system.signals(*HEARD):
            signal.signal(number, lambda number, _: self.heard.append(number))
        if self.charge.get("nohup"):
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
        system.adopt_orphans()
        self.publish(started=time.time())
        script = self.start(request)
        if script:
            self.watch(script)
        code = script.code if script and script.code is not None else -signal.SIGTERM
        tails = [pump.text() for pump in self.pumps] or ["", ""]
        delivered = self.publish(
            last=True,
            code=code,
            ended=script.ended if script else time.time(),
            stdout=tails[0][-2000:] if code else "",
            stderr=tails[1] if code else "",
            traceback_at=self.pumps[1].traceback_at if self.pumps else 0,
        )
        if code and delivered:
            # The launcher would answer a failure by killing the other ranks in the middle of a save.
            if self.charge["on_failure"] == "hide":
                return 0
            if self.charge["on_failure"] == "wait":
                self.await_release()
        return system.shell_code(code)

    def start(self, request: dict[str, Any]) -> child.Child | None:
        shown = self.charge.get("shown")
        ranks = self.charge.get("ranks", int(request["env"].get("WORLD_SIZE", 1)))
        is_shown = shown is None or self.rank in shown
        if self.charge.get("output") == "bypass":
            for stream, (path, pipe) in self.charge["relays"].items():
                output.redirect(int(stream), path, pipe)
        streams = [output.open_stream(console, ranks == 1 and is_shown) for console in (1, 2)]
        if ranks == 1 and is_shown and os.path.sameopenfile(1, 2):
            # They end in one place, and only one channel keeps a prompt after the line before it.
            os.dup2(streams[1][1], streams[0][1], inheritable=False)
        self.stacks, stack_writer = os.pipe()
        stdin = 0 if self.charge.get("stdin", True) else os.open(os.devnull, os.O_RDONLY)
        writers = [streams[0][1], streams[1][1], stack_writer]
        passed_on = {key: self.charge.get(key) for key in ("board", "grace", "linger", "nohup")}
        self.script = child.start(
            {**request, **passed_on, "rank": self.rank},
            [stdin, *writers, streams[0][0], streams[1][0]],
            self.charge.get("server"),
            cancelled=self.is_stopping,
            may_fork=True,
        )
        for writer in writers:
            os.close(writer)
        if self.script:
            log = None
            if self.board:
                with suppress(OSError):
                    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
                    log = os.open(self.board.log(self.rank), flags, 0o666)
            shared = (ranks if shown is None else len(shown)) > 1
            folds_as = self.rank if self.charge.get("output") == "fold" else ""
            for stream, (reader, _) in enumerate(streams, 1):
                console = output.Console(stream, shared, folds_as) if is_shown else None
                self.pumps.append(output.Pump(reader, console, log))
                self.pumps[-1].start()
            self.publish(pid=self.script.pid, start=self.script.start_note)
        return self.script

    def watch(self, script: child.Child) -> None:
        terminals = [(console, pump) for console, pump in enumerate(self.pumps, 1) if os.isatty(pump.reader)]
        while not script.gone:
            script.wait(self.charge["poll"])
            self.attend()
            for console, pump in terminals:
                output.copy_size(console, pump.reader)
            if time.monotonic() - self.published > self.charge["heartbeat"]:
                # A console that is slow to take the output is not a silent script.
                blocked = time.time() if any(pump.writing for pump in self.pumps) else 0
                self.publish(activity=blocked or sum(pump.chunks for pump in self.pumps))
        if script.holder_lost:
            self.report["lost"] = "holder"
            system.end_descendants(self.charge["linger"])
        for pump in self.pumps:
            pump.finish()

    def is_stopping(self) -> bool:
        self.attend()
        return "signalled" in self.report

    def attend(self) -> None:
        """Carry out new orders, pass on signals, and notice a parent that is gone."""
        for order, count in self.board.orders.read().items() if self.board else ():
            if count > self.obeyed.get(order, 0):
                self.obeyed[order] = count
                self.obey(order)
        if self.heard:
            time.sleep(0.05)  # lets the holder hear a signal that was sent to every process
            while self.heard:
                order = signal.Signals(self.heard.pop(0)).name[3:]
                if order in ("INT", "TERM", "HUP") and "signalled" not in self.report:
                    self.report["outside_signal"] = order
                self.obey("TERM" if order == "HUP" else order, relayed="SLURM_STEP_ID" in os.environ)
        if os.getppid() != self.parent:
            self.obey("TERM")
        if time.monotonic() > self.deadline:
            self.obey("KILL")

    def obey(self, order: str, relayed: bool = False) -> None:
        script = self.script
        if order in ("INT", "TERM", "KILL"):
            first = "signalled" not in self.report
            if first:
                self.deadline = time.monotonic() + self.charge["grace"]
                if not script or script.code is None:
                    self.publish(signalled=time.time())
            if script and order == "KILL":
                script.send(KILL)
            elif script and first:
                # Ctrl-C is a KeyboardInterrupt, unless the script has said how it wants to be stopped.
                interrupt = order == "INT" and not system.catches(script.pid, signal.SIGTERM)
                script.send(signal.SIGINT if interrupt else signal.SIGTERM, relayed)
                for number in system.signals("CONT"):
                    script.send(number)
        elif not script or not system.POSIX:
            return
        elif order in ("USR1", "USR2"):
            number = signal.Signals[f"SIG{order}"]
            if system.catches(script.pid, number):
                script.send(number, relayed)
            self.publish(handles_warning=system.catches(script.pid, signal.SIGUSR1))
        elif order in ("STOP", "CONT"):
            script.send(signal.Signals[f"SIG{order}"])
        elif order == "STACK":
            script.send(signal.SIGURG)
            time.sleep(0.3)
            os.set_blocking(self.stacks, False)
            stack = b""
            with suppress(BlockingIOError):
                stack = os.read(self.stacks, output.CHUNK)
            self.publish(stack=stack[-output.TAIL :].decode(errors="replace"))

    def await_release(self) -> None:
        give_up = time.monotonic() + 2 * self.charge["grace"] + 10
        while self.board and "RELEASE" not in self.board.orders.read():
            if self.heard or os.getppid() != self.parent or time.monotonic() > give_up:
                return
            time.sleep(self.charge["poll"])

    def publish(self, last: bool = False, **news: Any) -> bool:
        self.report.update(news)
        self.published = time.monotonic()
        return bool(self.board and self.board.report(self.rank).write(self.report, last))
