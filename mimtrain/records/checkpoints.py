"""A checkpoint is a file, a folder, or a file for each rank. It is whole only when all of it is."""

from __future__ import annotations

import os
import posixpath
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from . import wholeness
from .listing import matched_part, matcher_for

RANK_NUMBER = re.compile(r"(?i)(?<=rank)[-_=]?(\d+)(?!.*rank)")
COUNTED = re.compile(r"(?i)(?:step|iter|iteration|epoch|ep|it)s?[-_=]?(\d+)")
WHOLE_NUMBER = re.compile(r"(?<!\d\.)(?<!\d)\d+(?!\d|\.\d)")
STATE_FILE = re.compile(r"(?i)optim|\.distcp$|_model_states\.pt$")


class FolderFormat(NamedTuple):
    sign: re.Pattern[str]  # of a file that only such a folder has
    last: str  # the file that is written last


DEEPSPEED = FolderFormat(re.compile(r".*mp_rank_\d+_model_states\.pt"), "../latest")
FOLDER_FORMATS = (
    FolderFormat(re.compile(r"training_args\.bin"), "trainer_state.json"),  # Hugging Face's Trainer
    FolderFormat(re.compile(r"optimizer\.bin|random_states_\d+\.pkl"), "random_states_0.pkl"),  # accelerate
    FolderFormat(re.compile(r"__\d+_\d+\.distcp"), ".metadata"),  # torch.distributed.checkpoint
    DEEPSPEED,
)


def series_of(name: str) -> str:
    """What the names of successive checkpoints share."""
    return re.sub(r"\d+(\.\d+)?", "N", name)


def step_of(name: str) -> tuple[list[int], ...]:
    """Orders one series: by counters such as `epoch=3`, else by any whole number, from the file outwards."""
    parts = list(reversed(name.split("/")))
    counted = [list(map(int, COUNTED.findall(part))) for part in parts]
    return (*counted, *(list(map(int, WHOLE_NUMBER.findall(part))) for part in parts))


@dataclass
class Checkpoint:
    work_dir: Path
    name: str  # of the file, the folder, or rank 0's file
    attempt: int  # that wrote it last
    is_folder: bool = False
    files: list[str] = field(default_factory=list)
    previous: Checkpoint | None = None  # in its series, from the same attempt
    ranks: int = 1  # of that attempt

    @property
    def location(self) -> Path:
        return Path(os.path.normpath(self.work_dir / self.name))

    @property
    def path(self) -> Path:
        """What a script is given. DeepSpeed takes the folder above, and reads `latest` there."""
        if self.is_folder and any(map(DEEPSPEED.sign.fullmatch, os.listdir(self.location))):
            return self.location.parent
        return self.location

    @property
    def is_by_rank(self) -> bool:
        """Whether each rank takes a file of its own. A series of rank 0's alone is for all."""
        if self.is_folder or not RANK_NUMBER.search(self.name):
            return False
        return len(self.files) > 1 or (self.ranks > 1 and not self.previous)

    def _contents(self) -> list[Path]:
        if not self.is_folder:
            return [self.work_dir / name for name in self.files]
        return [path for path in self.location.rglob("*") if path.is_file()]

    def _kinds_of_file(self) -> Counter[str]:
        return Counter(series_of(path.name) for path in self._contents())

    def is_whole(self) -> bool:
        contents = self._contents()
        if self.is_by_rank and 1 < len(self.files) < self.ranks:
            return False
        if self.previous and self._lacks_part_of(self.previous):
            return False
        if not self.is_folder:
            return all(map(wholeness.is_whole, contents))
        # A folder's last file stands for the rest, some of which may rightly be empty.
        checked = [path for path in contents if path.stat().st_size or STATE_FILE.search(path.name)]
        return all(map(_has_its_last_file, contents)) and all(map(wholeness.is_whole, checked))

    def _lacks_part_of(self, other: Checkpoint) -> bool:
        return bool(other._kinds_of_file() - self._kinds_of_file())

    def holds_training_state(self) -> bool:
        contents = self._contents()
        if self.is_folder and any(STATE_FILE.search(path.name) for path in contents):
            return True
        return any(map(wholeness.holds_optimizer, contents))


