"""Imports one step in the fork server, and notes all that the import depends on and does."""

from __future__ import annotations

import ctypes
import importlib
import importlib.machinery
import os
import random
import re
import sys
import tempfile
import types
import warnings
from contextlib import contextmanager

from ..rank.inside.imports import importer, is_installed, is_standard
from .guards import GENERATORS, ProcessState, Unsafe, native_variables
from .plan import Plan, Step, nameless_file
from .probes import Probes
from .shelf import Shelf, Unit, set_variables
from .variables import Reading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator, Mapping

CALLABLES = (types.FunctionType, types.BuiltinFunctionType, type)


class Preload(Shelf):
    def __init__(self, plan: Plan) -> None:
        super().__init__([], {}, set(plan.own_variables))
        self.plan = plan
        self.refused: Mapping[str, str] = {}
        self.probes = Probes()
        self.loading: Unit | None = None
        self.known: set[str] = set()  # the modules from before this step
        self.files_read: set[str] = set()
        self.generators: dict[str, tuple[object, object]] = {}
        self.note_generator("random", random)
        self.output = [nameless_file() for _ in range(2)]
        tempfile.tempdir = None  # the script may set TMPDIR before an import
        for stream, file in enumerate(self.output, 1):
            os.dup2(file, stream)

        # It stays in every rank, and Python calls a function several times faster than a method here.
        def hear(event: str, arguments: tuple[Any, ...]) -> None:
            if self.loading:
                self.probes.hear(event, arguments)
                if event == "open" and isinstance(arguments[0], (str, os.PathLike)):
                    self.files_read.add(os.path.abspath(arguments[0]))

        sys.addaudithook(hear)

    def has(self, module: str) -> bool:
        return module in self.unit_of or module in sys.modules

    def load(self, step: Step) -> None:
        """After Unsafe this process is of no more use."""
        unit = Unit(step)
        before, process = set(sys.modules), ProcessState()
        self.known = before | set(self.unit_of)
        filters, paths, references = list(warnings.filters), list(sys.path), _stream_references()
        base_env = dict(os.environ)
        os.environ.update(step.env)
        reading = Reading(unit, self.plan.rank_holders)
        with self.watching(unit), reading.noted(), unit.fork_hooks.held_back():
            try:
                importlib.import_module(step.module)
            except (Exception, SystemExit) as error:
                raise Unsafe(f"importing it fails with {type(error).__name__}") from None
        process.check(self.plan.harmless_threads)
        self._note_contents(unit)
        self._note_generators(unit)
        unit.holds_streams = _stream_references() > references
        changed = set(os.environ.items()) ^ set(reading.start_env.items())
        unit.sets = {name: os.environ.get(name) for name, _ in changed}
        set_variables({name: base_env.get(name) for name in step.env if name not in unit.sets})
        unit.filters = [each for each in warnings.filters if each not in filters]
        warnings.filters[:] = filters  # type: ignore[index]
        shown_paths = [path for each in unit.needs for path in each.paths]
        unit.paths = [path for path in sys.path if path not in paths and path not in shown_paths]
        sys.path[:] = paths
        self._take_output(unit)
        unit.is_shown = True
        self.units.append(unit)
        self.unit_of.update(dict.fromkeys(unit.modules, unit))
        self.hide_all()

    def new_modules(self) -> dict[str, types.ModuleType]:
        """In the order in which they were completed. Those of the standard library stay loaded for all."""
        new = {name: module for name, module in sys.modules.copy().items() if name not in self.known}
        return {name: module for name, module in new.items() if not _is_standard_name(name)}

    def _note_contents(self, unit: Unit) -> None:
        unit.modules = self.new_modules()
        unit.note_outer_parents()
        unit.needs = [each for each in self.units if each.is_shown]
        unit.has_native_code = any(_file_of(module).endswith(".so") for module in unit.modules.values())
        if unit.has_native_code:
            unit.native_env = native_variables()
        self.files_read.update(filter(None, map(_file_of, unit.modules.values())))
        if unit.step.by_own:
            unit.bound = _bound_from_outside(unit.modules)
        unforeseen = [name for name in unit.reads if re.fullmatch(self.plan.varying, name)]
        unforeseen += filter(unit.looks_at, unit.step.unknown)
        if unforeseen:
            raise Unsafe(f"it reads {unforeseen[0]}, which is not known ahead")

    def _take_output(self, unit: Unit) -> None:
        ctypes.CDLL(None).fflush(None)
        unit.printed = [os.pread(file, 1 << 24, 0) for file in self.output]
        for file in self.output:
            os.ftruncate(file, 0)
            os.lseek(file, 0, os.SEEK_SET)
        if "logging" in sys.modules:
            unit.log_handlers = sys.modules["logging"].root.handlers[:]
            sys.modules["logging"].root.handlers.clear()

    def note_generator(self, name: str, module: Any) -> None:
        if name != "torch":
            module.random()  # a Mersenne Twister's first draw renews its whole state, as a seed does
        self.generators[name] = GENERATORS[name](module)

    def _note_generators(self, unit: Unit) -> None:
        for name in filter(sys.modules.__contains__, self.generators):
            seeded, drawn = self.generators[name]
            self.generators[name] = GENERATORS[name](sys.modules[name])
            if self.generators[name][0] != seeded or (
                self.generators[name][1] != drawn and not unit.step.by_own
            ):
                raise Unsafe(f"it seeds or draws from {name}")
            if self.generators[name][1] != drawn:
                unit.draws.append(name)

    def after_showing(self, unit: Unit) -> None:
        self.probes.put_in_place()

    @contextmanager
    def watching(self, unit: Unit) -> Iterator[None]:
        show_warning = warnings.showwarning

        def note_warning(message: Any, category: Any, filename: str, lineno: int, *more: Any) -> None:
            if self.loading:
                self.loading.warnings.append((message, category, filename, lineno))
            else:  # a library has kept a reference
                show_warning(message, category, filename, lineno, *more)

        warnings.showwarning = note_warning  # type: ignore[assignment]
        watcher = _Watcher(self, unit)
        sys.meta_path[:0] = [self, watcher]
        self.loading = unit
        try:
            yield
        finally:
            self.loading = None
            sys.meta_path[:] = [each for each in sys.meta_path if each not in (self, watcher)]
            self.probes.take_away()
            if warnings.showwarning is note_warning:
                warnings.showwarning = show_warning


