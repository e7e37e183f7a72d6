"""What a supervisor, its keepers, their holders and the fork server say to each other."""

from __future__ import annotations

from enum import Enum

from .mark import Mark
from .message import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal, Mapping, Sequence

INSTRUCTIONS_VARIABLE = "MIMTRAIN_KEEPER"
SCHEDULER = "scheduler"  # the name of the extra process that some frameworks need beside their ranks


class Order(str, Enum):
    """From a supervisor to every keeper. Most are named for the signal that the script gets."""

    INT = "INT"
    TERM = "TERM"
    KILL = "KILL"
    USR1 = "USR1"
    USR2 = "USR2"
    STOP = "STOP"
    CONT = "CONT"
    STACK = "STACK"  # report the script's Python stacks
    MEASURE = "MEASURE"  # report the script's processor time from now on
    RELEASE = "RELEASE"  # a failed rank's keeper may now exit

    @property
    def ends_script(self) -> bool:
        return self in (Order.INT, Order.TERM, Order.KILL)


class OnFailure(str, Enum):
    """What a failed rank's keeper lets its launcher see. A launcher that knows kills ranks as they save."""

    EXIT = "exit"
    HIDE = "hide"  # exit with 0
    WAIT = "wait"  # exit with the code, once released


class Route(str, Enum):
    """How whole lines get past a launcher that would split them."""

    PLAIN = "plain"
    BYPASS = "bypass"  # straight into the supervisor's pipes
    FOLD = "fold"  # cut into short lines, which the supervisor joins


class ServerAddress(Message):
    name: str
    token: str


class Relay(Message):
    """One of the supervisor's pipes, as a keeper on the same host can open it."""

    stream: int
    path: str
    pipe: str  # what the path links to there, and on no other host


class Instructions(Message):
    """From a supervisor to each keeper as it starts. The defaults are for a keeper that has none."""

    folder: str | None = None  # the attempt's
    ranks: int | None = None
    shown: Sequence[str] | None = None  # the ranks that write to the console; None for all
    stdin: bool = True
    grace: float = 120
    linger: float = 1.5  # seconds for what the script leaves behind
    poll: float = 0.1
    heartbeat: float = 10
    reopen_every: float | None = None  # for a keeper on another host
    quiet_after: Sequence[str] = ()  # output after which the script works in silence
    on_failure: OnFailure = OnFailure.EXIT
    nohup: bool = False
    parent: int | None = None  # the supervisor, where it starts the keeper itself
    server: ServerAddress | None = None
    route: Route = Route.PLAIN
    relays: Sequence[Relay] = ()
    work_dir: str = ""
    mark: Mark | None = None  # to leave there
    leases: Sequence[str] = ()
    frozen: str = ""  # where the script finds its snapshot

    READERS = {
        "on_failure": OnFailure,
        "server": ServerAddress.from_json,
        "route": Route,
        "mark": Mark.from_json,
        "relays": lambda items: [Relay.from_json(item) for item in items],
    }


class Greeting(Message):
    """To the fork server, before a Spawn or its plan."""

    token: str = ""
    brings: Literal["spawn", "plan"] = "spawn"


class Spawn(Message):
    """To a holder or the fork server: start this process."""

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str
    role: Literal["rank", "launcher", "forkserver"] = "rank"
    ranks: Sequence[str] = ()  # a rank's own name, or all that a launcher starts
    folder: str | None = None
    grace: float = 0
    linger: float = 0
    nohup: bool = False
    umask: int | None = None
    leases: Sequence[str] = ()  # for its holder to keep


class Signal(Message):
    """To a holder: signal your process."""

    number: int
    relayed: bool = False  # the sender only heard it, and the process may have too


class News(Message):
    """From a holder or the fork server to whoever asked for a process."""

    kind: Literal["warm", "cold", "started", "ended", "failed"]
    note: str = ""  # warm: what is loaded; cold: why the server refuses
    pid: int = 0
    code: int = 0  # ended: the exit code; failed: the errno
    at: float = 0


class Report(Message):
    """What a keeper knows of its rank. A blank one stands for a keeper that has not started."""

    host: str = ""
    keeper: int | None = None
    job: str | None = None
    node: str | None = None
    gpus: str = ""  # those that it sees, and their model
    started: float | None = None
    written: float = 0  # when, on the keeper's clock
    pid: int | None = None
    start: str = ""  # warm or cold, and why
    activity: float = 0  # changes whenever the script writes
    ticks: int = 0  # of processor time, once another rank has ended
    catching_up: bool = False  # it has said that it works in silence
    handles_warning: bool | None = None
    stack: str | None = None
    signalled: float | None = None  # when the script was told to end
    outside_signal: str | None = None  # the one that did not come from mimtrain
    lost: Literal["keeper", "holder"] | None = None  # which of our processes was killed
    code: int | None = None
    ended: float | None = None
    stdout: str = ""
    stderr: str = ""
    traceback_at: float = 0

    @property
    def has_keeper(self) -> bool:
        return self.keeper is not None

    @property
    def has_script(self) -> bool:
        return self.pid is not None

    @property
    def has_ended(self) -> bool:
        return self.ended is not None

    @property
    def is_running(self) -> bool:
        return self.has_keeper and not self.has_ended

    @property
    def was_told_to_end(self) -> bool:
        return self.signalled is not None

    @property
    def finished(self) -> bool:
        """Whether the script ended well, and by itself."""
        return self.code == 0 and not self.was_told_to_end
