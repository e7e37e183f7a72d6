"""The fork server: imports a script's libraries once, then forks a holder and a process for each request."""

from __future__ import annotations

import atexit
import fcntl
import gc
import os
import signal
import socket
import sys
import time
from contextlib import suppress

from ..rank import ENTRY, system
from ..rank.holder import fork_held
from ..rank.inside.imports import is_installed, is_standard
from ..rank.link import Link, readable
from ..rank.messages import Greeting, News, Spawn
from .as_main import prepare, run_as_main
from .checks import names_in
from .leaving import Ending
from .loader import Loader
from .pages import gather_pages
from .plan import AGENT, Entry, Plan, Setup, server_command, unread_pipe
from .preload import Preload
from .understudy import Understudy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


class Forked(BaseException):
    """Unwinds the server's stack in a process that is about to become the script."""

    def __init__(self, spawn: Spawn, stacks: int | None) -> None:
        self.spawn = spawn
        self.stacks = stacks


def serve(user_path: list[str]) -> None:
    with open(int(sys.argv[2]), "rb") as file:
        setup = Setup.decode(file.read())
    if not setup.entry:
        signal.signal(signal.SIGIO, signal.SIG_DFL)
        fcntl.fcntl(0, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)  # SIGIO ends us even in the middle of an import
        if readable([0], 0):
            return
    user_path = (
        user_path if getattr(sys.flags, "safe_path", False) else [setup.plan.first_path, *user_path[1:]]
    )
    # Editable installs stay, so that a library that imports one is seen to.
    first = [setup.plan.first_path, *map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    sys.path[:] = [entry for entry in user_path if is_installed(entry) or entry not in first]
    sys.argv[:] = [setup.plan.script]
    gc.disable()
    ending = Ending()
    atexit.register(ending.leave)
    server = Server(setup, user_path)
    try:
        server.run()
        server.leave()
    except Forked as forked:
        spawn, stacks = forked.spawn, forked.stacks
    sys.path[:] = user_path
    if spawn.role == "rank" and server.loader.plan.starts_forkserver:
        spawn = _prepare_with_understudy(spawn, stacks, server.loader.preload)
    else:
        prepare(spawn, stacks, server.loader.preload)
    run_as_main(spawn.argv, ending)
    if spawn.role == "launcher":
        os._exit(0)  # it has nothing to save, and unloading torch takes a third of a second


def _prepare_with_understudy(spawn: Spawn, stacks: int | None, preload: Preload) -> Spawn:
    """It returns in the rank, and later in its understudy, each with what it is to run."""
    understudy = Understudy(spawn)
    if understudy.pid:
        prepare(spawn, stacks, preload)
        understudy.stand_by()
        return spawn
    if stacks is not None:
        os.close(stacks)
    cue = understudy.await_cue()
    understudy.answer(prepare(cue, None, preload).would_admit_all())
    return cue


class Server:
    def __init__(self, setup: Setup, user_path: list[str]) -> None:
        self.setup = setup
        self.own_folders = [
            entry for entry in user_path if not is_installed(entry) and not is_standard(entry)
        ]
        self.listener = socket.socket(fileno=setup.listener)
        self.loader = Loader(setup.plan, is_kept=bool(setup.entry))
        self.awaits_launcher = any(step.module == AGENT for step in setup.plan.steps)
        self.holders = set(setup.holders)
        self.waiting: list[tuple[Link, Spawn]] = []
        self.next_plan: Plan | None = None
        self.has_gathered = False  # since its memory last changed
        self.started_at = self.used_at = time.monotonic()

    def run(self) -> None:
        self.load()
        while self.is_wanted():
            while self.waiting and not self.next_plan:
                self.answer(*self.waiting.pop(0))
            if self.next_plan:
                self.take_plan(self.next_plan)
            else:
                self.accept(1)
            ended = system.reap().codes
            self.holders -= set(ended)
            if any(ended.values()):  # a holder was killed, and its tree is ours now
                system.end_descendants(1.5, spare=self.holders | {0})
            if self.setup.entry and self.is_idle() and not self.has_gathered:
                self.has_gathered = gather_pages(self.is_called)

    def is_idle(self) -> bool:
        """A request follows its plan within a second."""
        return not self.holders and time.monotonic() - self.used_at > 1

    def is_called(self, timeout: float = 0) -> bool:
        return bool(readable([self.listener.fileno()], timeout))

    def is_wanted(self) -> bool:
        if not self.setup.entry:
            return True
        self.holders = {pid for pid in self.holders if os.path.exists(f"/proc/{pid}")}
        if self.holders:
            self.used_at = time.monotonic()
        try:
            with open(self.setup.entry, "rb") as file:
                entry = Entry.decode(file.read())
        except (OSError, ValueError):
            return time.monotonic() - self.started_at < 5  # its file is written just after its start
        if entry.token != self.setup.token:  # an earlier server's, or a later one's
            return time.monotonic() - self.started_at < 5
        return time.monotonic() - self.used_at < max(1, 60 * entry.minutes)

    def leave(self) -> NoReturn:
        with suppress(OSError), open(self.setup.entry) as file:
            if self.setup.token in file.read():
                os.unlink(self.setup.entry)
        os._exit(0)

    def load(self) -> None:
        os.chdir(self.loader.plan.cwd)
        self.loader.load(between_steps=self.serve_launcher)
        os.chdir("/")
        system.adopt_orphans()
        gc.freeze()  # a collection in a rank would copy every page that it visits
        self.used_at = time.monotonic()
        self.has_gathered = False

    def take_plan(self, plan: Plan) -> None:
        self.next_plan = None
        if self.loader.can_go_on_with(plan):
            plan.own_variables = sorted({*plan.own_variables, *self.loader.plan.own_variables})
            self.loader.plan = plan
            self.loader.preload.own_variables = set(plan.own_variables)
            self.load()
            return
        self.setup.plan = plan
        self.setup.holders = list(self.holders)
        command, setup = server_command(self.setup, ENTRY)
        for descriptor in (setup, self.setup.listener):
            os.set_inheritable(descriptor, True)
        for stream in (1, 2):
            os.dup2(unread_pipe(), stream)
        os.chdir(plan.cwd)
        os.execve(sys.executable, command, plan.env)

    def serve_launcher(self) -> bool:
        """torchrun's agent needs only torch, and can start its keepers while we import the rest."""
        if not self.awaits_launcher or not self.loader.preload.has(AGENT) or not self.accept(0):
            return False
        for link, spawn in list(self.waiting):
            self.awaits_launcher = False
            if spawn.role == "launcher":
                self.waiting.remove((link, spawn))
                self.answer(link, spawn)
        return True

    def accept(self, timeout: float) -> bool:
        if not self.is_called(timeout):
            return False
        link = Link(self.listener.accept()[0])
        with suppress(ValueError):
            greeting = link.receive(Greeting, 2) if link.peer_is_this_user() else None
            if greeting and greeting.token == self.setup.token:
                self.used_at = time.monotonic()
                if greeting.brings == "plan":
                    self.next_plan = link.receive(Plan, 2)
                elif spawn := link.receive(Spawn, 2):
                    self.waiting.append((link, spawn))
                    return True
        link.close()
        return True

    def objection(self, spawn: Spawn) -> str:
        """Why the process must start cold. Empty if it need not."""
        if not self.loader.preload.units:
            return self.loader.note().partition("cold: ")[2] or "no installed library is known to be imported"
        for folder in self.own_folders:
            for name in names_in(folder).intersection(sys.modules) - {
                "mimtrain",
                "__main__",
                "sitecustomize",
            }:
                if any(os.path.isfile(f"{folder}/{name}{ending}") for ending in (".py", "/__init__.py")):
                    return f"{folder}/{name} has the name of a standard module"
        return ""

    def answer(self, link: Link, spawn: Spawn) -> None:
        objection = self.objection(spawn)
        if objection:
            link.send(News(kind="cold", note=objection))
        elif not link.peer_has_left():
            link.send(News(kind="warm", note=self.loader.note()))
            self.fork(link, spawn)
        link.close()

    def fork(self, link: Link, spawn: Spawn) -> None:
        holder = os.fork()
        if holder == 0:
            self.listener.close()
            self.loader.close_files()
            for other, _ in self.waiting:
                other.close()
            raise Forked(spawn, fork_held(link, spawn))
        self.holders.add(holder)
        self.has_gathered = False
