"""What differs between two runs, or between a run and today's files."""

from __future__ import annotations

import difflib
import os
from pathlib import Path
from typing import Iterator, Mapping

from . import provenance
from .comparison import settings_of
from .run import Run
from .snapshot import changed_since, snapshot_of


def _files(run: Run) -> dict[str, str] | None:
    """Each stored copy, by its path from the launch folder."""
    snapshot, top = snapshot_of(run), os.path.realpath(run.cwd)
    return (
        {os.path.relpath(path, top): copy for path, copy in snapshot.copies().items()} if snapshot else None
    )


def _todays_files(run: Run, own: Mapping[str, str]) -> dict[str, str]:
    snapshot, top = snapshot_of(run), os.path.realpath(run.cwd)
    changed = {os.path.relpath(path, top): path for path in changed_since(snapshot)} if snapshot else {}
    return {**own, **changed}


def _lines(path: str | None) -> list[str]:
    return Path(path).read_text(errors="replace").splitlines() if path and os.path.isfile(path) else []


def _patch(old: Mapping[str, str], new: Mapping[str, str], names: tuple[str, str]) -> Iterator[str]:
    for name in sorted({*old, *new}):
        if old.get(name) != new.get(name):
            before, after = (f"{side}/{name}" for side in names)
            yield from difflib.unified_diff(
                _lines(old.get(name)), _lines(new.get(name)), before, after, lineterm=""
            )


def _packages(run: Run) -> dict[str, str]:
    return provenance.read_table(provenance.packages_file(run, len(run.attempts))) or dict(
        run.record.versions
    )


def differences(first: Run, second: Run | None) -> dict[str, list[str]]:
    """Lines, by section. With no second run, against today."""
    old, packages = _files(first), _packages(first)
    new = _files(second) if second else _todays_files(first, old or {})
    others = _packages(second) if second else provenance.installed_packages()
    if "python" in {*packages, *others}:  # a record of 0.1.0 knows only a few
        shared = packages.keys() & others.keys()
        packages, others = ({name: table[name] for name in shared} for table in (packages, others))
    code = ["unknown: a run has no snapshot"]
    if old is not None and new is not None:
        code = list(_patch(old, new, (first.id, second.id if second else "today")))
    return {
        "arguments and config": provenance.differences(settings_of(first), settings_of(second or first)),
        "libraries": provenance.differences(packages, others),
        "files": code,
    }
