"""Whether an override can take effect in a config."""

from __future__ import annotations

from typing import Collection, Mapping

from ..errors import Refusal
from .config_file import UNKNOWN, ConfigFile
from .program import Program

NEAR = 0.8  # one slip in five letters


def all_keys(values: object, prefix: str = "") -> list[str]:
    if not isinstance(values, dict):
        return []
    keys = []
    for name, value in values.items():
        if isinstance(name, str):
            keys += [prefix + name, *all_keys(value, f"{prefix}{name}.")]
    return keys


def surely_lacks(program: Program, config: ConfigFile, key: str) -> bool:
    dialect = program.dialect
    if dialect.partial_configs or dialect.overrides_are_flags or not dialect.takes_overrides:
        return False
    if key in (dialect.seed_key, dialect.work_dir_key, dialect.resume_key, *dialect.resumes_if):
        return False
    if dialect.overrides == "pairs" and "merge_from_list" in program.script.text:
        return False  # yacs keeps its defaults in code, and refuses an unknown key by itself
    holder, missing = config.deepest(key)
    is_open = holder is UNKNOWN or (isinstance(holder, dict) and UNKNOWN in holder)
    return bool(missing) and not is_open


def _is_slip(typed: str, real: str) -> bool:
    """Letters swapped, lost, added or in another case. `val_begin` for `begin` is none."""
    if typed.lower() == real.lower() or sorted(typed) == sorted(real):
        return True
    if abs(len(typed) - len(real)) > 1 or typed.rstrip("0123456789") == real.rstrip("0123456789"):
        return False
    import difflib

    return difflib.SequenceMatcher(None, typed, real).ratio() >= NEAR or (len(real) == 2 and real in typed)


def _meant(config: ConfigFile, key: str) -> str | None:
    """The real key that a missing one is a slip of, or the end of."""
    holder, missing = config.deepest(key)
    found = key.split(".")[: -len(missing)]
    names = [name for name in holder if isinstance(name, str)] if isinstance(holder, dict) else []
    for name in names:
        if _is_slip(missing[0], name):
            return ".".join([*found, name, *missing[1:]])
    if not found:
        return next((real for real in all_keys(config.values) if real.endswith(f".{key}")), None)
    return None


def check_not_derived(config: ConfigFile, key: str, overridden: Collection[str]) -> None:
    """Overrides are merged after the file has run, so what was computed from a variable stays."""
    variable, dot, rest = key.partition(".")
    uses = config.uses.get(variable, [])
    if dot:  # a table that is only another's twin, as `test_loader = val_loader`, is also read by itself
        uses = [use for use in uses if "." in use]
    targets = [use + dot + rest for use in uses]
    if targets and not any(target in overridden for target in targets):
        raise Refusal(
            f"Setting {key} would not change {', '.join(targets[:4])}, "
            "which the config has already computed from it.",
            f"Set {targets[0]} instead. If the script also reads {key} itself, pass --no-check.",
        )


def check_overrides(program: Program, config: ConfigFile, overrides: Mapping[str, str]) -> None:
    """A plainly new key passes."""
    if not program.dialect.takes_overrides:
        return
    for key in overrides:
        check_not_derived(config, key, overrides)
        meant = _meant(config, key) if surely_lacks(program, config, key) else None
        if meant:
            raise Refusal(
                f"{config.files[0]} has no key {key}.",
                f"Did you mean {meant}? To add a new key, pass --no-check.",
            )
