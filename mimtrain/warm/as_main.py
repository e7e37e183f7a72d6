"""Makes a process forked from the server into what `python -u script ...` would have been."""

from __future__ import annotations

import builtins
import ctypes
import faulthandler
import gc
import os
import runpy
import signal
import sys
from importlib.machinery import SourceFileLoader

from ..rank import OWN_FOLDERS, inside
from ..rank.messages import Spawn
from .checks import RankShelf
from .leaving import Ending
from .preload import Preload
from .shelf import Shelf, set_variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any, Sequence


def prepare(spawn: Spawn, stacks: int | None, preload: Preload) -> Shelf:
    argv = spawn.argv
    set_variables({**dict.fromkeys(os.environ.keys() - spawn.env.keys()), **spawn.env})
    _show_in_ps(argv)
    _reopen_streams()
    if stacks is not None:
        faulthandler.enable()
        faulthandler.register(signal.SIGURG, stacks)
    _reseed(preload)
    if spawn.role == "launcher":  # its variables become the ranks' own, so no import may change them
        shelf = Shelf(preload.units, preload.unit_of, ())
        sys.meta_path.insert(0, shelf)
    else:
        shelf = RankShelf(preload, spawn, stacks, inside.begin())
        shelf.begin()
    for name in [name for name in sys.modules if name.partition(".")[0] == "mimtrain"]:
        del sys.modules[name]
    gc.enable()
    return shelf


def run_as_main(argv: Sequence[str], ending: Ending) -> None:
    words = list(argv[1:])
    if hasattr(sys, "orig_argv"):
        sys.orig_argv = list(argv)
    if words[0] == "-u":
        words = words[1:]
    # The same module object: multiprocessing already knows it as __mp_main__.
    main = vars(sys.modules["__main__"])
    # Later versions of Python give a script neither.
    for_any_script: dict[str, object] = {"__annotations__": {}, "__cached__": None}
    usual = {name: value for name, value in for_any_script.items() if name in main}
    main.clear()
    main.update(__name__="__main__", __doc__=None, __package__=None, __spec__=None, __builtins__=builtins)
    main.update(usual)
    try:
        if words[0] == "-m":
            sys.argv[:] = ["-m", *words[2:]]
            sys.path[0] = os.getcwd()
            runpy._run_module_as_main(words[1])  # type: ignore[attr-defined]  # what `python -m` calls
        elif words[0] == "-c":
            sys.argv[:] = ["-c", *words[2:]]
            sys.path[0] = ""
            exec(words[1], main)
        else:
            sys.argv[:] = words
            loader = SourceFileLoader("__main__", words[0])
            main.update(__file__=words[0], __loader__=loader)
            with open(words[0], "rb") as file:
                code = loader.source_to_code(file.read(), words[0])
            exec(code, main)
    except SystemExit as asked:
        ending.code = asked.code if isinstance(asked.code, int) else int(asked.code is not None)
        raise
    except BaseException:
        _hide_own_frames(ending)
        raise
    ending.code = 0


def _reopen_streams() -> None:
    """The stream objects stay, since libraries hold them; what they cached about their files must go."""
    for descriptor, stream in enumerate([sys.stdin, sys.stdout, sys.stderr]):
        raw: Any = getattr(stream.buffer, "raw", stream.buffer)
        name = raw.name
        raw.__init__(descriptor, raw.mode, closefd=False)
        raw.name = name


def _show_in_ps(argv: Sequence[str]) -> None:
    """Over the server's own arguments, which are padded to leave room."""
    with open("/proc/self/stat") as file:
        start, end = map(int, file.read().rpartition(")")[2].split()[45:47])
    title = b"\0".join(map(os.fsencode, argv))[: end - start - 1]
    if start:
        ctypes.memmove(start, title.ljust(end - start, b"\0"), end - start)


def _reseed(shelf: Shelf) -> None:
    """`random` reseeds itself after a fork; these do not."""
    if numpy_random := shelf.module("numpy.random"):
        numpy_random.seed()
    if torch := shelf.module("torch"):
        torch.default_generator.seed()
    if multiprocessing := shelf.module("multiprocessing"):
        multiprocessing.current_process().authkey = os.urandom(32)
    if tempfile := shelf.module("tempfile"):
        tempfile.tempdir = None  # the script may yet set TMPDIR


def _hide_own_frames(ending: Ending) -> None:
    report = sys.excepthook

    def without_ours(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
        while frames and frames.tb_frame.f_code.co_filename.startswith(OWN_FOLDERS):
            frames = frames.tb_next
        report(kind, error.with_traceback(frames), frames)
        if isinstance(error, Exception):  # and the script's own hook has not chosen another code
            ending.code = 1

    sys.excepthook = without_ours
