"""Modules that were imported ahead wait here, out of sys.modules, until something imports them."""

from __future__ import annotations

import importlib.machinery
import os
import sys

from ..rank.inside.imports import importer
from .fork_hooks import ForkHooks
from .plan import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, Collection, Iterable


class Unit:
    """What one step loaded, what it depended on, and what else it did."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.modules: dict[str, ModuleType] = {}
        self.outer_parents: dict[str, str] = {}  # of those whose package is not among them
        self.needs: list[Unit] = []
        self.is_shown = False
        self.has_native_code = False
        # What it depended on.
        self.reads: dict[str, str | None] = {}
        self.prefixes: tuple[str, ...] = ()  # of variables that it searched all of them for
        self.native_env: dict[str, str] = {}
        self.origins: dict[str, str | None] = {}  # of each top-level name that it looked for
        self.bound: list[tuple[ModuleType, str, object]] = []  # other modules' functions that it took
        self.draws: list[str] = []  # from these generators
        self.holds_streams = False
        # What it did, which happens again when it is shown.
        self.sets: dict[str, str | None] = {}
        self.printed = [b"", b""]
        self.warnings: list[tuple[Any, ...]] = []
        self.filters: list[Any] = []
        self.paths: list[str] = []
        self.log_handlers: list[Any] = []
        self.fork_hooks = ForkHooks()

    def looks_at(self, variable: str) -> bool:
        return variable in self.reads or variable.startswith(self.prefixes)

    def note_outer_parents(self) -> None:
        parents = {name: name.rpartition(".")[0] for name in self.modules}
        self.outer_parents = {name: parent for name, parent in parents.items() if parent not in self.modules}

    def links(self) -> Iterable[tuple[ModuleType, str, ModuleType]]:
        """Where its modules are attributes of another unit's packages."""
        for name, parent in self.outer_parents.items():
            if parent in sys.modules:
                yield sys.modules[parent], name[len(parent) + 1 :], self.modules[name]


def set_variables(changes: dict[str, str | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


class Shelf:
    """An import hook. A subclass says whether units may be shown, and what showing one does."""

    def __init__(self, units: list[Unit], unit_of: dict[str, Unit], own_variables: Collection[str]) -> None:
        self.units = units
        self.own_variables = own_variables
        self.unit_of = unit_of  # by module
        self.early: list[Unit] = []  # shown before anything asked for them

    def module(self, name: str) -> Any:
        """Whether it is hidden or not. None if it is not loaded."""
        return self.unit_of[name].modules[name] if name in self.unit_of else sys.modules.get(name)

    def admits(self, units: list[Unit]) -> bool:
        """For a real import."""
        return True

    def would_admit_all(self) -> bool:
        return True

    def admits_early(self, unit: Unit) -> bool:
        return not unit.draws and not any(map(unit.looks_at, self.own_variables))

    def after_showing(self, unit: Unit) -> None:
        unit.fork_hooks.catch_up()

    def closure(self, unit: Unit) -> list[Unit]:
        """It and what it needs that is still hidden, in the order of loading."""
        return [each for each in [*unit.needs, unit] if not each.is_shown]

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        unit = self.unit_of.get(name)
        if unit and not unit.is_shown and importer() and self.admits(self.closure(unit)):
            return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, _spec: object) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        """Python returns what is in sys.modules afterwards."""
        self.show(self.closure(self.unit_of[placeholder.__name__]))
        # A library reaches its own lazy parts through caches too, and not only through imports.
        for unit in self.units:
            if (
                not unit.is_shown
                and unit.step.package in sys.modules
                and self.unit_of.get(unit.step.module) is unit
            ):
                hidden = self.closure(unit)
                if all(map(self.admits_early, hidden)):
                    self.early += hidden
                    self.show(hidden)

    def show(self, units: list[Unit]) -> None:
        for unit in units:
            if unit.is_shown:  # to an earlier one's fork hook
                continue
            sys.modules.update(unit.modules)
            unit.is_shown = True
            for parent, attribute, module in unit.links():
                vars(parent).setdefault(attribute, module)
            sys.path.extend(path for path in unit.paths if path not in sys.path)
            self.after_showing(unit)

    def hide_all(self) -> None:
        for unit in reversed(self.units):
            if unit.is_shown:
                unit.is_shown = False
                for parent, attribute, module in unit.links():
                    if vars(parent).get(attribute) is module:
                        del vars(parent)[attribute]
                for name in unit.modules:
                    sys.modules.pop(name, None)
        self.early = []
