"""Notes what a rank is seen to do: the folders and files that it makes, and whether it joins a group."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

SEEN_VARIABLE = "MIMTRAIN_SEEN"
MADE, WROTE, TORCH, GROUP, DIFFERS, COLD = "made", "wrote", "torch", "group", "differs", "cold"
MOST_NOTES = 10_000
MOST_FILES = 1000
WRITING = os.O_WRONLY | os.O_RDWR


class Witness:
    def __init__(self, path: str) -> None:
        self.path = path
        self.notes = 0
        self.is_joined = False
        self.has_warned = False
        self.files = {path}
        self.listeners: dict[str, list[Callable[..., object]]] = {
            "os.mkdir": [self.note_folder],
            "open": [self.note_open],
            "os.rename": [lambda _old, new, *_: self.note_file(new)],
        }

    def note(self, kind: str, text: str = "") -> None:
        """One line, appended, so that a rank's forked workers can share the file."""
        self.notes += 1
        if self.notes > MOST_NOTES or "\n" in text:
            return
        try:
            file = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            try:
                os.write(file, os.fsencode(f"{kind} {text}\n"))
            finally:
                os.close(file)
        except OSError:
            pass  # it must never end training

    def listen(self, event: str, listener: Callable[..., object]) -> None:
        self.listeners.setdefault(event, []).append(listener)

    def begin(self) -> None:
        listeners = self.listeners

        def hear(event: str, arguments: tuple[Any, ...]) -> None:
            if event in listeners:
                for listener in listeners[event]:
                    listener(*arguments)

        sys.addaudithook(hear)
        if os.environ.get("WORLD_SIZE", "1") != "1":
            self.listen("import", self.look_for_torch)

    def note_folder(self, path: Any, _mode: int, parent: int | None) -> None:
        if parent in (None, -1) and not os.path.lexists(path):
            folder = os.path.abspath(os.fsdecode(path))
            if not folder.endswith("__pycache__"):
                self.note(MADE, folder)

    def note_open(self, path: Any, _mode: object, flags: int) -> None:
        if flags & WRITING and not isinstance(path, int):
            self.note_file(path)

    def note_file(self, path: Any) -> None:
        try:
            file = os.path.abspath(os.fsdecode(path))
        except OSError:
            return  # its folder is gone, which the script will hear from the call itself
        if file not in self.files and len(self.files) < MOST_FILES and "/__pycache__/" not in file:
            self.files.add(file)
            self.note(WROTE, file)

    def look_for_torch(self, *_: object) -> None:
        """At any import after torch's own modules are whole. torch itself imports many more after them."""
        groups = sys.modules.get("torch.distributed.distributed_c10d")
        saving = sys.modules.get("torch.serialization")
        is_looking = self.look_for_torch in self.listeners.get("import", ())
        if is_looking and hasattr(groups, "_update_default_pg") and hasattr(saving, "_open_zipfile_writer"):
            self.listeners["import"] = [
                each for each in self.listeners["import"] if each != self.look_for_torch
            ]
            self.note(TORCH)
            _before(groups, "_update_default_pg", self.note_group)
            _before(saving, "_open_zipfile_writer", self.note_saving)

    def note_group(self) -> None:
        if not self.is_joined:
            self.is_joined = True
            self.note(GROUP)

    def note_saving(self) -> None:
        if not self.is_joined and not self.has_warned and os.environ.get("RANK") == "1":
            self.has_warned = True
            os.write(
                2,
                b"mimtrain: rank 1 is saving, and has joined no process group: it may be training alone\n",
            )


def _before(module: Any, name: str, first: Callable[[], None]) -> None:
    """These are private, and torch looks them up at each call, so the script sees no difference."""
    original = getattr(module, name)

    def wrapper(*args: object, **keywords: object) -> object:
        first()
        return original(*args, **keywords)

    setattr(module, name, wrapper)
