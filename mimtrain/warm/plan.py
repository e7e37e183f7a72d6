"""What a fork server is told, as it starts and again before each attempt."""

from __future__ import annotations

import os
import sys
import tempfile

from ..rank.message import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Mapping, Sequence

AGENT = "torch.distributed.run"


class Step(Message):
    """One import of an installed module."""

    module: str
    by_own: bool = False  # asked for by the user's code, and not by a library at run time
    env: Mapping[str, str] = {}  # what the script had set by then
    unknown: Sequence[str] = ()  # variables that had changed too, to values that cannot be foreseen

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


class RankHolder(Message):
    """A module that stores the rank as it is imported."""

    function: str  # which has it as `rank`
    variables: Sequence[str]  # of which the first that is set counts


class Plan(Message):
    script: str
    cwd: str
    first_path: str  # the script's sys.path[0]
    env: Mapping[str, str]
    steps: Sequence[Step]
    own_variables: Sequence[str]  # that the user's code sets
    varying: str  # a pattern for the variables that differ between the processes that are forked
    refused: Mapping[str, str]  # modules not to load, and why
    findings: str  # the file in which servers remember what they could not load
    harmless_threads: Sequence[str]
    rank_holders: Mapping[str, RankHolder]
    starts_forkserver: bool = False  # multiprocessing's

    READERS = {
        "steps": lambda items: [Step.from_json(item) for item in items],
        "rank_holders": lambda table: {name: RankHolder.from_json(each) for name, each in table.items()},
    }


class Setup(Message):
    """What does not change in a server's life."""

    plan: Plan
    token: str
    listener: int
    entry: str = ""  # a kept server's file, whose removal ends it. Any other lives until its stdin is closed.
    holders: Sequence[int] = ()  # its children from before it started afresh

    READERS = {"plan": Plan.from_json}


class Entry(Message):
    """A kept server, in a file that only its user can read."""

    name: str
    token: str
    group: int  # of its processes
    minutes: float
    script: str


def nameless_file() -> int:
    """Not `os.memfd_create`, which conda's builds of Python lack."""
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def server_command(setup: Setup, program: str) -> tuple[list[str], int]:
    """And the descriptor that it reads its setup from."""
    file = nameless_file()
    with open(file, "wb", closefd=False) as opened:
        opened.write(setup.encode().encode())
    os.lseek(file, 0, os.SEEK_SET)
    room_for_a_title = " " * 1000
    return [sys.executable, "-u", program, "serve", str(file), room_for_a_title], file


def unread_pipe() -> int:
    """For a server's output as it starts. Python remembers whether a stream can seek, and no rank's can."""
    reader, writer = os.pipe()
    os.close(reader)
    return writer
