"""The processes that a supervisor starts for one attempt: its keepers, or the launcher in front of them."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress
from typing import Callable, Mapping

from ..launchers.base import Command
from ..rank import child, output
from ..rank.folding import Unfolder
from ..rank.link import Streams
from ..rank.messages import INSTRUCTIONS_VARIABLE, Instructions, Route, Spawn
from ..rank.standby import Standby
from .stopping import AFTER_GRACE

STDOUT, STDERR = 1, 2


class _LauncherConsole(output.Console):
    """Holds back the launcher's output until `may_show`: if no rank starts, the verdict has its last line."""

    def __init__(self, stream: int, route: Route, may_show: Callable[[], bool]) -> None:
        super().__init__(stream, shared=False)
        self.unfolder = Unfolder() if route is Route.FOLD else None
        self.may_show = may_show
        self.is_shown = False
        self.held = b""

    def write(self, data: bytes) -> None:
        self.held += self.unfolder.feed(data) if self.unfolder else data
        self.is_shown = self.is_shown or self.may_show()
        if self.is_shown:
            super().write(self.held)
            self.held = b""

    def finish(self) -> None:
        if self.is_shown and self.unfolder:
            super().write(self.unfolder.unended)


class Processes:
    def __init__(
        self, command: Command, is_quiet: bool, any_rank_started: Callable[[], bool], standby: Standby
    ) -> None:
        self.command = command
        self.standby = standby
        self.is_quiet = is_quiet
        self.any_rank_started = any_rank_started
        self.children: list[child.Child] = []
        self.relays: dict[int, output.Pump] = {}  # the launcher's output, by stream

    def start(
        self, instructions: Instructions, env: Mapping[str, str], cwd: str, cancelled: Callable[[], bool]
    ) -> None:
        with ExitStack() as ours:
            streams = self._open_streams(instructions.stdin, ours)
            instructions.relays = [
                output.relay_to(stream, pump.reader) for stream, pump in self.relays.items()
            ]
            env = {**env, INSTRUCTIONS_VARIABLE: instructions.encode()}
            for process in self.command.processes:
                spawn = Spawn(
                    argv=process.argv,
                    env={**env, **process.env},
                    cwd=cwd,
                    role="launcher",
                    ranks=self.command.ranks,
                    folder=instructions.folder,
                    grace=instructions.grace,
                    linger=instructions.grace + AFTER_GRACE,
                    nohup=instructions.nohup,
                )
                if self.command.direct:
                    started = self.standby.take(spawn, streams)
                    self.children.append(child.Direct(spawn, streams, self.command.inherits_files, started))
                elif launcher := child.start(spawn, streams, instructions.server, cancelled):
                    self.children.append(launcher)

    def _open_streams(self, passes_stdin: bool, ours: ExitStack) -> Streams:
        streams = Streams(0, STDOUT, STDERR)
        if not (passes_stdin and _is_open(0)):
            streams.stdin = os.open(os.devnull, os.O_RDONLY)
            ours.callback(os.close, streams.stdin)
        if not self.command.direct:
            streams.stderr = self._relay(STDERR, ours)
            if self.command.route is not Route.PLAIN:
                streams.stdout = self._relay(STDOUT, ours)
        return streams

    def _relay(self, stream: int, ours: ExitStack) -> int:
        """The launcher's end of a pipe to our console."""
        reader, writer = os.pipe()
        ours.callback(os.close, writer)
        console = None if self.is_quiet else _LauncherConsole(stream, self.command.route, self._may_show)
        self.relays[stream] = output.Pump(reader, console)
        self.relays[stream].start()
        return writer

    def _may_show(self) -> bool:
        return not self.command.prints_traceback or self.any_rank_started()

    @property
    def all_gone(self) -> bool:
        return all(process.gone for process in self.children)

    @property
    def code(self) -> int:
        return next((process.code for process in self.children if process.code), 0)

    def launcher_output(self) -> str:
        return self.relays[STDERR].text() if self.relays else ""

    def died_under(self, running_ranks: list[str]) -> bool:
        """Whether the launcher, or the keeper of one of these ranks, has ended."""
        if not self.command.direct:
            return any(launcher.code is not None for launcher in self.children)
        return any(
            keeper.gone and rank in running_ranks for rank, keeper in zip(self.command.ranks, self.children)
        )

    def wait(self, timeout: float) -> None:
        for process in self.children:
            if not process.gone:
                process.wait(timeout)
                timeout = 0

    def send(self, number: int) -> None:
        for process in self.children:
            process.send(number)

    def finish_output(self) -> None:
        for relay in self.relays.values():
            relay.finish()
            if not relay.is_alive():
                os.close(relay.reader)

    def close(self) -> None:
        for process in self.children:
            process.close()


def _is_open(descriptor: int) -> bool:
    with suppress(OSError):
        os.fstat(descriptor)
        return True
    return False
