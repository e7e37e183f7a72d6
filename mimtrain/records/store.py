"""One class owns every path of a run. Plain files, one writer each, written and then renamed."""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterator

from ..errors import Refusal
from ..model.options import Request
from ..notes import note
from ..rank.board import Board, Slot

FORMAT = 1
LIVE = ("pending", "running")
STATES = (*LIVE, "succeeded", "failed", "stopped", "lost")
REQUIRED: dict[str, Any] = {
    "id": str,
    "verb": str,
    "package": str,
    "created": (int, float),
    "request": dict,
    "attempts": list,
}


def runs_folder(cwd: Path) -> Path:
    moved = os.environ.get("MIMTRAIN_RUNS_DIR")
    return Path(os.path.abspath(cwd / os.path.expanduser(moved))) if moved else cwd / ".mimtrain" / "runs"


def new_id() -> str:
    """Sorts by time."""
    now = time.time()
    return time.strftime("%y%m%d-%H%M%S", time.gmtime(now)) + f"-{int(now % 1 * 0x10000):04x}"


def write_json(path: Path, content: Any) -> None:
    scratch = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        scratch.write_text(json.dumps(content, indent=1) + "\n")
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def claim_folder(root: Path) -> Path:
    root.mkdir(parents=True, exist_ok=True)
    while True:
        with suppress(FileExistsError):
            folder = root / new_id()
            folder.mkdir()
            return folder


class Run:
    def __init__(self, folder: Path | str, data: dict[str, Any]) -> None:
        self.location = str(folder)  # a Path costs as much as reading the record
        self.data = data

    @classmethod
    def create(cls, folder: Path, request: Request, **more: Any) -> Run:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
        head = {"format": FORMAT, "id": folder.name, "verb": request.verb, "package": request.package}
        state = {"created": time.time(), "state": "pending", "exit_code": None, "verdict": ""}
        beside = Path(request.cwd, ".mimtrain") in folder.parents
        run = cls(
            folder,
            {**head, **state, **more, "beside_cwd": beside, "request": request.stored(), "attempts": []},
        )
        run.reserve()
        write_json(folder / "run.json", run.data)
        return run

    @classmethod
    def load(cls, folder: Path | str) -> Run:
        try:
            with open(f"{folder}/run.json", "rb") as file:
                data = json.loads(file.read())
            if data["format"] > FORMAT:
                raise Refusal(f"{folder} was written by a newer mimtrain.", "Upgrade to read it.")
            if data["state"] in STATES and all(isinstance(data[key], kind) for key, kind in REQUIRED.items()):
                return cls(folder, data)
        except (OSError, ValueError, KeyError, TypeError):
            pass
        raise Refusal(f"{folder} is not a whole run record.", "Delete that folder if you do not need it.")

    @property
    def folder(self) -> Path:
        return Path(self.location)

    @property
    def id(self) -> str:
        return str(self.data["id"])

    @property
    def attempts(self) -> list[dict[str, Any]]:
        return self.data["attempts"]  # type: ignore[no-any-return]

    @property
    def is_sweep(self) -> bool:
        return bool(self.data["verb"] == "gridsearch")

    @property
    def cwd(self) -> Path:
        """The launch folder, which may have moved with the record inside it."""
        homes = [parent.parent for parent in self.folder.parents if parent.name == ".mimtrain"]
        return homes[0] if homes and self.data.get("beside_cwd") else Path(self.data["request"]["cwd"])

    @property
    def work_dir(self) -> Path | None:
        return self.cwd / self.data["work_dir"] if self.data.get("work_dir") else None

    @property
    def stop_request(self) -> Slot:
        """Written by `mimtrain stop`, from any host."""
        return Slot(f"{self.location}/stop.json")

    @property
    def submission(self) -> Slot:
        """Written by whoever called sbatch, perhaps after the job has begun."""
        return Slot(f"{self.location}/job.json")

    @property
    def supervisor_log(self) -> Path:
        return self.folder / "supervisor.log"

    def request(self) -> Request:
        return Request(**{**self.data["request"], "cwd": str(self.cwd)})

    def board(self, attempt: int) -> Board:
        return Board(f"{self.location}/attempt-{attempt}")

    def trial_folder(self, key: str) -> Path:
        return self.folder / "trials" / f"{self.id}.{key}"

    def trials(self) -> list[Run]:
        return list(load_each(str(self.trial_folder(key)) for key in self.data.get("trials", ())))

    def reserve(self) -> None:
        self.stop_request.reserve(64)
        self.submission.reserve(64)

    def set_aside_space(self) -> None:
        with suppress(OSError):
            (self.folder / ".spare").write_bytes(bytes(64 * 1024))

    def heartbeat(self) -> None:
        with suppress(OSError):
            os.utime(self.folder / "run.json")

    def save(self, **changes: Any) -> None:
        """A record that cannot be written never ends training."""
        self.data.update(changes)
        ended = self.data["state"] not in LIVE
        spare = self.folder / ".spare"
        with suppress(OSError):
            try:
                write_json(self.folder / "run.json", self.data)
            except OSError:
                if ended and Slot(str(spare)).write(self.data, last=True):
                    os.replace(spare, self.folder / "run.json")
            if ended:
                spare.unlink()


def _is_being_made(folder: str) -> bool:
    with suppress(OSError):
        return not os.path.exists(f"{folder}/run.json") and time.time() - os.stat(folder).st_mtime < 2
    return False


def load_each(folders: Iterator[str]) -> Iterator[Run]:
    for folder in folders:
        try:
            yield Run.load(folder)
        except Refusal as problem:
            if not _is_being_made(folder):
                note(f"skipped: {problem.cause}")


def run_ids(cwd: Path) -> list[str]:
    """Newest first."""
    try:
        return sorted((name for name in os.listdir(runs_folder(cwd)) if name[0] != "."), reverse=True)
    except (FileNotFoundError, NotADirectoryError):
        return []


def all_runs(cwd: Path) -> Iterator[Run]:
    root = runs_folder(cwd)
    return load_each(f"{root}/{name}" for name in run_ids(cwd))


def find_run(cwd: Path, wanted: str | None) -> Run:
    root = runs_folder(cwd)
    if not wanted:
        for run in all_runs(cwd):
            return run
        raise Refusal(f"There are no runs in {root}.", "Go to the folder that you launched from.")
    head, is_trial, _ = wanted.partition(".")
    names = run_ids(cwd)
    if is_trial and head in names:
        root = root / head / "trials"
        names = sorted(os.listdir(root)) if root.is_dir() else []
    matches = [wanted] if wanted in names else [name for name in names if name.startswith(wanted)]
    if len(matches) > 1:
        raise Refusal(
            f"{len(matches)} runs start with {wanted}: {', '.join(matches[:5])}", "Type more of the id."
        )
    if not matches:
        raise Refusal(f"There is no run {wanted} in {root}.", "`mimtrain runs` lists them.")
    return Run.load(root / matches[0])
