"""A key that a user's dialect file states either has an effect or is refused."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping

from ..errors import Refusal
from .dialect import SPELLINGS, Dialect
from .script import Script


def _unmet_needs(dialect: Dialect, script: Script) -> dict[str, str]:
    """For each key that cannot take effect in this dialect, what it lacks."""
    unmet = dict.fromkeys(
        ["recognise", "recognise_files", "priority"], "it is read only in built-in dialects"
    )
    if not dialect.takes_overrides:
        for key in (
            "seed_key",
            "port_key",
            "resume_key",
            "overrides_flag",
            "ranks_key",
            "nodes_key",
            "work_dir_overrides",
        ):
            unmet[key] = "it needs `overrides`, which says how the script takes a key"
    elif dialect.overrides in ("flags", "equals", "hydra", "rewrite"):
        unmet["overrides_flag"] = f"the `{dialect.overrides}` style has no flag"
    flag = script.flag(dialect.resume.rstrip("="))
    if dialect.resume and not (flag and flag.arity == 0):
        unmet.setdefault("resume_key", f"`resume` is {dialect.resume}, which leaves it unused")
    if not dialect.resume.startswith("-") and not dialect.resume_key:
        unmet["resume_value"] = "it needs `resume` or `resume_key`"
    if not dialect.port.startswith("-") and not dialect.port_key:
        unmet.update(dict.fromkeys(["port_value", "mpi_port_value"], "it needs `port` or `port_key`"))
    if not dialect.scheduler_env:
        unmet.update(dict.fromkeys(["scheduled_rank_env", "scheduler_requires"], "it needs `scheduler_env`"))
    return unmet


def check_effects(dialect: Dialect, script: Script, sources: Mapping[str, Path]) -> None:
    if not sources:
        return
    unmet = _unmet_needs(dialect, script)
    for key in set(sources) & set(SPELLINGS) - {"checkpoint"}:
        flag = str(getattr(dialect, key)).rstrip("=")
        if flag.startswith("-") and not script.resolve(flag) and script.declares_every_flag():
            unmet[key] = f"{script.path.name} does not take {flag}"
    for key, path in sources.items():
        if key in unmet and getattr(dialect, key) not in ("", "none", [], {}):
            raise Refusal(
                f"{path}: `{key}` has no effect: {unmet[key]}.", "Correct that, or remove the line."
            )
