"""The interface of a launcher: what it is given, what it returns, and what it may be asked."""

from __future__ import annotations

import os
import posixpath
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Mapping, NamedTuple, Sequence

from .. import host
from ..codebase.program import Program
from ..errors import Refusal
from ..model.options import Request
from ..rank.messages import OnFailure, Route

if TYPE_CHECKING:
    from ..diagnosis.evidence import Evidence
    from ..model.verdict import Verdict
    from .queue import Queue


@dataclass(frozen=True)
class Placement:
    """Where the ranks go."""

    ranks: int = 1  # on all hosts together
    nodes: int = 1
    gpus: int = 0
    on_cpu: bool = False
    devices: Sequence[str] = ()
    pool: Sequence[str] = ()  # of this machine's devices, any of which could take their place
    leases: Sequence[str] = ()  # the names under which `devices` are held
    narrowed: bool = False  # whether the ranks see only `devices`
    master_addr: str | None = None  # None where only the tasks can know it
    first_rank: int = 0  # of those that this mimtrain starts
    threads: int | None = None
    is_remote: bool = False  # ranks may run on hosts whose disks and processes we cannot see
    shares_host: bool = False  # although they are remote, they are known to be on ours
    is_partial: bool = False  # other mimtrains start the job's other ranks

    @property
    def is_on_this_host(self) -> bool:
        return self.shares_host or not self.is_remote

    @property
    def ranks_per_node(self) -> int:
        return self.ranks // self.nodes


@dataclass(frozen=True)
class RankSpec:
    """What each rank runs in one attempt: `keeper`, then `script`."""

    place: Placement
    port: int
    job_name: str
    folder: Path  # for `Command.files`
    keeper: Sequence[str]  # the prefix, with its options
    script: Sequence[str]  # `python -u ...`, as the keeper's templates
    bare_script: Sequence[str] | None  # the plain words, if the keeper may be left out
    scheduler: Sequence[str]  # the prefix for an extra process, if the dialect has one
    variables: Sequence[str]  # the names of those that must reach every rank
    is_supervised: bool  # and not printed by a dry run


class Process(NamedTuple):
    argv: Sequence[str]
    env: Mapping[str, str] = {}


@dataclass(frozen=True)
class Command:
    """The processes that start one attempt's ranks."""

    processes: Sequence[Process]
    ranks: Sequence[str]  # those that this command starts
    direct: bool = False  # the processes are keepers, one for each rank, with no program between
    inherits_files: bool = False  # the keepers get our open descriptors
    on_failure: OnFailure = OnFailure.EXIT
    prints_traceback: bool = False  # of its own, when it cannot start
    route: Route = Route.PLAIN
    env: Mapping[str, str] = field(default_factory=dict)
    unset: Sequence[str] = ()
    files: Mapping[str, str] = field(default_factory=dict)  # to write first: path and text

    def shell(self) -> str:
        """As text that does the same when it is pasted into a shell."""
        lines = []
        for path, text in self.files.items():
            folder = shlex.quote(posixpath.dirname(path))
            lines.append(f"mkdir -p {folder} && printf %s {shlex.quote(text)} > {shlex.quote(path)}")
        commands = [self._with_variables(process) for process in self.processes]
        if len(commands) > 1:
            commands = [*(f"{command} &" for command in commands), "wait"]
        return "\n".join(lines + commands)

    def _with_variables(self, process: Process) -> str:
        words = ["env"]
        for name in self.unset:
            if name not in self.env:
                words += ["-u", name]
        words += [f"{name}={value}" for name, value in {**self.env, **process.env}.items()]
        return shlex.join([*words, *process.argv])


class Launcher:
    """One way to start a job's ranks. Only `name`, `place` and `command` have no default."""

    name: ClassVar[str]
    program: ClassVar[str] = ""  # what it runs in front of the keepers, as a verdict names it
    sets_rank: ClassVar[bool] = True  # whether the script is given a rank at all
    always_distributed: ClassVar[bool] = False  # whether even one rank is told to form a group
    starts_warm: ClassVar[bool] = False  # whether its keepers can reach a fork server on this host
    is_one_keeper: ClassVar[bool] = False  # whether its command is just that, with no other descriptors
    imports_torch: ClassVar[bool] = False  # whether `program` is worth forking from that server too
    starts_scheduler: ClassVar[bool] = False  # whether `command` uses `RankSpec.scheduler`
    queue: ClassVar[Queue | None] = None  # where detached runs and sweeps go, if not to the background
    convention = ""  # `slurm` or `mpi`, where ranks also have that system's own variables

    def __init__(self, request: Request, program: Program) -> None:
        self.request = request
        self.dialect = program.dialect
        self.codebase = program.codebase

    @classmethod
    def for_torchrun_counts(cls, request: Request, each: int) -> Request:
        """The request with `each` rank on every host, in this launcher's own counts."""
        return replace(request, nproc=each)

    def place(self) -> Placement:
        """Reads only, and refuses what cannot be laid out."""
        raise NotImplementedError

    def command(self, spec: RankSpec) -> Command:
        """Pure: a dry run prints it, and an attempt runs it."""
        raise NotImplementedError

    def port(self, place: Placement) -> int:
        """For one attempt, where the user gave none."""
        exported = os.environ.get("MASTER_PORT", "")
        if place.nodes > 1 and exported.isdecimal():  # a site may open only that one
            return int(exported)
        return host.free_port()

    def check(self, place: Placement, job_name: str) -> None:
        """Refuse what would fail or wait for ever. Not called in a dry run."""

    def rank_variables(self, place: Placement) -> Mapping[str, str]:
        """What each keeper must set, because the launcher would change it on the way."""
        return {}

    def leftovers(self) -> list[str]:
        """The variables of an outer launcher, which the ranks must not take for their own."""
        return host.inherited_rank_variables()

    def batch_flags(self, place: Placement, job_name: str) -> list[str]:
        """The resources to ask `queue` for."""
        return []

    def job_id(self, evidence: Evidence) -> str | None:
        """The cluster's number for a running attempt, once it is known."""
        return None

    def cancel(self, job: str) -> bool:
        """End a job that `job_id` named. On False, the command's processes are signalled."""
        return False

    def explain(self, evidence: Evidence) -> Verdict | None:
        """A reason for an attempt's end that only the launcher can know, such as a time limit."""
        return None

    def refuse_own_ranks(self) -> None:
        """For a launcher that cannot leave the ranks to the script."""
        if self.dialect.ranks == "script":
            raise Refusal(f"{self.codebase.name} starts its own ranks.", f"Leave out --launcher {self.name}.")

    def refuse_nnodes(self) -> None:
        if (self.request.nnodes or 1) > 1:
            raise Refusal(
                f"--nnodes does not work with --launcher {self.name}.",
                "Use pytorch or slurm; mpi has --hosts.",
            )


def numbered(count: int, first: int = 0) -> list[str]:
    """Ranks' names."""
    return [str(rank) for rank in range(first, first + count)]
