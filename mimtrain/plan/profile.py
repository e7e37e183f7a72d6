"""What a script has been seen to import. It is kept in the user's cache, and losing it only costs time."""

from __future__ import annotations

import ast
import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Mapping, Sequence

from ..folders import cache_folder
from ..rank.inside.imports import FORKSERVER, IMPORTS, OWN, SETS
from ..rank.inside.witness import COLD, DIFFERS
from ..rank.message import Message
from ..rank.slots import AttemptFolder
from ..warm.plan import Step
from .job import Job

PATIENCE = 2  # times that an import may turn out differently before it is left to the ranks


class Profile(Message):
    steps: Sequence[Step] = ()
    own_files: Sequence[str] = ()
    own_variables: Sequence[str] = ()
    differences: Mapping[str, Sequence[str]] = {}  # the reason each time, by module
    native_settings: str = ""  # a digest of the own lines that name a variable which native code reads
    slow_starts: int = 0
    starts_forkserver: bool = False

    READERS = {"steps": lambda items: [Step.from_json(item) for item in items]}

    def refused(self) -> dict[str, str]:
        return {
            module: reasons[-1] for module, reasons in self.differences.items() if len(reasons) >= PATIENCE
        }


def profile_file(job: Job) -> Path:
    digest = hashlib.sha256(ascii([sys.executable, job.program.script.path, job.cwd]).encode()).hexdigest()
    return cache_folder() / "profiles" / f"{digest[:32]}.json"


def load_profile(job: Job) -> Profile:
    try:
        return Profile.decode(profile_file(job).read_bytes())
    except (OSError, ValueError, TypeError):
        return Profile()


def save_profile(job: Job, profile: Profile) -> None:
    path = profile_file(job)
    scratch = path.with_suffix(f".{os.urandom(4).hex()}")
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        scratch.write_text(profile.encode())
        scratch.replace(path)


def _seen_steps(notes: Sequence[str]) -> dict[str, Step]:
    """A library's lazy import takes the variables of the script's last own one. Others are not foreseen."""
    steps = {}
    known: dict[str, str] = {}
    for note in notes:
        with suppress(ValueError, SyntaxError):
            module, by_own, changes = ast.literal_eval(note)
            if by_own:
                known = {name: value for name, value in changes.items() if value is not None}
            # A library's thread counts, as mmengine sets them, are the same each time.
            threads = {
                name: value for name, value in changes.items() if value and name.endswith("_NUM_THREADS")
            }
            env = {**known, **threads}
            unknown = [name for name, value in changes.items() if value is None or env.get(name) != value]
            steps[module] = Step(module=module, by_own=by_own, env=env, unknown=unknown)
    return steps


def _spoilt_by_each_rank(folder: AttemptFolder, ranks: Sequence[str]) -> dict[str, str]:
    """With the reason: packages that come after a variable which a library reads, and differs by rank."""
    reasons = [reason for rank in ranks for reason in folder.seen(rank, COLD)]
    if not reasons:
        return {}
    spoilt = {}
    first, last = (_seen_steps(folder.seen(rank, IMPORTS)) for rank in (ranks[0], ranks[-1]))
    for module in first.keys() & last.keys():
        for name, _ in first[module].env.items() ^ last[module].env.items():
            if any(f" reads {name}," in reason for reason in reasons):
                spoilt[first[module].package] = f"the script first sets {name}, which differs by rank"
    return spoilt


def learn(profile: Profile, planned: Sequence[Step], folder: AttemptFolder, ranks: Sequence[str]) -> Profile:
    """A warm rank does not ask for all that it uses, so what it shows is added to what was planned."""
    first = ranks[0]
    seen = _seen_steps(folder.seen(first, IMPORTS))
    kept = [] if folder.seen(first, COLD) else planned
    differences = dict(profile.differences)
    for note in {note for rank in ranks[:2] for note in folder.seen(rank, DIFFERS)}:
        module, _, reason = note.partition(" ")
        differences[module] = [*profile.differences.get(module, ()), reason]
    if differences == profile.differences:  # one difference was only an edit
        differences = {module: reasons for module, reasons in differences.items() if len(reasons) >= PATIENCE}
    for package, reason in _spoilt_by_each_rank(folder, ranks[:2]).items():
        differences[package] = [reason] * PATIENCE  # no later start could go better
    return Profile(
        steps=list({**{step.module: step for step in kept}, **seen}.values()),
        own_files=list(dict.fromkeys(folder.seen(first, OWN))) or profile.own_files,
        own_variables=sorted({*profile.own_variables, *folder.seen(first, SETS)}),
        differences=differences,
        slow_starts=profile.slow_starts,
        starts_forkserver=profile.starts_forkserver or bool(folder.seen(first, FORKSERVER)),
    )
