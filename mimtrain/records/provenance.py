"""What a run was made with. Never the caller's environment."""

from __future__ import annotations

import functools
import platform
import time
from typing import Any

from .. import __version__
from ..host import ask

_FRESH_SECONDS = 5


def provenance(cwd: str, versions: dict[str, str | None]) -> dict[str, Any]:
    own = {"mimtrain": __version__, "python": platform.python_version()}
    found = {name: version for name, version in versions.items() if version}
    return {"versions": {**own, **found}, "git_commit": _commit(cwd, time.monotonic() // _FRESH_SECONDS)}


@functools.lru_cache(maxsize=1)  # a sweep asks once for each trial
def _commit(cwd: str, _period: float) -> str | None:
    answer = ask(["git", "-C", cwd, "rev-parse", "--verify", "HEAD"], 5)
    return None if answer.returncode else answer.stdout.strip()
