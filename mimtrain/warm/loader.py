"""Takes a fork server through its plan. An unsafe import costs only itself and what needs it."""

from __future__ import annotations

import importlib.util
import json
import os
import random
import re
import signal
import sys
import time
from contextlib import suppress

from ..rank.inside.imports import is_installed
from .guards import Unsafe
from .plan import AGENT, Plan, Step
from .preload import Preload
from .unseen_reads import READ_AT_LOAD, READ_BY_PYTHON

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

BACKUP_SECONDS = 1  # of imports that an unsafe one may undo
READ_AT_START = re.compile(f"{READ_BY_PYTHON.pattern}|{READ_AT_LOAD.pattern}")


class Backup:
    """A sleeping copy of this process. An unsafe import cannot be undone, so the copy takes over instead."""

    def __init__(self) -> None:
        self.pid = 0
        self.alarm = -1
        self.made_at = 0.0

    def make(self) -> bool:
        """True in the copy, once it has been woken."""
        self.drop()
        reader, self.alarm = os.pipe()
        self.pid = os.fork()
        self.made_at = time.monotonic()
        if self.pid:
            os.close(reader)
            return False
        os.close(self.alarm)
        if not os.read(reader, 1):
            os._exit(0)
        os.close(reader)
        self.made_at = 0
        return True

    def drop(self) -> None:
        if self.pid:
            os.close(self.alarm)
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        self.pid = 0
        self.made_at = 0

    def take_over(self) -> None:
        os.write(self.alarm, b"!")
        os._exit(0)


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _is_stored_input(path: str) -> bool:
    """Each is looked at before every launch. Cached bytecode changes only with its source."""
    return not path.startswith(("/proc", "/sys", "/dev")) and "/__pycache__/" not in path


class Loader:
    def __init__(self, plan: Plan, is_kept: bool) -> None:
        self.plan = plan
        self.is_kept = is_kept
        self.start_env = dict(os.environ)
        self.preload = Preload(plan)
        self.backup = Backup()
        self.left_out: dict[str, str] = {}  # and why
        self.instead: dict[str, list[str]] = {}  # the packages that an unsafe import had loaded
        self.stamps = {path: _stamp(path) for path in sys.path}

    def close_files(self) -> None:
        """In a process that was forked for a request."""
        for descriptor in [*self.preload.output, *([self.backup.alarm] if self.backup.pid else [])]:
            os.close(descriptor)

    def _recall(self) -> None:
        with suppress(OSError, ValueError), open(self.plan.findings) as file:
            for module, reason, packages in map(json.loads, file):
                self.left_out[module] = reason
                self.instead[module] = packages
        self.left_out.update(self.plan.refused)
        self.preload.refused = self.left_out

    def _remember(self, step: Step, reason: str) -> None:
        packages = [name for name in self.preload.new_modules() if "." not in name and name != step.package]
        with open(self.plan.findings, "a") as file:
            file.write(json.dumps([step.module, reason, packages]) + "\n")

    def _steps(self) -> list[Step]:
        steps = []
        for step in self.plan.steps:
            steps += [
                Step.from_json({**vars(step), "module": name}) for name in self.instead.get(step.module, ())
            ]
            steps.append(step)
        return steps

    def _is_wanted(self, step: Step) -> bool:
        parts = step.module.split(".")
        if self.preload.has(step.module) or any(
            ".".join(parts[: end + 1]) in self.left_out for end, _ in enumerate(parts)
        ):
            return False
        if self.preload.has(step.package):
            return True
        spec = importlib.util.find_spec(step.package)
        return spec is not None and is_installed(
            spec.origin or "".join(spec.submodule_search_locations or ())
        )

    def load(self, between_steps: Callable[[], bool]) -> None:
        """`between_steps` returns whether it did anything that a backup must not do again."""
        self._recall()
        pending = self._steps()
        while pending:
            step = pending.pop(0)
            if not self._is_wanted(step):
                continue
            if time.monotonic() - self.backup.made_at > BACKUP_SECONDS and self.backup.make():
                self.preload.note_generator("random", random)  # it reseeds itself in a fork
                self._recall()
                pending = self._steps()
                continue
            try:
                self.preload.load(step)
            except Unsafe as reason:
                self._remember(step, str(reason))
                self.backup.take_over()
            if self.preload.has("torch"):  # the agent can then start while the rest is loaded
                pending.sort(key=lambda later: later.module != AGENT)
            if between_steps():
                self.backup.drop()
        self.backup.drop()
        if self.is_kept:
            read = filter(_is_stored_input, self.preload.files_read)
            self.stamps.update({path: _stamp(path) for path in read if path not in self.stamps})

    def can_go_on_with(self, plan: Plan) -> bool:
        """False if what is loaded would now load differently."""
        units = self.preload.units
        steps = {step.module: step for step in plan.steps}
        packages = {step.package for step in plan.steps} | {
            name for names in self.instead.values() for name in names
        }
        for unit in units:
            step = steps.get(unit.step.module, unit.step)
            differing = {name for name, _ in step.env.items() ^ unit.step.env.items()} - set(unit.sets)
            if step.package not in packages or step.module in plan.refused:
                return False
            if any(
                unit.looks_at(name) or (unit.has_native_code and READ_AT_LOAD.match(name))
                for name in differing - self._made_by_imports()
            ):
                return False
        changed = {name for name, _ in plan.env.items() ^ self.start_env.items()} - {"LC_CTYPE"}
        if any(map(READ_AT_START.match, changed)):
            return False
        changed |= set(plan.own_variables) - set(self.plan.own_variables)
        if any(unit.looks_at(name) for unit in units for name in changed):
            return False
        return all(_stamp(path) == stamp for path, stamp in self.stamps.items())

    def _made_by_imports(self) -> set[str]:
        return {name for unit in self.preload.units for name in unit.sets}

    def note(self) -> str:
        """What is loaded, and what is not."""
        steps = sorted((unit.step for unit in self.preload.units), key=lambda step: not step.by_own)
        packages = list(dict.fromkeys(step.package for step in steps if step.package[0] != "_"))
        wanted = {step.module for step in self._steps()}
        cold = [f"{module} ({reason})" for module, reason in self.left_out.items() if module in wanted]
        loaded = ", ".join(packages[:12]) + (f" and {len(packages) - 12} more" if packages[12:] else "")
        return f"{loaded or 'no library'}; cold: {', '.join(cold[:5])}" if cold else loaded
