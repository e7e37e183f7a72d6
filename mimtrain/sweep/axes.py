"""The keys and values of --search-args, and whether each key can take effect."""

from __future__ import annotations

from typing import Sequence

from ..codebase.arguments import unknown_spelling
from ..codebase.config_file import UNKNOWN
from ..codebase.script import Flag, looks_like_flag
from ..errors import Refusal, did_you_mean
from ..model.values import SWITCH_WORDS
from ..plan.job import Job

EXAMPLE = "Write it like: --search-args '--optimizer.lr 0.1 0.01 --seed 1 2'"


def parse_axes(words: Sequence[str]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    values: list[str] | None = None
    for word in words:
        if word.startswith("--") and looks_like_flag(word):
            key, joined, first = word[2:].partition("=")
            if key in axes:
                raise Refusal(f"--search-args has --{key} twice.", "Put all of its values after one.")
            values = [first] if joined else []
            axes[key] = values
        elif values is None:
            raise Refusal(f"--search-args starts with {word!r}, not with a key.", EXAMPLE)
        else:
            values.append(word)
    for key, values in axes.items():
        if not values:
            raise Refusal(f"--search-args gives no value for --{key}.", EXAMPLE)
    return {key: list(dict.fromkeys(values)) for key, values in axes.items()}


def check_axis(job: Job, key: str, values: Sequence[str]) -> None:
    dialect = job.program.dialect
    if f"--{key}" == dialect.work_dir or key == dialect.work_dir_key:
        raise Refusal(
            f"{key} cannot be searched: each trial gets its own.", "Give the sweep's with --work-dir."
        )
    flag = job.program.script.flag(f"--{key}", f"-{key}")
    if flag:
        _check_flag(job, key, flag, values)
    else:
        _check_override(job, key)


def _check_flag(job: Job, key: str, flag: Flag, values: Sequence[str]) -> None:
    if job.program.dialect.overrides_flag in flag.names:
        raise Refusal(f"--{key} holds the overrides, and cannot be searched itself.", EXAMPLE)
    if flag.arity == 0 and not all(value.lower() in SWITCH_WORDS for value in values):
        raise Refusal(f"--{key} is a switch.", f"Search it as: --{key} true false")


def _check_override(job: Job, key: str) -> None:
    script, dialect = job.program.script, job.program.dialect
    flags = [name.lstrip("-") for flag in script.flags for name in flag.names]
    if not dialect.takes_overrides or (dialect.overrides == "flags" and script.declares_every_flag()):
        hint = did_you_mean(key, flags, unknown_spelling(job.program, "overrides").next_step)
        raise Refusal(
            f"{script.path.name} has no flag --{key}, and no known way to override its config.", hint
        )
    if (
        job.request.no_check
        or dialect.partial_configs
        or dialect.overrides == "flags"
        or key == dialect.seed_key
    ):
        return
    if dialect.overrides == "pairs" and "merge_from_list" in script.text:
        return  # yacs keeps its defaults in code, and refuses an unknown key by itself
    holder, missing = job.contents.deepest(key)
    is_open = holder is UNKNOWN or (isinstance(holder, dict) and UNKNOWN in holder)
    if missing and not is_open and not any(arg.partition("=")[0] == key for arg in job.args):
        hint = did_you_mean(key, [*_keys(job.contents.values), *flags], "To add a new key, pass --no-check.")
        raise Refusal(f"{job.config} has no key {key}.", hint)


def _keys(values: object, prefix: str = "") -> list[str]:
    if not isinstance(values, dict):
        return []
    keys = []
    for name, value in values.items():
        if isinstance(name, str):
            keys += [prefix + name, *_keys(value, f"{prefix}{name}.")]
    return keys
