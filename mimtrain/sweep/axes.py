"""The keys and values of --search-args, and whether each key can take effect."""

from __future__ import annotations

import re
from typing import Mapping, Sequence

from ..codebase.arguments import unknown_spelling
from ..codebase.keys import all_keys, check_not_derived, surely_lacks
from ..codebase.script import Flag, looks_like_flag
from ..errors import Refusal, did_you_mean
from ..model.values import SWITCH_WORDS
from ..plan.job import Job

EXAMPLE = "Write it like: --search-args '--optimizer.lr 0.1 0.01 --seed 1 2'"


def parse_axes(words: Sequence[str]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    values: list[str] | None = None
    for word in words:
        if re.match(r"--[^\s=]+(=|$)", word) or (looks_like_flag(word) and word.lower() != "-inf"):
            key, joined, first = re.sub("^--?", "", word).partition("=")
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


def check_axis(job: Job, key: str, axes: Mapping[str, Sequence[str]]) -> None:
    dialect = job.program.dialect
    if f"--{key}" == dialect.work_dir or key.lstrip("+") in (
        dialect.work_dir_key,
        *dialect.work_dir_overrides,
    ):
        raise Refusal(
            f"{key} cannot be searched: each trial gets its own.", "Give the sweep's with --work-dir."
        )
    flag = job.program.script.flag(f"--{key}", f"-{key}")
    if flag:
        _check_flag(job, key, flag, axes[key])
    else:
        _check_override(job, key, axes)


def _check_flag(job: Job, key: str, flag: Flag, values: Sequence[str]) -> None:
    if job.program.dialect.overrides_flag in flag.names:
        raise Refusal(f"--{key} holds the overrides, and cannot be searched itself.", EXAMPLE)
    if flag.arity == 0 and not all(value.lower() in SWITCH_WORDS for value in values):
        raise Refusal(f"--{key} is a switch.", f"Search it as: --{key} true false")
    if (
        flag.arity != 0
        or job.program.script.off_switch(flag)
        or all(SWITCH_WORDS[value.lower()] for value in values)
    ):
        return
    stored = flag.keywords.get("action") != "store_false"
    default = job.program.script.default_of(flag)
    if default is stored or default is ... or job.contents.get(flag.destination) is stored:
        raise Refusal(
            f"--{key} may be on without being given, and the script has no flag that turns it off.",
            "Make it off by default, in the script or its config.",
        )


def _check_override(job: Job, key: str, axes: Mapping[str, Sequence[str]]) -> None:
    script, dialect = job.program.script, job.program.dialect
    flags = [name.lstrip("-") for flag in script.flags for name in flag.names]
    if script.declares_every_flag() and (dialect.overrides_are_flags or not dialect.takes_overrides):
        hint = did_you_mean(key, flags, unknown_spelling(job.program, "overrides").next_step)
        raise Refusal(
            f"{script.path.name} has no flag --{key}, and no known way to override its config.", hint
        )
    if job.request.no_check:
        return
    given = job.arguments().given_overrides()
    check_not_derived(job.contents, key, [*axes, *given])
    if surely_lacks(job.program, job.contents, key) and key not in given:
        hint = did_you_mean(
            key, [*all_keys(job.contents.values), *flags], "To add a new key, pass --no-check."
        )
        raise Refusal(f"{job.config} has no key {key}.", hint)