class _Watcher:
    """An import hook that keeps out the user's own code and what is refused, and notes where modules were."""

    def __init__(self, preload: Preload, unit: Unit) -> None:
        self.preload = preload
        self.unit = unit

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        is_import = importer() is not None
        if is_import and name in self.preload.refused:
            raise Unsafe(f"it needs {name}")
        if "." in name and name not in (*GENERATORS, "torch.cuda"):
            return None
        finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        origin = spec.origin if spec else None
        if origin and not is_installed(origin) and not is_standard(origin) and is_import:
            raise Unsafe(f"it imports {origin}, which is not an installed library")
        if "." not in name:
            self.unit.origins[name] = origin
        if spec and is_import and name in (*GENERATORS, "torch.cuda"):
            self._after_running(spec.loader, name)
        return spec

    def _after_running(self, loader: Any, name: str) -> None:
        def execute(module: types.ModuleType) -> None:
            del loader.exec_module
            loader.exec_module(module)
            if name in GENERATORS:
                self.preload.note_generator(name, module)
            self.preload.probes.put_in_place()

        loader.exec_module = execute


def _attributes(module: object) -> dict[str, Any]:
    """Without waking a lazy module."""
    try:
        return dict(object.__getattribute__(module, "__dict__"))
    except AttributeError:
        return {}


def _file_of(module: object) -> str:
    try:
        return str(object.__getattribute__(module, "__dict__").get("__file__") or "")
    except AttributeError:
        return ""


def _is_standard_name(name: str) -> bool:
    top = name.partition(".")[0]
    file = _file_of(sys.modules.get(top))
    return top in sys.builtin_module_names or top == "__mp_main__" or (bool(file) and is_standard(file))


def _stream_references() -> int:
    return sys.getrefcount(sys.stdout) + sys.getrefcount(sys.stderr)


def _bound_from_outside(
    modules: Mapping[str, types.ModuleType],
) -> list[tuple[types.ModuleType, str, object]]:
    """As by `from torch import load`: had the script replaced it first, they would have the script's."""
    taken: dict[int, Any] = {
        id(value): value
        for module in modules.values()
        for value in _attributes(module).values()
        if type(value) in CALLABLES
    }
    by_home: dict[str, list[Any]] = {}
    for value in taken.values():
        by_home.setdefault(str(getattr(value, "__module__", "")), []).append(value)
    bound = []
    for home, values in by_home.items():
        parts = home.split(".")
        for depth in range(1, len(parts) + 1):
            name = ".".join(parts[:depth])
            owner = sys.modules.get(name)
            if owner and name not in modules:
                for value in values:
                    own_name = value.__name__
                    if vars(owner).get(own_name) is value:
                        bound.append((owner, own_name, value))
    return bound
