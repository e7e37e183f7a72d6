"""Notes which installed modules a script imports, and under which variables, for its next start."""

from __future__ import annotations

import os
import sys
from _frozen_importlib_external import PathFinder  # `importlib` itself may not be loaded yet

from .collecting import RareCollections

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

    from .witness import Witness

IMPORTS, SETS, OWN, FORKSERVER = "imports", "sets", "own", "forkserver"
SECRETS = ("TOKEN", "KEY", "SECRET", "PASS", "CREDENTIAL")
STANDARD_FOLDER = os.path.dirname(os.__file__)


def is_installed(path: str) -> bool:
    return "/site-packages/" in f"{path}/" or "/dist-packages/" in f"{path}/"


def is_standard(path: str) -> bool:
    if not os.path.isabs(path):  # such as "built-in" or "<frozen os>"
        return True
    return path.startswith((STANDARD_FOLDER, f"{STANDARD_FOLDER.replace('.', '')}.zip")) and not is_installed(
        path
    )


def is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("mimtrain.")


def is_own(frame: FrameType) -> bool:
    """The script's code, even where it is installed, or the user's."""
    path = frame.f_code.co_filename
    is_library = is_installed(path) or is_standard(path) or is_ours(frame)
    return frame.f_globals.get("__name__") == "__main__" or not is_library


def importer() -> FrameType | None:
    """For a finder to call: who is importing. None if `find_spec` is only asking whether a module exists."""
    frame: FrameType | None = sys._getframe(3)
    if not frame or frame.f_code.co_name != "_find_and_load_unlocked":
        return None
    while frame and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame


def _is_part_of_an_import(frame: FrameType | None) -> bool:
    while frame and not is_own(frame):
        if frame.f_code.co_name == "<module>":
            return True
        frame = frame.f_back
    return False


class ImportWatcher:
    """A finder that finds nothing. Python asks it only about modules that are not loaded yet."""

    def __init__(self, witness: Witness) -> None:
        self.witness = witness
        self.launch_env = dict(os.environ)
        self.set_by_own: set[str] = set()
        self.set_by_imports: set[str] = set()  # these come with the imports, and need no noting
        self.collections = RareCollections()

    def begin(self) -> None:
        sys.meta_path.insert(0, self)
        self.witness.listen("os.putenv", self.note_variable)

    def note_variable(self, raw_name: bytes, _value: bytes) -> None:
        frame = setter()
        name = os.fsdecode(raw_name)
        self.set_by_imports.discard(name)
        if not frame or is_ours(frame) or _is_part_of_an_import(frame):
            self.set_by_imports.add(name)
        elif is_own(frame) and name not in self.set_by_own:
            self.set_by_own.add(name)
            self.witness.note(SETS, name)

    def find_spec(self, name: str, path: object = None, _target: object = None) -> None:
        if name == "multiprocessing.popen_forkserver":  # as it starts its first process
            self.witness.note(FORKSERVER)
        frame = importer()
        if not frame or _is_part_of_an_import(frame):
            return
        spec = PathFinder.find_spec(name, path)  # type: ignore[arg-type]
        if spec and spec.origin and is_installed(spec.origin):
            self.witness.note(IMPORTS, ascii((name, is_own(frame), self._changes())))
            self.collections.during_import_of(name)
        elif spec and spec.origin and not is_standard(spec.origin):
            self.witness.note(OWN, spec.origin)

    def _changes(self) -> dict[str, str | None]:
        """None stands for a value that is gone, or that must not be written down."""
        changes: dict[str, str | None] = dict.fromkeys(self.launch_env.keys() - os.environ.keys())
        for name, value in os.environ.items():
            is_as_launched = self.launch_env.get(name) == value and name not in self.set_by_own
            if is_as_launched or name in self.set_by_imports:
                continue
            is_secret = any(word in name.upper() for word in SECRETS) or len(value) > 1000
            changes[name] = None if is_secret else value
        return changes


def setter() -> FrameType | None:
    """For a listener to call: the first caller outside the standard library and the witness."""
    frame: FrameType | None = sys._getframe(3)
    while frame and is_standard(frame.f_code.co_filename):
        frame = frame.f_back
    return frame
