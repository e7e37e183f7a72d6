"""In a forked rank: shows a preloaded library only if importing it now would have given the same."""

from __future__ import annotations

import builtins
import os
import sys
import warnings
from contextlib import suppress
from importlib.machinery import PathFinder

from ..rank import OWN_FOLDERS
from ..rank.holder import become
from ..rank.inside.imports import is_installed, is_own, is_standard, setter
from ..rank.inside.witness import COLD, DIFFERS, WRITING, Witness
from ..rank.messages import Spawn
from ..rank.output import AGAIN, write_all
from .guards import GENERATORS, native_variables
from .preload import Preload
from .shelf import Shelf, Unit, set_variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ACTS = (
    "os.remove",
    "os.rename",
    "os.system",
    "os.fork",
    "os.posix_spawn",
    "subprocess.Popen",
    "socket.connect",
)


def names_in(folder: str) -> set[str]:
    try:
        return {name.partition(".")[0] for name in os.listdir(folder or ".")}
    except OSError:
        return set()


class RankShelf(Shelf):
    def __init__(self, preload: Preload, spawn: Spawn, stacks: int | None, witness: Witness) -> None:
        super().__init__(preload.units, preload.unit_of, preload.own_variables)
        self.rank_holders = preload.plan.rank_holders
        self.spawn = spawn
        self.stacks = stacks
        self.witness = witness
        self.pid = os.getpid()
        self.has_acted = False
        self.folders_made: list[str] = []
        self.listings: dict[str, set[str]] = {}
        self.generators = {
            name: GENERATORS[name](self.module(name)) for unit in self.units for name in unit.draws
        }
        # A value that a library's own import gave is no difference, in whichever order they load.
        unchanged = spawn.env if spawn.role == "rank" else preload.plan.env  # by any import
        self.usual = {name: {unchanged.get(name)} for unit in self.units for name in unit.sets}
        for unit in self.units:
            for name, value in unit.sets.items():
                self.usual[name].add(value)

    def begin(self) -> None:
        sys.meta_path.insert(1, self)  # after the watcher, which must see every import
        for event in (*ACTS, "builtins.input"):
            self.witness.listen(event, self._note_act)
        self.witness.listen("open", self._note_open)
        self.witness.listen("os.mkdir", self._note_folder)
        self.witness.listen("os.putenv", self._check_variable)

    def _note_act(self, *arguments: object) -> None:
        self.has_acted = self.has_acted or not any("__pycache__" in str(each) for each in arguments[:1])

    def _note_open(self, path: object, _mode: object, flags: int) -> None:
        if flags & WRITING and not isinstance(path, int) and path not in (os.devnull, self.witness.path):
            self._note_act(path)

    def _note_folder(self, path: Any, *_: object) -> None:
        if not self.has_acted and not os.path.lexists(path):
            self.folders_made.append(os.path.abspath(path))

    def _check_variable(self, raw_name: bytes, raw_value: bytes) -> None:
        """The script may be setting it for a part of a library that it has not imported yet."""
        name, frame = os.fsdecode(raw_name), setter()
        if not frame or not is_own(frame):
            return
        for unit in self.early:
            if unit.looks_at(name) and unit.reads.get(name) != os.fsdecode(raw_value):
                self._start_again(unit, f"it reads {name}, which the script sets", may_repeat=False)

    def _differs(self, name: str, then: str | None) -> bool:
        now = os.environ.get(name)
        return now != then and not {now, then} <= self.usual.get(name, set())

    def _difference(self, unit: Unit) -> str:
        """Why importing it now could give something else. Empty if it would not."""
        reads = dict(unit.reads)
        if unit.prefixes:
            reads = {**dict.fromkeys(filter(unit.looks_at, os.environ)), **reads}
        if unit.has_native_code:
            reads = {**dict.fromkeys(native_variables()), **unit.native_env, **reads}
        for name, value in reads.items():
            if self._differs(name, value):
                return f"it reads {name}, which has changed"
        for name in self._own_names().intersection(unit.origins):
            spec = PathFinder.find_spec(name)
            if (
                spec
                and spec.origin
                and spec.origin != unit.origins[name]
                and not is_standard(unit.origins[name] or "/")
            ):
                return f"{spec.origin} takes the place of {name}"
        for name in unit.draws:
            if name in sys.modules and GENERATORS[name](sys.modules[name]) != self.generators[name]:
                return f"it draws from {name}, which the script has used"
        for owner, name, original in unit.bound:
            now = vars(owner).get(name)
            file = getattr(getattr(now, "__code__", None), "co_filename", "/")
            is_ours = now is builtins.open or file.startswith(OWN_FOLDERS)  # for the snapshot
            if now is not original and not (is_ours or is_installed(file) or isinstance(now, type)):
                return f"the script has replaced {owner.__name__}.{name}"
        if (
            unit.holds_streams
            and unit.step.by_own
            and (sys.stdout, sys.stderr) != (sys.__stdout__, sys.__stderr__)
        ):
            return "the script has replaced a stream that it keeps"
        return ""

    def _own_names(self) -> set[str]:
        for folder in sys.path:
            if folder not in self.listings:
                is_library = folder and (
                    is_installed(str(folder)) or (os.path.isabs(folder) and is_standard(str(folder)))
                )
                self.listings[folder] = set() if is_library else names_in(folder)
        return set().union(*(self.listings[folder] for folder in sys.path))

    def would_admit_all(self) -> bool:
        return not any(map(self._difference, self.units))

    def admits_early(self, unit: Unit) -> bool:
        return super().admits_early(unit) and not self._difference(unit)

    def admits(self, units: list[Unit]) -> bool:
        for unit in units:
            reason = self._difference(unit)
            if reason:
                # Native code cannot be loaded twice. With none shown yet, no training has begun.
                is_first = not any(each.has_native_code and each.is_shown for each in self.units)
                self._start_again(
                    unit, reason, may_repeat=is_first and any(each.has_native_code for each in units)
                )
                for each in self.units:
                    if each is unit or unit in each.needs:
                        self.unit_of = {name: held for name, held in self.unit_of.items() if held is not each}
                return False
        return True

    def _start_again(self, unit: Unit, reason: str, may_repeat: bool) -> None:
        """As a new interpreter. It returns if the script has done something that must not be done twice."""
        self.witness.note(DIFFERS, f"{unit.step.module} {reason}")
        if (self.has_acted and not may_repeat) or os.getpid() != self.pid or self.spawn.role != "rank":
            return
        for folder in reversed(self.folders_made):
            with suppress(OSError):
                os.rmdir(folder)
        for stream in (1, 2):
            write_all(stream, AGAIN)
        self.witness.note(COLD, f"{unit.step.module}: {reason}")
        os.chdir(self.spawn.cwd)
        become(self.spawn, self.stacks)

    def after_showing(self, unit: Unit) -> None:
        """What its import did, now that the script could have seen it happen."""
        set_variables(unit.sets)
        for name, holder in self.rank_holders.items():
            if name in unit.modules:
                rank = next((os.environ[each] for each in holder.variables if each in os.environ), "0")
                getattr(unit.modules[name], holder.function).rank = int(rank)
        for stream, text in zip((sys.stdout, sys.stderr), unit.printed):
            if text:
                stream.write(text.decode(errors="replace"))
        for message, category, filename, line in unit.warnings:
            module = next(
                (name for name, each in unit.modules.items() if vars(each).get("__file__") == filename), None
            )
            warnings.warn_explicit(message, category, filename, line, module or filename)
        if unit.filters:
            warnings.filters[:0] = [each for each in unit.filters if each not in warnings.filters]  # type: ignore[index]
            warnings._filters_mutated()  # type: ignore[attr-defined]
        if unit.log_handlers and not sys.modules["logging"].root.handlers:
            sys.modules["logging"].root.handlers += unit.log_handlers
        super().after_showing(unit)
        self.witness.look_for_torch()