def _has_its_last_file(path: Path) -> bool:
    for kind in FOLDER_FORMATS:
        if kind.sign.fullmatch(path.name):
            last = wholeness.head(path.parent / kind.last, 4096)
            if kind is DEEPSPEED:
                return os.fsdecode(last).strip() == path.parent.name
            return bool(last)
    return True


def _as_rank_0(name: str) -> str:
    found = RANK_NUMBER.search(name)
    if not found:
        return name
    width = len(found[1]) if found[1].startswith("0") else 1
    return name[: found.start(1)] + "0" * width + name[found.end(1) :]


def group(
    work_dir: Path, attempts: Mapping[str, int], patterns: Sequence[str], targets: Sequence[str] = ()
) -> list[Checkpoint]:
    """From files and the attempts that wrote them. `targets` are files that pointers name."""
    matcher = matcher_for(patterns)
    parts = {name: name if name in targets else matched_part(name, matcher) for name in attempts}
    signs = [name for name, part in parts.items() if part == name and _is_sign(posixpath.basename(name))]
    folders = sorted({posixpath.dirname(name) for name in signs} - {""}, key=len)
    found: dict[str, Checkpoint] = {}
    for name, part in parts.items():
        if part:
            unit = next((folder for folder in folders if part.startswith(f"{folder}/")), part)
            is_folder = unit != name
            unit = unit if is_folder else _as_rank_0(name)
            checkpoint = found.setdefault(unit, Checkpoint(work_dir, unit, 0, is_folder))
            checkpoint.files.append(name)
            checkpoint.attempt = max(checkpoint.attempt, attempts[name])
    return list(found.values())


def _is_sign(file_name: str) -> bool:
    return any(kind.sign.fullmatch(file_name) for kind in FOLDER_FORMATS)


def in_series(checkpoints: Sequence[Checkpoint]) -> list[list[Checkpoint]]:
    """Each series from its first step to its last."""
    by_series: dict[str, list[Checkpoint]] = {}
    for checkpoint in sorted(checkpoints, key=lambda checkpoint: step_of(checkpoint.name)):
        series = by_series.setdefault(series_of(checkpoint.name), [])
        if series and series[-1].attempt == checkpoint.attempt:
            checkpoint.previous = series[-1]
        series.append(checkpoint)
    return list(by_series.values())


class Latest(NamedTuple):
    whole: Checkpoint | None
    cut_off: list[Checkpoint]  # later ones


def latest(all_series: Sequence[Sequence[Checkpoint]], targets: Sequence[str] = ()) -> Latest:
    heads, cut_off = [], []
    for series in all_series:
        for checkpoint in reversed(series):
            if checkpoint.is_whole():
                heads.append(checkpoint)
                break
            cut_off.append(checkpoint)
    pointed = [head for head in heads if series_of(head.name) in map(series_of, targets)]
    return Latest(_furthest(pointed or heads), cut_off)


def _furthest(heads: Sequence[Checkpoint]) -> Checkpoint | None:
    """Of different series, such as `epoch_3.pth` and `last.pth`: by a counter that all of them hold."""
    if len(heads) < 2:
        return heads[0] if heads else None
    counters = {head.name: wholeness.counters(head.location) for head in heads}
    shared = [key for key in wholeness.COUNTERS if all(key in each for each in counters.values())]

    def progress(head: Checkpoint) -> tuple[object, ...]:
        name = posixpath.basename(head.name).lower()
        counted = [counters[head.name][key] for key in shared]
        # With no counter, any whole one is a true continuation, and the name only chooses among them.
        return (counted, head.attempt, "best" not in name, "last" in name or "latest" in name, step_of(name))

    return max(heads, key=progress)
