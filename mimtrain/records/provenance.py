"""What a run was made with. Never the caller's environment."""

from __future__ import annotations

import functools
import platform
import time

from .. import __version__
from ..codebase.lookup import Codebase
from ..codebase.requirements import module_version
from ..host import ask

_FRESH_SECONDS = 5


def versions(codebase: Codebase) -> dict[str, str]:
    found = {"mimtrain": __version__, "python": platform.python_version()}
    for name, version in [("torch", module_version("torch")), (codebase.distribution, codebase.version)]:
        if version:
            found[name] = version
    return found


def git_commit(cwd: str) -> str | None:
    return _commit(cwd, time.monotonic() // _FRESH_SECONDS)


@functools.lru_cache(maxsize=1)  # a sweep asks once for each trial
def _commit(cwd: str, _period: float) -> str | None:
    answer = ask(["git", "-C", cwd, "rev-parse", "--verify", "HEAD"], 5)
    return None if answer.returncode else answer.stdout.strip()
