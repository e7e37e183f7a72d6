"""A warm start for multiprocessing's fork server, from which DataLoader workers come since Python 3.14.

That server is a new interpreter, which imports the script and so all its libraries again. Before the script
runs, the rank forks a sleeping copy of itself, which takes that interpreter's place.
"""

from __future__ import annotations

import fcntl
import os
import re
import socket
import sys
from contextlib import suppress

from ..rank.inside.frozen import FROZEN_VARIABLE
from ..rank.link import Link
from ..rank.messages import News, Spawn
from .unseen_reads import READ_BY_PYTHON

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence

INHERITED = re.compile(r"(?m)^(?:Umask|Uid|Gid|NSpgid|SigBlk|SigIgn|Cpus_allowed):.*")


class Cue(Spawn):
    numbers: Sequence[int] = ()  # that the descriptors which come with it must have


def _inherited() -> list[object]:
    """What a new interpreter would have from this process, and an earlier copy of it would not."""
    with open("/proc/self/status") as status, open("/proc/self/limits") as limits:
        variables = {name: value for name, value in os.environ.items() if READ_BY_PYTHON.match(name)}
        return [os.getpid(), os.nice(0), INHERITED.findall(status.read()), limits.read(), variables]


class Understudy:
    """It is made in the rank, and is then in both processes."""

    def __init__(self, rank: Spawn) -> None:
        self.rank = rank
        ours, theirs = socket.socketpair()
        self.pid = os.fork()
        self.link = Link(ours if self.pid else theirs)
        (theirs if self.pid else ours).close()

    # In the rank

    def stand_by(self) -> None:
        """Once the rank is ready to run its script."""
        from multiprocessing import util

        start_cold, then = util.spawnv_passfds, _inherited()

        def start(program: Any, words: Any, descriptors: Sequence[int]) -> int:
            if not any("multiprocessing.forkserver" in os.fsdecode(word) for word in words):
                return start_cold(program, words, descriptors)
            util.spawnv_passfds = start_cold
            with suppress(OSError), self.link.connection:
                is_same = os.fsdecode(program) == sys.executable and _inherited() == then
                if is_same and self._cue(words, descriptors):
                    return self.pid
                self.link.connection.shutdown(socket.SHUT_RDWR)
                os.waitpid(self.pid, 0)
            return start_cold(program, words, descriptors)

        util.spawnv_passfds = start  # type: ignore[assignment]

    def _cue(self, words: Sequence[Any], descriptors: Sequence[int]) -> bool:
        env = dict(os.environ)
        if FROZEN_VARIABLE in self.rank.env:
            env[FROZEN_VARIABLE] = self.rank.env[FROZEN_VARIABLE]
        argv = [sys.executable, *map(os.fsdecode, words[words.index("-c") :])]
        numbers = [0, 1, 2, *descriptors]
        self.link.send(Cue(argv=argv, env=env, cwd=os.getcwd(), role="forkserver", numbers=numbers), numbers)
        self.link.connection.shutdown(socket.SHUT_WR)
        return self.link.receive(News, None) is not None

    # In the copy

    def await_cue(self) -> Spawn:
        cue = self.link.receive(Cue, None)
        if not cue or len(self.link.descriptors) != len(cue.numbers):
            os._exit(0)
        # Out of the way first, since any of ours may have a number that is wanted.
        ours = [self.link.connection.fileno(), *self.link.descriptors]
        connection, *moved = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, max(cue.numbers) + 1) for each in ours]
        self.link.close()
        self.link = Link(socket.socket(fileno=connection))
        for descriptor, number in zip(moved, cue.numbers):
            os.dup2(descriptor, number)
            os.close(descriptor)
        os.chdir(cue.cwd)
        return cue

    def answer(self, can_play: bool) -> None:
        if not can_play:
            os._exit(0)
        self.link.send(News(kind="warm"))
        self.link.close()
