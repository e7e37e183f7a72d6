"""The files in a work dir that match patterns, in one walk that leaves out other runs' folders."""

from __future__ import annotations

import fnmatch
import functools
import itertools
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Dict, Iterable, NamedTuple, Tuple

from ..rank.files import patiently
from ..rank.mark import MARK, claims_name
from .record import Patterns

ANY_DEPTH = "**"
UP = ".."
MOST_IN_A_MADE_FOLDER = 5000
LONGEST_POINTER = 4096
Pattern = Tuple[str, ...]


class Stamp(NamedTuple):
    size: int
    modified: int  # in nanoseconds. Any program can set it, so it only tells that a file has changed.
    touched: float  # the ctime, which only the file system sets


Listing = Dict[str, Stamp]  # by path from the work dir


class Matcher:
    """What patterns still ask for, in one folder."""

    def __init__(self, patterns: frozenset[Pattern]) -> None:
        self.deep = {pattern for pattern in patterns if pattern[0] == ANY_DEPTH}
        here = set(patterns - self.deep) | {pattern[1:] or ("*",) for pattern in self.deep}
        self.through = {pattern for pattern in here if len(pattern) > 1}
        names = {pattern[0] for pattern in here - self.through}
        # Most are `*.suffix`, and a regular expression for those would triple the cost of a walk.
        by_suffix = {name for name in names if re.fullmatch(r"\*[^*?[]*", name)}
        self.suffixes = tuple(name[1:] for name in by_suffix)
        self.others = re.compile("|".join(map(fnmatch.translate, names - by_suffix)) or "(?!)")

    def takes(self, name: str) -> bool:
        return name.endswith(self.suffixes) or self.others.match(name) is not None

    def inside(self, name: str, is_link: bool = False) -> Matcher | None:
        """For a subfolder; None if nothing in it can match. A folder that matches is taken whole."""
        if name == UP:
            patterns = {pattern[1:] for pattern in self.through if pattern[0] == UP}
        else:
            patterns = {pattern[1:] for pattern in self.through if fnmatch.fnmatchcase(name, pattern[0])}
            if not is_link and not name.startswith(".") and name != "site-packages":
                patterns |= self.deep
            if self.takes(name) and not is_link:
                patterns.add((ANY_DEPTH, "*"))
        return _matcher(frozenset(patterns)) if patterns else None


@functools.lru_cache(maxsize=256)
def _matcher(patterns: frozenset[Pattern]) -> Matcher:
    return Matcher(patterns)


def matcher_for(patterns: Iterable[str]) -> Matcher:
    return _matcher(frozenset(Path(pattern).parts for pattern in patterns))


def matched_part(name: str, matcher: Matcher) -> str | None:
    """The file itself, or the outermost folder above it, that matches."""
    parts = name.split("/")
    inner: Matcher | None = matcher
    for depth, part in enumerate(parts, 1):
        if inner is None:
            break
        if inner.takes(part):
            return "/".join(parts[:depth])
        inner = inner.inside(part)
    return None


def _add(found: Listing, name: str, path: str | Path) -> None:
    with suppress(OSError):
        status = patiently(lambda: os.stat(path))
        found[name] = Stamp(status.st_size, status.st_mtime_ns, status.st_ctime)


def _walk(folder: str, prefix: str, matcher: Matcher, found: Listing) -> None:
    try:
        with patiently(lambda: os.scandir(folder)) as scan:
            entries = {entry.name: entry for entry in scan}
    except OSError:
        return
    if MARK in entries and prefix.strip("./"):
        return
    for name, entry in entries.items():
        if entry.is_dir():
            inner = matcher.inside(name, entry.is_symlink())
            if inner and claims_name(name) not in entries:
                _walk(entry.path, f"{prefix}{name}/", inner, found)
        elif matcher.takes(name) and not entry.is_symlink() and not name.startswith(MARK):
            _add(found, prefix + name, entry.path)
    above = matcher.inside(UP)
    if above:
        _walk(os.path.join(folder, UP), f"{prefix}{UP}/", above, found)


def pointed_at(folder: Path, pointer: str, cwd: Path) -> str | None:
    """The name in a listing of the file that a pointer holds the path of. It is absolute if outside."""
    try:
        with open(folder / pointer, "rb") as file:
            target = os.fsdecode(file.read(LONGEST_POINTER)).strip()
    except OSError:
        return None
    # The work dir may have moved, while the pointer has the old path.
    for path in (folder / os.path.basename(target), cwd / target):
        if os.path.isfile(path):
            return path.relative_to(folder).as_posix() if folder in path.parents else os.path.abspath(path)
    return None


def files_in(folders: Iterable[str], patterns: Iterable[str], top: Path) -> Listing:
    """Those right in these folders, named from `top`, or by absolute paths outside it."""
    found: Listing = {}
    matcher = matcher_for(patterns)
    for folder in folders:
        prefix = os.path.relpath(folder, top) if top in Path(folder).parents else folder
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in itertools.islice(entries, MOST_IN_A_MADE_FOLDER):
                if entry.is_file(follow_symlinks=False) and matched_part(f"{prefix}/{entry.name}", matcher):
                    _add(found, f"{prefix}/{entry.name}", entry.path)
    return found


def listing(folder: Path | None, patterns: Patterns, cwd: Path) -> Listing:
    found: Listing = {}
    if folder:
        _walk(str(folder), "", matcher_for(patterns.all()), found)
        for pointer in patterns.pointers:
            target = pointed_at(folder, pointer, cwd)
            if target:
                _add(found, target, folder / target)
    return found
