"""A keeper that is started before its command is known, so that its own start overlaps the supervisor's."""

from __future__ import annotations

import marshal
import os
from contextlib import suppress

from . import ISOLATED
from .link import Streams
from .messages import Spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from subprocess import Popen

KEEPER = [*ISOLATED, "keep"]
TOLD_THROUGH = "--told-through="


def awaited_words(word: str) -> list[str]:
    """In the keeper, which also takes the variables and folder that it would have been started with."""
    try:
        with open(int(word[len(TOLD_THROUGH) :]), "rb") as pipe:
            argv, env, cwd = marshal.load(pipe)
    except EOFError:  # the supervisor is gone
        os._exit(0)
    os.environb.clear()
    os.environb.update(env)
    os.chdir(cwd)
    return list(map(os.fsdecode, argv[len(KEEPER) :]))


def _encode(spawn: Spawn) -> bytes:
    """As a new process would be given it: the keeper's own encoding may not be ours."""
    env = {os.fsencode(name): os.fsencode(value) for name, value in spawn.env.items()}
    return marshal.dumps((list(map(os.fsencode, spawn.argv)), env, os.fsencode(spawn.cwd)))


class Standby:
    """In the supervisor. Where it has no keeper to give, one is started as usual."""

    def __init__(self) -> None:
        self.process: Popen[bytes] | None = None

    def start(self) -> None:
        import subprocess

        with suppress(OSError):
            reader, writer = os.pipe()
            self.pipe = open(writer, "wb")  # noqa: SIM115
            with open(reader, "rb"):
                words = [*KEEPER, f"{TOLD_THROUGH}{reader}"]
                self.process = subprocess.Popen(words, pass_fds=[reader], start_new_session=True)

    def take(self, spawn: Spawn, streams: Streams) -> Popen[bytes] | None:
        if not self.process or streams.descriptors() != [0, 1, 2]:
            return None
        try:
            with self.pipe:
                self.pipe.write(_encode(spawn))
        except BrokenPipeError:
            self.close()
        process, self.process = self.process, None
        return process

    def close(self) -> None:
        if self.process:
            self.pipe.close()
            self.process.kill()
            self.process.wait()
            self.process = None
