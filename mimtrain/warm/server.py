"""The fork server: imports a script's libraries once, then forks a holder and a process for each request."""

from __future__ import annotations

import atexit
import fcntl
import gc
import json
import os
import signal
import socket
import sys

from ..rank import system
from ..rank.holder import fork_held
from ..rank.link import Link, readable
from .as_main import run_as_main, thaw_if_needed
from .foresee import Foresight
from .preload import Preload, Unsafe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Forked(BaseException):
    """Unwinds the server's stack in a process that is about to become the script."""


def serve(user_path: list[str]) -> None:
    """The plan comes on stdin, and the server lives until stdin is closed."""
    with open(0, "rb", buffering=0, closefd=False) as stdin:
        plan = json.loads(stdin.readline())
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)  # SIGIO ends us even in the middle of an import
    if readable([0], 0):
        return
    safe_path = getattr(sys.flags, "safe_path", False)
    sys.path[:] = user_path if safe_path else [plan["first_path"], *user_path[1:]]
    sys.argv[:] = [plan["script"]]
    gc.disable()
    atexit.register(thaw_if_needed)
    server = Server(plan)
    try:
        server.run()
    except Forked as forked:
        request, stacks = forked.args
    run_as_main(request, stacks, *server.hand_over(request))
    if "rank" not in request:
        os._exit(0)  # torchrun's agent has nothing to save, and unloading torch takes a third of a second


class Server:
    def __init__(self, plan: dict[str, Any]) -> None:
        self.token = plan["token"]
        self.listener = socket.socket(fileno=plan["listener"])
        self.preload = Preload(Foresight(plan))
        self.wants_agent = plan["agent"]
        self.refusal = ""
        self.holders: set[int] = set()
        self.waiting: list[tuple[Link, dict[str, Any]]] = []

    def run(self) -> None:
        system.adopt_orphans()
        try:
            self.preload.run(self.serve_agent)
        except Unsafe as reason:
            self.refusal = str(reason)
        gc.freeze()  # a collection in a rank would copy every page that it visits
        while True:
            while self.waiting:
                self.answer(*self.waiting.pop(0))
            self.accept(0.2)
            ended = system.reap()[0]
            self.holders -= set(ended)
            if any(ended.values()):  # a holder was killed, and its tree is ours now
                system.end_descendants(1.5, spare=self.holders | {0})

    def serve_agent(self) -> None:
        """torchrun's agent needs only torch, and can start its keepers while we import the rest."""
        if self.wants_agent and "torch" in sys.modules:
            self.accept(0)
            for entry in [entry for entry in self.waiting if "rank" not in entry[1]]:
                self.waiting.remove(entry)
                self.wants_agent = False
                self.answer(*entry)

    def accept(self, timeout: float) -> None:
        if readable([self.listener.fileno()], timeout):
            link = Link(self.listener.accept()[0])
            try:
                request = link.receive(2) if link.peer_is_this_user() else None
            except (ValueError, TypeError):
                request = None
            if request and request.get("token") == self.token:
                self.waiting.append((link, request))
            else:
                link.close()

    def answer(self, link: Link, request: dict[str, Any]) -> None:
        try:
            if "rank" in request:
                if self.refusal:
                    raise Unsafe(self.refusal)
                self.preload.check_environment(request["env"])
            elif self.refusal or "torch" not in sys.modules:
                raise Unsafe("torch is not loaded")
        except Unsafe as reason:
            link.send({"cold": str(reason)})
        else:
            link.receive(0)
            if not link.closed:
                link.send({"warm": "warm: " + ", ".join(dict.fromkeys(self.preload.loaded))})
                self.fork(link, request)
        link.close()

    def fork(self, link: Link, request: dict[str, Any]) -> None:
        holder = os.fork()
        if not holder:
            self.listener.close()
            for other, _ in self.waiting:
                other.close()
            raise Forked(request, fork_held(link, request))
        self.holders.add(holder)

    def hand_over(self, request: dict[str, Any]) -> tuple[dict[str, str], list[bytes]]:
        printed = self.preload.printed()
        for file in self.preload.output:
            file.close()
        if "rank" not in request:  # the agent's variables become the ranks' own
            return request["env"], []
        return self.preload.environment_for(request["env"]), printed
