"""Gives a script its snapshot's copy of any source file that has changed, under the file's own path."""

from __future__ import annotations

import builtins
import io
import os
import sys
from _frozen_importlib_external import SourceFileLoader, spec_from_file_location

from .witness import WRITING, Witness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The manifest's path, the run's folder and the launch folder, a line each.
FROZEN_VARIABLE = "MIMTRAIN_FROZEN"
SUFFIXES = (".py", ".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".gin", ".jsonnet", ".so")
NOT_STORED = "-"
STARTUP = os.path.join(os.path.dirname(os.path.dirname(__file__)), "startup")


class ChangedSinceLaunch(BaseException):
    """Not an Exception, so that no `except` lets the run go on with a mixture."""


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def parse_manifest(data: bytes, cwd: str) -> dict[str, tuple[str, str]]:
    """Each line is a digest, a stamp, and a path, which is relative inside the launch folder."""
    entries = {}
    for line in os.fsdecode(data).split("\n")[:-1]:
        digest, stamp, path = line.split(" ", 2)
        entries[path if path.startswith("/") else f"{cwd}/{path}"] = (digest, stamp)
    return entries


class Frozen:
    def __init__(self, setting: str) -> None:
        self.setting = setting
        manifest, self.run_folder, cwd = setting.split("\n", 2)
        self.store = os.path.dirname(manifest)
        with open(manifest, "rb") as file:
            self.entries = parse_manifest(file.read(), cwd)
        self.names = set(map(os.path.basename, self.entries))
        self.too_large = {
            root: float(stamp) for root, (_, stamp) in self.entries.items() if root.endswith("/")
        }

    def _real_path(self, path: object) -> str:
        """Empty unless it may be a source file."""
        name = os.fsdecode(path) if isinstance(path, (str, bytes, os.PathLike)) else ""
        return os.path.realpath(name) if name.endswith(SUFFIXES) and self._may_be_listed(name) else ""

    def _may_be_listed(self, path: str) -> bool:
        """Some libraries read thousands of their own files as they load, and `realpath` is slow."""
        is_library = "/site-packages/" in path
        return not is_library or os.path.basename(path) in self.names or os.path.islink(path)

    def copy_of(self, path: object) -> str | None:
        """None where the file itself is right."""
        real = self._real_path(path)
        if real not in self.entries:
            self._check_unlisted(real)
            return None
        digest, stamp = self.entries[real]
        is_same = os.path.exists(real) and stamp_of(os.stat(real)) == stamp
        if is_same or os.path.exists(self._token(real)):
            return None
        if digest == NOT_STORED:
            raise ChangedSinceLaunch(
                f"{real} has changed since the run's command was given, and was not frozen"
            )
        return f"{self.store}/{digest}"

    def _check_unlisted(self, real: str) -> None:
        for root, moment in self.too_large.items():
            is_code = real.startswith(root) and real.endswith(".py") and "/site-packages/" not in real
            if (
                is_code
                and os.path.exists(real)
                and os.stat(real).st_ctime > moment
                and not os.path.exists(self._token(real))
            ):
                raise ChangedSinceLaunch(
                    f"{real} has changed since the run's command was given, and was not frozen"
                )

    def _token(self, real: str) -> str:
        """It exists once any of the run's processes has written the file, which is then an output."""
        return f"{self.run_folder}/wrote{real.replace('/', '%')[-200:]}"

    def _note_write(self, path: object) -> None:
        real = self._real_path(path)
        if real in self.entries or (real and self.too_large):
            try:
                os.close(os.open(self._token(real), os.O_CREAT | os.O_RDONLY, 0o660))
            except OSError:
                self.entries.pop(real, None)

    def _hear_open(self, path: object, _mode: object, flags: int) -> None:
        if flags & WRITING:
            self._note_write(path)

    def _hear_import(self, _module: str, filename: str | None, *_: object) -> None:
        if filename:  # of compiled code, which can only be checked
            self.copy_of(filename)

    def _hear_child(self, _program: object, _words: object, _cwd: object, env: dict[str, str] | None) -> None:
        if isinstance(env, dict):
            env.update(self._for_children(env.get("PYTHONPATH")))

    def _for_children(self, python_path: str | None) -> dict[str, str]:
        entries = [entry for entry in (python_path or "").split(os.pathsep) if entry and entry != STARTUP]
        return {FROZEN_VARIABLE: self.setting, "PYTHONPATH": os.pathsep.join([STARTUP, *entries])}

    def _hear_main(self, path: str) -> None:
        """Python reads the script itself in C, so a changed one is run from here."""
        copy = self.copy_of(path)
        if copy and _read(copy) != _read(path):
            main = vars(sys.modules["__main__"])
            main.update(__file__=path, __loader__=SourceFileLoader("__main__", path))
            if sys.version_info < (3, 15):
                main["__cached__"] = None
            exec(compile(_read(copy), path, "exec", dont_inherit=True), main)
            sys.exit()

    def find_spec(self, name: str, path: Any = None, _target: object = None) -> Any:
        """The last finder, for a module whose file has been deleted."""
        for folder in sys.path if path is None else path:
            file = f"{os.path.realpath(folder)}/{name.rpartition('.')[2]}"
            for candidate in (f"{file}/__init__.py", f"{file}.py"):
                if candidate in self.entries:
                    return spec_from_file_location(name, candidate)
        return None

    def begin(self, witness: Witness) -> None:
        # Child interpreters get these, although os.environ does not show them.
        for name, value in self._for_children(os.environ.get("PYTHONPATH")).items():
            os.putenv(name, value)
        witness.listen("open", self._hear_open)
        witness.listen("os.rename", lambda _old, new, *_: self._note_write(new))
        witness.listen("import", self._hear_import)
        witness.listen("subprocess.Popen", self._hear_child)
        witness.listen("cpython.run_file", self._hear_main)
        sys.meta_path.append(self)
        self._replace_readers()

    def _replace_readers(self) -> None:
        get_code, open_code = SourceFileLoader.get_code, io.open_code

        def get_frozen_code(loader: Any, name: str) -> Any:
            is_library = "/site-packages/" in loader.path and loader.path not in self.entries
            copy = None if is_library else self.copy_of(loader.path)
            return loader.source_to_code(_read(copy), loader.path) if copy else get_code(loader, name)

        SourceFileLoader.get_code = get_frozen_code  # type: ignore[method-assign,assignment]
        io.open_code = lambda path: open_code(self.copy_of(path) or path)
        builtins.open = io.open = _Open(self)
        if sys.version_info[:2] == (3, 10) and "pathlib" in sys.modules:  # it took `io.open` as it loaded
            sys.modules["pathlib"]._NormalAccessor.open = io.open
        if "tokenize" in sys.modules:  # it shows a traceback's lines
            sys.modules["tokenize"]._builtin_open = builtins.open  # type: ignore[attr-defined]


def _read(path: str) -> bytes:
    with io.FileIO(path) as file:
        return file.readall()


class _Open:
    """An object and not a function, since a class may keep `open` as an attribute."""

    def __init__(self, frozen: Frozen) -> None:
        self.frozen = frozen
        self.__wrapped__ = builtins.open
        self.__name__ = self.__qualname__ = "open"
        self.__module__ = "io"

    def __reduce__(self) -> str:
        return "open"

    def __call__(self, file: Any, mode: str = "r", *args: Any, **keywords: Any) -> Any:
        opener = keywords.get("opener")
        is_usual_opener = not opener or getattr(opener, "__module__", "") == "pathlib"  # before Python 3.10
        is_plain_read = mode in ("r", "rb", "rt") and len(args) < 6 and is_usual_opener
        copy = self.frozen.copy_of(file) if is_plain_read else None
        if copy:
            keywords["opener"] = lambda _path, flags: os.open(copy, flags)
        return self.__wrapped__(file, mode, *args, **keywords)
