"""What a launcher is given and what it returns."""

from __future__ import annotations

import posixpath
import shlex
from dataclasses import dataclass, field
from typing import Mapping, NamedTuple, Sequence

from ..model.options import Request


@dataclass(frozen=True)
class Placement:
    """Where the ranks go."""

    launcher: str
    ranks: int = 1  # on all hosts together
    nodes: int = 1
    gpus_per_node: int | None = None  # what Slurm is asked for
    gpus: int = 0
    on_cpu: bool = False
    devices: Sequence[str] = ()
    narrowed: bool = False  # whether CUDA_VISIBLE_DEVICES becomes `devices`
    master_addr: str | None = None  # None where only the tasks can know it
    hosts: Sequence[tuple[str, int]] = ()
    open_mpi: bool = False
    in_allocation: bool = False
    outer: str = ""  # the user's own launcher, for `joined`
    first_rank: int = 0
    threads: int | None = None

    @property
    def ranks_per_node(self) -> int:
        return self.ranks // self.nodes


@dataclass(frozen=True)
class Launch:
    request: Request
    place: Placement
    port: int
    job_name: str
    script: Sequence[str]  # `python -u ...`, as the keeper's templates
    keeper: Sequence[str]  # the prefix, with its options
    bare_script: Sequence[str] | None  # the plain words, if the keeper may be left out
    scheduler: Sequence[str]  # the keeper's options for an extra process, if the dialect has one
    env: Mapping[str, str]


class Process(NamedTuple):
    argv: Sequence[str]
    env: Mapping[str, str] = {}


@dataclass(frozen=True)
class Command:
    processes: Sequence[Process]
    ranks: Sequence[str]  # those that this command starts
    direct: bool = False  # the processes are keepers, with no launcher between
    on_failure: str = "exit"  # what a failed rank's keeper tells its parent: exit, hide or wait
    chatty: bool = False  # the launcher prints its own traceback when it cannot start
    output: str = ""  # how keepers get whole lines past a launcher that splits them: `bypass` or `fold`
    env: Mapping[str, str] = field(default_factory=dict)
    unset: Sequence[str] = ()
    files: Mapping[str, str] = field(default_factory=dict)

    def shell(self) -> str:
        """As text that does the same when it is pasted into a shell."""
        lines = []
        for process in self.processes:
            settings = [f"{name}={value}" for name, value in {**self.env, **process.env}.items()]
            unset = [word for name in self.unset if name not in self.env for word in ("-u", name)]
            lines.append(shlex.join(["env", *unset, *settings, *process.argv]))
        writes = [
            f"mkdir -p {shlex.quote(posixpath.dirname(path))} && "
            f"printf %s {shlex.quote(text)} > {shlex.quote(path)}"
            for path, text in self.files.items()
        ]
        return "\n".join([*writes, lines[0] if len(lines) == 1 else " &\n".join([*lines, "wait"])])


def numbered(count: int, first: int = 0) -> list[str]:
    return [str(rank) for rank in range(first, first + count)]
