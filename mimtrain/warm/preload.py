"""Imports libraries in the fork server, and watches for anything that a fork would not reproduce."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import os
import random
import signal
import sys
import tempfile
from collections import namedtuple
from contextlib import contextmanager, suppress

from .analysis import READ_AT_LOAD, ImportAnalysis
from .source import is_installed, is_standard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable, Iterator, Mapping

NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"
RandomState = namedtuple("RandomState", ["seeded", "drawn"])  # what a seed changes, and what a draw changes
RANDOM_STATES: dict[str, Callable[[Any], RandomState]] = {
    "random": lambda module: RandomState(module.getstate()[1][:-1], module.getstate()),
    "numpy.random": lambda module: RandomState(module.get_state()[1].tobytes(), module.get_state()[2:]),
    "torch": lambda module: RandomState(module.initial_seed(), module.get_rng_state().tolist()),
}


class Unsafe(BaseException):
    """The reason to start cold. Not an Exception, so that no library's `except` swallows it."""


class Preload:
    def __init__(self, analysis: ImportAnalysis) -> None:
        self.analysis = analysis
        self.original_env = dict(os.environ)
        self.variables_read: set[str] = set()
        self.random_states: dict[str, RandomState] = {}
        self.note_generator("random", random)
        self.output = [tempfile.TemporaryFile() for _ in range(2)]  # noqa: SIM115
        tempfile.tempdir = None  # the script may yet set TMPDIR
        self.loaded: list[str] = []

    def run(self, between_imports: Callable[[], None]) -> None:
        if not self.analysis.early:
            raise Unsafe(self.analysis.barrier)
        _check_nothing_is_shadowed()
        for target, file in enumerate(self.output, 1):
            os.dup2(file.fileno(), target)
        descriptors, handlers = _open_files(), _handlers()
        for early in self.analysis.early:
            self.load(early.module, early.names, early.guarded)
            between_imports()
        self.check_generators(may_draw=True)  # the script has seeded nothing yet
        early_modules, early_reads = set(sys.modules), self.variables_read
        self.variables_read = set()
        for module in self.analysis.late:
            self.load(module, [], guarded=True)
            between_imports()
        clashing = self.variables_read & self.analysis.variables_set
        if clashing:
            raise Unsafe(f"the script sets {min(clashing)}, which a library reads when it is imported")
        self.variables_read |= early_reads
        self.check_patches(set(sys.modules) - early_modules)
        self.check_generators(may_draw=False)
        if self.analysis.ignores_warnings and b"Warning" in self.printed()[1]:
            raise Unsafe("an import gives a warning, which the script may have turned off")
        self.check_process(descriptors, handlers)

    def check_process(self, descriptors: set[str], handlers: object) -> None:
        """Against what it had before the imports."""
        left_open = _open_files() - descriptors
        if left_open:
            raise Unsafe(f"an import leaves {min(left_open)} open")
        if _handlers() != handlers:
            raise Unsafe("an import sets a signal handler or changes the folder")
        if _cuda_driver_started():
            raise Unsafe("an import starts the CUDA driver")
        if _threads_across_fork() > 1:
            raise Unsafe("an import starts a thread")

    def note_generator(self, name: str, module: Any) -> None:
        if name != "torch":
            module.random()  # a Mersenne Twister's first draw renews its whole state, as a seed does
        self.random_states[name] = RANDOM_STATES[name](module)

    def check_generators(self, may_draw: bool) -> None:
        for name, before in self.random_states.items():
            now = RANDOM_STATES[name](sys.modules[name])
            self.random_states[name] = now
            if now.seeded != before.seeded or (now.drawn != before.drawn and not may_draw):
                raise Unsafe(f"an import seeds or draws from {name}")

    def load(self, module: str, names: list[str], guarded: bool) -> None:
        with self.watching():
            try:
                __import__(module, fromlist=names)
            except (Exception, SystemExit) as error:
                absent = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
                if not (guarded and absent):
                    raise Unsafe(f"importing {module} fails") from None
            else:
                self.loaded.append(module.partition(".")[0])

    @contextmanager
    def watching(self) -> Iterator[None]:
        environ: Any = type(os.environ)
        read = environ.__getitem__

        def traced(mapping: object, name: str) -> object:
            self.variables_read.add(os.fsdecode(name))
            return read(mapping, name)

        # With this, torch.cuda.is_available() does not start the driver.
        borrowed = NVML_CHECK not in os.environ
        os.environ.setdefault(NVML_CHECK, "1")
        environ.__getitem__ = traced
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            environ.__getitem__ = read
            if borrowed:
                os.environ.pop(NVML_CHECK, None)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """As an import hook: keep the user's own code out, and note each generator's first state."""
        if "." in name and name not in RANDOM_STATES:
            return None
        position = sys.meta_path.index(self)
        del sys.meta_path[position]
        try:
            spec = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(position, self)
        if spec and spec.origin and not (is_installed(spec.origin) or is_standard(spec.origin)):
            raise Unsafe(f"a library imports {spec.origin}, which is not an installed library")
        if spec and spec.loader and name in RANDOM_STATES:
            loader: Any = spec.loader

            def execute(module: ModuleType) -> None:
                del loader.exec_module
                loader.exec_module(module)
                self.note_generator(name, module)

            loader.exec_module = execute
        return spec

    def check_patches(self, late_modules: set[str]) -> None:
        """A module imported after `lib.f = mine` would have bound the user's function."""
        originals = {}
        for dotted in self.analysis.patched:
            top, *parts = dotted.split(".")
            with suppress(KeyError, TypeError):
                found = functools.reduce(lambda owner, part: vars(owner)[part], parts, sys.modules[top])
                if callable(found):
                    originals[id(found)] = dotted
        if not originals:
            return
        for name in late_modules:
            for value in list(getattr(sys.modules.get(name), "__dict__", {}).values()):
                if id(value) in originals and not originals[id(value)].startswith(f"{name}."):
                    raise Unsafe(f"the script replaces {originals[id(value)]} before {name} is imported")

    def differing_variable(self, env: Mapping[str, str]) -> str | None:
        """One that an import read, and that has another value for this rank."""
        for name, _ in set(env.items()) ^ set(self.original_env.items()):
            if name in self.variables_read or READ_AT_LOAD.match(name):
                return name
        return None

    def environment_for(self, env: Mapping[str, str]) -> dict[str, str]:
        """The rank's variables, with the changes that the imports made."""
        kept = {
            name: value for name, value in env.items() if name in os.environ or name not in self.original_env
        }
        return {**kept, **dict(os.environ.items() - self.original_env.items())}

    def printed(self) -> list[bytes]:
        ctypes.CDLL(None).fflush(None)
        return [os.pread(file.fileno(), 1 << 24, 0) for file in self.output]


