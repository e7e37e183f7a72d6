"""Which files of a tree are source or config. The walk leaves a folder of data after a short look."""

from __future__ import annotations

import itertools
import os
import re
from contextlib import suppress

from ..rank.inside.frozen import SUFFIXES
from ..rank.mark import MARK

MOST_FILES = 20_000
MOST_ENTRIES = 200_000
WITHOUT_SOURCE = 1500  # entries, after which a subtree is taken for data
FIRST_LOOK = 500  # entries of one folder
NOT_SOURCE = {
    "__pycache__",
    "site-packages",
    "node_modules",
    "wandb",
    "mlruns",
    "lightning_logs",
    "work_dirs",
}
OF_OUTPUTS = {
    "data",
    "datasets",
    "outputs",
    "output",
    "out",
    "logs",
    "runs",
    "multirun",
    "checkpoints",
    "results",
}
OF_ANOTHER_KIND = {MARK, "pyvenv.cfg", "conda-meta"}  # a work dir or an environment holds one of these
SECRET = re.compile(r"(?i)secret|credential|passw|(^|[_.-])(token|(api_?)?key)s?\.(?!py)")
CONFIG_JSON = re.compile(r"(?i)conf|cfg|option|param|deepspeed|zero\d|(^|/)ds_")


class TooMany(Exception):
    pass


class Walk:
    def __init__(self, left_out: set[str]) -> None:
        self.left_out = left_out
        self.files: dict[str, os.stat_result] = {}  # by real path
        self.entries = 0
        self.last_find = 0

    def add_tree(self, root: str) -> None:
        self._add_folder(root, len(root), depth=0)

    def _add_folder(self, folder: str, root_length: int, depth: int) -> None:
        entries = self._entries(folder, depth)
        names = {entry.name for entry in entries}
        has_code = any(name.endswith(".py") for name in names)
        is_output = depth == 1 and os.path.basename(folder) in OF_OUTPUTS and not has_code
        if depth and (is_output or names & OF_ANOTHER_KIND):
            return
        for entry in entries:
            if entry.name.endswith(SUFFIXES):
                self._add_file(entry, root_length)
        start = self.entries
        for entry in entries:
            if depth and self.entries - max(start, self.last_find) > WITHOUT_SOURCE and not has_code:
                return
            is_wanted = (
                entry.name[0] != "." and entry.name not in NOT_SOURCE and entry.path not in self.left_out
            )
            if is_wanted and entry.is_dir(follow_symlinks=False):
                self._add_folder(entry.path, root_length, depth + 1)

    def _entries(self, folder: str, depth: int) -> list[os.DirEntry[str]]:
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError), os.scandir(folder) as scan:
            entries += itertools.islice(scan, FIRST_LOOK)
            if not depth or any(entry.name.endswith((".py", ".yaml", ".yml")) for entry in entries):
                entries += itertools.islice(scan, MOST_FILES)
        self.entries += len(entries)
        if self.entries > MOST_ENTRIES or len(self.files) > MOST_FILES:
            raise TooMany
        return entries

    def _add_file(self, entry: os.DirEntry[str], root_length: int) -> None:
        is_data = entry.name.endswith(".json") and not CONFIG_JSON.search(entry.path[root_length:])
        if entry.name[0] == "." or is_data or SECRET.search(entry.name):
            return
        with suppress(OSError):
            if entry.is_file():
                self.files[os.path.realpath(entry) if entry.is_symlink() else entry.path] = entry.stat()
                self.last_find = self.entries
