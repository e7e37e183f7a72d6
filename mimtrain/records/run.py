"""One run's folder: every path in it, and the one function that changes its state."""

from __future__ import annotations

import json
import os
import stat
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterable, Iterator

from ..errors import Refusal
from ..model.options import Request
from ..model.states import State
from ..model.trial import Trial
from ..model.verdict import Verdict
from ..notes import note
from ..rank.files import read_file
from ..rank.message import Message
from ..rank.slots import AttemptFolder, Slot
from .record import FORMAT, AttemptRecord, RunRecord, StopRequest, Submission, read_record

RECORD = "run.json"
TRIALS = "trials"
STORE = ".store"  # of snapshots, beside the runs
CLOSED = 0o770  # a record holds arguments and output
SMALL_SLOT = 256
SPARE_SIZE = 64 * 1024


def write_message(path: Path, message: Message) -> None:
    """Written and then renamed, so that a reader never sees half of it."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        scratch.write_text(message.encode(indent=1) + "\n")
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


class Run:
    def __init__(self, folder: Path | str, record: RunRecord) -> None:
        self.location = str(folder)  # a Path costs as much as reading the record
        self.record = record
        self.is_supervised_here = False
        self._stop: Slot | None = None

    @classmethod
    def blank(cls, folder: Path, request: Request) -> Run:
        """A pending run that is not on disk until `create`."""
        record = RunRecord(
            format=FORMAT,
            id=folder.name,
            verb=request.verb,
            package=request.package,
            created=time.time(),
            state=State.PENDING,
            exit_code=None,
            verdict="",
            beside_cwd=Path(request.cwd, ".mimtrain") in folder.parents,
            request=request.stored(),
            attempts=[],
        )
        return cls(folder, record)

    def create(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.close_to_others()
        (self.folder / ".gitignore").write_text("*\n")
        self.clear_slots()
        write_message(self.folder / RECORD, self.record)

    def close_to_others(self) -> None:
        with suppress(OSError):
            self.folder.chmod(self.folder.stat().st_mode & ~stat.S_IRWXO)

    @classmethod
    def load(cls, folder: Path | str) -> Run:
        try:
            fields = json.loads(read_file(f"{folder}/{RECORD}"))
            if fields["format"] > FORMAT:
                raise Refusal(f"{folder} was written by a newer mimtrain.", "Upgrade to read it.")
            return cls(folder, read_record(fields))
        except (OSError, ValueError, KeyError, TypeError):
            next_step = "Delete that folder if you do not need it."
            raise Refusal(f"{folder} is not a whole run record.", next_step) from None

    def reload(self) -> None:
        """One failed read leaves what was known."""
        with suppress(Refusal):
            self.record = Run.load(self.location).record

    @property
    def folder(self) -> Path:
        return Path(self.location)

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def state(self) -> State:
        """As last written. `Observer.status` holds it against the live process or job."""
        return self.record.state

    @property
    def attempts(self) -> list[AttemptRecord]:
        return self.record.attempts

    @property
    def trial(self) -> Trial:
        """For one of a sweep's."""
        assert self.record.trial
        return self.record.trial

    @property
    def is_settled(self) -> bool:
        """For a trial: whether it has ended in a way that lets its sweep succeed."""
        was_asked = self.state is State.STOPPED and self.stop_request() is not None
        return was_asked or self.state in (State.SUCCEEDED, State.PRUNED)

    @property
    def label(self) -> str | None:
        return self.record.request.get("label")

    @property
    def is_sweep(self) -> bool:
        return self.record.verb.is_sweep

    @property
    def cwd(self) -> Path:
        """The launch folder, which may have moved with the record inside it."""
        if self.record.beside_cwd:
            for parent in self.folder.parents:
                if parent.name == ".mimtrain":
                    return parent.parent
        return Path(self.record.request["cwd"])

    @property
    def work_dir(self) -> Path | None:
        return self.cwd / self.record.work_dir if self.record.work_dir else None

    @property
    def is_trial(self) -> bool:
        return self.folder.parent.name == TRIALS

    @property
    def store(self) -> Path:
        return (self.sweep_folder if self.is_trial else self.folder).parent / STORE

    @property
    def supervisor_log(self) -> Path:
        return self.folder / "supervisor.log"

    def verdict(self) -> Verdict:
        """As last written, with its whole text as the headline."""
        record = self.record
        return Verdict(
            record.state, record.exit_code, record.verdict, error=record.error, raised=record.raised
        )

    def request(self) -> Request:
        return Request(**{**self.record.request, "verb": self.record.verb, "cwd": str(self.cwd)})

    def attempt_folder(self, number: int) -> AttemptFolder:
        return AttemptFolder(f"{self.location}/attempt-{number}")

    def trial_folder(self, key: str) -> Path:
        return self.folder / TRIALS / f"{self.id}.{key}"

    def trials(self) -> list[Run]:
        return list(load_each(str(self.trial_folder(key)) for key in self.record.trials))

    @property
    def sweep_folder(self) -> Path:
        """For a trial."""
        return self.folder.parent.parent

    def _slot(self, name: str) -> Slot:
        return Slot(f"{self.location}/{name}.json")

    def clear_slots(self) -> None:
        self._slot("stop").reserve(SMALL_SLOT)
        self._slot("job").reserve(SMALL_SLOT)

    def stop_request(self) -> StopRequest | None:
        return (self._stop or self._slot("stop")).read(StopRequest)

    @contextmanager
    def watching_for_stop(self, reopen_every: float) -> Iterator[None]:
        """Makes `stop_request` cheap enough to call all the time."""
        self._stop = self._slot("stop")
        self._stop.hold(reopen_every)
        try:
            yield
        finally:
            self._stop.let_go()
            self._stop = None

    def ask_to_stop(self, now: bool, pruned: str = "") -> bool:
        """From any host. False if the request could not be written."""
        return self._slot("stop").write(StopRequest(now=now, pruned=pruned).encode())

    def submission(self) -> Submission | None:
        slot = self._slot("job")
        submission = slot.read(Submission)
        if submission and submission.user is None:
            with suppress(OSError):
                submission.user = os.stat(slot.path).st_uid
        return submission

    def batch_job(self) -> str | None:
        submission = self.submission()
        return submission.job if submission else None

    def note_batch_job(self, job: str, cluster: str | None) -> None:
        """In a file of its own, since the job may already be writing the record."""
        self._slot("job").write(Submission(job=job, user=os.getuid(), cluster=cluster).encode())

    def set_aside_space(self) -> None:
        """For the verdict, should the disk fill up."""
        with suppress(OSError):
            (self.folder / ".spare").write_bytes(bytes(SPARE_SIZE))

    def heartbeat(self) -> None:
        with suppress(OSError):
            os.utime(self.folder / RECORD)

    def change_state(self, verdict: Verdict) -> None:
        """Every change of state comes through here."""
        record = self.record
        if not record.state.may_become(verdict.state):
            raise ValueError(f"run {self.id} is {record.state}, and cannot become {verdict.state}")
        is_live = verdict.state.is_live
        record.state = verdict.state
        record.exit_code = None if is_live else verdict.code
        record.ended = None if is_live else time.time()
        record.verdict = verdict.text()
        record.error = verdict.error
        record.raised = verdict.raised
        self.save()

    def save(self) -> None:
        """A record that cannot be written never ends training."""
        has_ended = not self.state.is_live
        spare = self.folder / ".spare"
        with suppress(OSError):
            try:
                write_message(self.folder / RECORD, self.record)
            except OSError:
                if has_ended and Slot(str(spare)).write(self.record.encode(), last=True):
                    os.replace(spare, self.folder / RECORD)
            if has_ended:
                spare.unlink()


def _is_being_made(folder: str) -> bool:
    with suppress(OSError):
        return not os.path.exists(f"{folder}/{RECORD}") and time.time() - os.stat(folder).st_mtime < 2
    return False


def load_each(folders: Iterable[str]) -> Iterator[Run]:
    """A torn or foreign record is reported and skipped."""
    for folder in folders:
        try:
            yield Run.load(folder)
        except Refusal as problem:
            if not _is_being_made(folder):
                note(f"skipped: {problem.cause}")
