"""The contents of a run's files, and how those of earlier formats are read. See docs/records.md."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from ..host import ProcessId
from ..model.states import State
from ..model.trial import Trial
from ..model.verbs import Verb
from ..rank.message import Message

FORMAT = 2
Prints = Mapping[str, Sequence[int]]  # for each file: its size, its time and a checksum of its end


class Patterns(Message):
    """Of files in the work dir."""

    checkpoints: Sequence[str] = ()
    dead_ends: Sequence[str] = ()
    scalars: Sequence[str] = ()
    printed: Sequence[str] = ()  # regular expressions for the output, and not files
    pointers: Sequence[str] = ()  # files that hold a checkpoint's path

    def all(self) -> list[str]:
        return [*self.checkpoints, *self.dead_ends, *self.scalars]


class Outputs(Message):
    """One attempt's files: `before` while it runs, and the rest once it has ended."""

    patterns: Sequence[str] | None = None
    before: Mapping[str, list[int]] | None = None  # size and time
    wrote: Prints | None = None
    doubtful: Sequence[str] = ()  # changed, but perhaps by someone else


class AttemptRecord(Message):
    started: float
    command: Sequence[str]
    env: Mapping[str, str]
    ranks: Sequence[str]
    resumed_from: str | None
    start: str  # warm or cold, and why
    arguments: Sequence[str] = ()  # the script's, as resolved
    snapshot: str | None = None
    changed: Sequence[str] = ()  # files, since the attempt before
    gpus: Mapping[str, str] = {}  # by host
    slurm_job: str | None = None
    made_work_dir: bool = False
    ended: float | None = None
    state: State | None = None
    exit_code: int | None = None
    cause: str | None = None

    READERS = {"state": State}


class RunRecord(Message):
    format: int
    id: str
    verb: Verb
    package: str
    created: float
    request: Mapping[str, Any]  # as Request.stored() gives it
    attempts: list[AttemptRecord]
    state: State
    exit_code: int | None = None
    verdict: str = ""
    error: str = ""  # the verdict's cause, in one line
    raised: bool = False  # whether that is an exception
    ended: float | None = None
    config: str | None = None
    script: str = ""
    dialect: str = ""
    launcher: str = ""
    work_dir: str | None = None
    shares_work_dir: bool = False  # the script makes a folder of its own in there
    inherited: Prints = {}  # the files that were there before, and that it may overwrite
    own_resume: int = 0  # the attempt for which the user gave the script's own resume words
    patterns: Patterns = Patterns()
    metrics: Sequence[str] = ()
    owner: ProcessId | None = None  # the supervisor
    versions: Mapping[str, str] = {}
    git_commit: str | None = None
    checkouts: Mapping[str, str] = {}  # each one's commit, with `-dirty` after it if tracked files differ
    snapshot: str | None = None  # the one that the next attempt runs
    result: Sequence[Any] | None = None  # the main metric's name and last value, once it has ended
    beside_cwd: bool = False  # whether the record is in the launch folder, and moves with it
    batch: bool = False  # whether the supervisor is a batch job
    trusted: bool = False  # whether a test's checkpoint is one that a run of ours wrote
    trials: Sequence[str] = ()  # a sweep's
    results_file: str = "results.csv"  # in a sweep's work dir
    trial: Trial | None = None

    READERS = {
        "verb": Verb,
        "state": State,
        "patterns": Patterns.from_json,
        "owner": ProcessId.from_json,
        "trial": Trial.from_json,
        "attempts": lambda items: [AttemptRecord.from_json(item) for item in items],
    }


class StopRequest(Message):
    now: bool  # without time to save
    pruned: str = ""  # why, if it is its sweep that asks


class Submission(Message):
    job: str
    user: int | None = None  # the uid
    cluster: str | None = None


class Claim(Message):
    """A blank one is still being written."""

    run: str = ""
    record: str = ""
    cwd: str = ""
    owner: ProcessId | None = None
    launcher: str = ""
    submission: Submission | None = None
    spent: bool = False

    READERS = {"owner": ProcessId.from_json, "submission": Submission.from_json}


class SweepPointer(Message):
    """In a sweep's work dir."""

    format: int
    record: str  # the latest sweep's, from the launch folder
    earlier: Sequence[str] = ()  # those of other grids


REQUIRED = {
    "id": str,
    "verb": str,
    "package": str,
    "state": str,
    "created": (int, float),
    "request": dict,
    "attempts": list,
}


def read_record(fields: dict[str, Any]) -> RunRecord:
    """From run.json in this or any earlier format. Raises ValueError, KeyError or TypeError if it is torn."""
    for name, kind in REQUIRED.items():
        if not isinstance(fields[name], kind):  # type: ignore[arg-type]
            raise ValueError(name)
    if fields["format"] == 1:
        _from_format_1(fields)
    return RunRecord.from_json(fields)


def _from_format_1(fields: dict[str, Any]) -> None:
    """It kept what a sweep adds to a trial in the request."""
    request = fields["request"]
    point, seed, repeat = request.pop("overrides"), request.pop("seed"), request.pop("repeat")
    if "config_digest" in fields:
        fields["trial"] = {
            "point": point,
            "seed": seed,
            "repeat": repeat,
            "work_dir": request.pop("work_dir", None),
            "config_digest": fields.pop("config_digest"),
        }
    fields["format"] = 2
