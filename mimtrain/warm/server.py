"""The fork server: imports a script's libraries once, then forks a holder and a process for each request."""

from __future__ import annotations

import atexit
import fcntl
import gc
import os
import signal
import socket
import sys
from contextlib import suppress

from ..rank import system
from ..rank.holder import fork_held
from ..rank.link import Link, readable
from ..rank.messages import News, Spawn
from .analysis import ImportAnalysis
from .as_main import run_as_main, thaw_if_needed
from .plan import PreloadPlan
from .preload import Preload, Unsafe


class Forked(BaseException):
    """Unwinds the server's stack in a process that is about to become the script."""

    def __init__(self, spawn: Spawn, stacks: int | None) -> None:
        self.spawn = spawn
        self.stacks = stacks


def serve(user_path: list[str]) -> None:
    """The plan comes on stdin, and the server lives until stdin is closed."""
    with open(0, "rb", buffering=0, closefd=False) as stdin:
        plan = PreloadPlan.decode(stdin.readline())
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)  # SIGIO ends us even in the middle of an import
    if readable([0], 0):
        return
    safe_path = getattr(sys.flags, "safe_path", False)
    sys.path[:] = user_path if safe_path else [plan.first_path, *user_path[1:]]
    sys.argv[:] = [plan.script]
    gc.disable()
    atexit.register(thaw_if_needed)
    server = Server(plan)
    try:
        server.run()
    except Forked as forked:
        spawn, stacks = forked.spawn, forked.stacks
    printed = server.preload.printed()
    for file in server.preload.output:
        file.close()
    if spawn.role == "rank":
        run_as_main(spawn.argv, stacks, server.preload.environment_for(spawn.env), printed)
    else:
        run_as_main(spawn.argv, stacks, spawn.env, [])  # a launcher's variables become the ranks' own
        os._exit(0)  # it has nothing to save, and unloading torch takes a third of a second


class Server:
    def __init__(self, plan: PreloadPlan) -> None:
        self.token = plan.token
        self.listener = socket.socket(fileno=plan.listener)
        self.preload = Preload(ImportAnalysis(plan))
        self.awaits_launcher = plan.forks_launcher
        self.why_cold = ""
        self.holders: set[int] = set()
        self.waiting: list[tuple[Link, Spawn]] = []

    def run(self) -> None:
        system.adopt_orphans()
        try:
            self.preload.run(between_imports=self.serve_launcher)
        except Unsafe as reason:
            self.why_cold = str(reason)
        gc.freeze()  # a collection in a rank would copy every page that it visits
        while True:
            while self.waiting:
                self.answer(*self.waiting.pop(0))
            self.accept(0.2)
            ended = system.reap().codes
            self.holders -= set(ended)
            if any(ended.values()):  # a holder was killed, and its tree is ours now
                system.end_descendants(1.5, spare=self.holders | {0})

    def serve_launcher(self) -> None:
        """torchrun's agent needs only torch, and can start its keepers while we import the rest."""
        if not self.awaits_launcher or "torch" not in sys.modules:
            return
        self.accept(0)
        for link, spawn in list(self.waiting):
            if spawn.role == "launcher":
                self.waiting.remove((link, spawn))
                self.awaits_launcher = False
                self.answer(link, spawn)

    def accept(self, timeout: float) -> None:
        if not readable([self.listener.fileno()], timeout):
            return
        link = Link(self.listener.accept()[0])
        spawn = None
        if link.peer_is_this_user():
            with suppress(ValueError):
                spawn = link.receive(Spawn, 2)
        if spawn and spawn.token == self.token:
            self.waiting.append((link, spawn))
        else:
            link.close()

    def objection(self, spawn: Spawn) -> str:
        """Why the process must start cold. Empty if it need not."""
        if self.why_cold:
            return self.why_cold
        if spawn.role == "launcher":
            return "" if "torch" in sys.modules else "torch is not loaded"
        variable = self.preload.differing_variable(spawn.env)
        return f"a library reads {variable} when it is imported" if variable else ""

    def answer(self, link: Link, spawn: Spawn) -> None:
        objection = self.objection(spawn)
        if objection:
            link.send(News(kind="cold", note=objection))
        elif not link.peer_has_left():
            link.send(News(kind="warm", note=", ".join(dict.fromkeys(self.preload.loaded))))
            self.fork(link, spawn)
        link.close()

    def fork(self, link: Link, spawn: Spawn) -> None:
        holder = os.fork()
        if holder == 0:
            self.listener.close()
            for other, _ in self.waiting:
                other.close()
            raise Forked(spawn, fork_held(link, spawn))
        self.holders.add(holder)
