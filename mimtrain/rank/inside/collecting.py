"""Rare collections while a library loads: it makes little garbage, and looking takes a tenth of its time."""

from __future__ import annotations

import gc
from _frozen_importlib import _module_locks  # type: ignore[attr-defined]
from _weakref import ref

WHILE_LOADING = 1_000_000  # new objects between collections
MANY_OBJECTS = 10_000


class RareCollections:
    def __init__(self) -> None:
        self.usual = 0
        self.awaited: object = None

    def during_import_of(self, module: str) -> None:
        """Python drops a module's lock as its import ends, also by an error."""
        threshold = gc.get_threshold()[0]
        if not self.awaited and module in _module_locks and 0 < threshold < WHILE_LOADING:
            self.usual = threshold
            self.awaited = ref(_module_locks[module](), self._end)
            gc.set_threshold(WHILE_LOADING)

    def _end(self, _lock: object) -> None:
        self.awaited = None
        if gc.get_count()[0] > MANY_OBJECTS and gc.get_freeze_count() < MANY_OBJECTS:  # none to keep frozen
            gc.freeze()
            gc.unfreeze()  # they are now in the oldest generation, without having been looked at
        if gc.get_threshold()[0] == WHILE_LOADING:  # else the library has chosen its own
            gc.set_threshold(self.usual)