def _check_nothing_is_shadowed() -> None:
    for folder in sys.path:
        if os.path.isdir(folder) and not (is_installed(folder) or is_standard(folder)):
            for name in {name.partition(".")[0] for name in sys.modules} - {"mimtrain", "__main__"}:
                for file in (f"{name}.py", f"{name}/__init__.py"):
                    path = os.path.join(folder, file)
                    if os.path.isfile(path) and path != getattr(sys.modules.get(name), "__file__", None):
                        raise Unsafe(f"{path} has the name of a standard module")


def _open_files() -> set[str]:
    found = set()
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            found.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return {path for path in found if not path.startswith(("/dev/nvidia", "/dev/null", "/dev/urandom"))}


def _handlers() -> list[object]:
    return [os.getcwd(), *map(signal.getsignal, signal.valid_signals())]


def _cuda_driver_started() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    not_initialized = 3
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != not_initialized)


def _threads_across_fork() -> int:
    """OpenBLAS stops its pool for a fork and restarts it on use, so count after one."""
    if len(os.listdir("/proc/self/task")) > 1:
        pid = ctypes.PyDLL(None).fork()  # os.fork() would warn about the threads
        if not pid:
            os._exit(0)
        os.waitpid(pid, 0)
    return len(os.listdir("/proc/self/task"))
