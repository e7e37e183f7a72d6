"""Notes the variables that an import in the fork server reads."""

from __future__ import annotations

import linecache
import os
import re
import sys
from contextlib import contextmanager

from ..rank.inside.imports import is_standard
from .plan import RankHolder
from .shelf import Unit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Iterator, Mapping

NAME_IN_SOURCE = re.compile(r"""['"]([A-Z][A-Z0-9_]+)['"]""")


def _reader() -> FrameType | None:
    """The first caller outside the standard library. None for `os.environ.copy()`, as for a child process."""
    frame = sys._getframe(3)
    while frame.f_back and is_standard(frame.f_code.co_filename):
        if frame.f_code.co_name == "copy":
            return None
        frame = frame.f_back
    return frame


class Reading:
    def __init__(self, unit: Unit, rank_holders: Mapping[str, RankHolder]) -> None:
        self.unit = unit
        self.rank_holders = rank_holders
        self.start_env = dict(os.environ)
        self.searches: set[tuple[object, int]] = set()  # the code and line of each

    @contextmanager
    def noted(self) -> Iterator[None]:
        environ: Any = type(os.environ)
        read, walk = environ.__getitem__, environ.__iter__

        def traced_read(mapping: Any, name: str) -> object:
            self._note_read(os.fsdecode(name), mapping._data.get(os.fsencode(name)))
            return read(mapping, name)

        def traced_walk(mapping: Any) -> object:
            self._note_search()
            return walk(mapping)

        environ.__getitem__, environ.__iter__ = traced_read, traced_walk
        try:
            yield
        finally:
            environ.__getitem__, environ.__iter__ = read, walk

    def _note_read(self, name: str, raw: bytes | None) -> None:
        frame = _reader()
        if not frame or (frame.f_code, frame.f_lineno) in self.searches:
            return
        holder = self.rank_holders.get(frame.f_globals.get("__name__", ""))
        value = None if raw is None else os.fsdecode(raw)
        if value == self.start_env.get(name) and not (holder and name in holder.variables):
            self.unit.reads[name] = value

    def _note_search(self) -> None:
        """A library such as tqdm searches them all for its own: by its name, or by one in its file."""
        frame = _reader()
        if not frame or (frame.f_code, frame.f_lineno) in self.searches:
            return
        self.searches.add((frame.f_code, frame.f_lineno))
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        source = "".join(linecache.getlines(frame.f_code.co_filename))
        self.unit.prefixes += (f"{package.upper()}_", *NAME_IN_SOURCE.findall(source))
        self.unit.reads.update(
            {name: value for name, value in self.start_env.items() if name.startswith(self.unit.prefixes)}
        )
