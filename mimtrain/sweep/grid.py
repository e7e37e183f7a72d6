"""From --search-args and --repeats to trials."""

from __future__ import annotations

import hashlib
import itertools
import json
import math
import re
from dataclasses import replace
from typing import Mapping, NamedTuple, Sequence

from ..codebase.arguments import unknown_spelling
from ..codebase.config_file import UNKNOWN
from ..codebase.script import looks_like_flag
from ..errors import Refusal, did_you_mean
from ..model.options import SWITCH_WORDS
from ..notes import listening, note
from ..plan.job import Job, prepare

MOST_TRIALS = 10_000
EXAMPLE = "Write it like: --search-args '--optimizer.lr 0.1 0.01 --seed 1 2'"


class Trial(NamedTuple):
    key: str  # the same for the same training, so that a rerun repeats nothing
    config_digest: str
    job: Job


def parse_axes(words: Sequence[str]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    values: list[str] | None = None
    for word in words:
        if word.startswith("--") and looks_like_flag(word):
            key, joined, first = word[2:].partition("=")
            if key in axes:
                raise Refusal(f"--search-args has --{key} twice.", "Put all of its values after one.")
            values = axes[key] = [first] if joined else []
        elif values is None:
            raise Refusal(f"--search-args starts with {word!r}, not with a key.", EXAMPLE)
        else:
            values.append(word)
    for key, values in axes.items():
        if not values:
            raise Refusal(f"--search-args gives no value for --{key}.", EXAMPLE)
    return {key: list(dict.fromkeys(values)) for key, values in axes.items()}


def label(point: Mapping[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in point.items())


def _check_key(job: Job, key: str, values: Sequence[str]) -> None:
    script, dialect = job.program.script, job.program.dialect
    flag = script.flag(f"--{key}", f"-{key}")
    if f"--{key}" == dialect.work_dir or key == dialect.work_dir_key:
        raise Refusal(
            f"{key} cannot be searched: each trial gets its own.", "Give the sweep's with --work-dir."
        )
    if flag and dialect.overrides_flag in flag.names:
        raise Refusal(f"--{key} holds the overrides, and cannot be searched itself.", EXAMPLE)
    if flag:
        if flag.arity == 0 and not all(value.lower() in SWITCH_WORDS for value in values):
            raise Refusal(f"--{key} is a switch.", f"Search it as: --{key} true false")
        return
    flags = [name.lstrip("-") for flag in script.flags for name in flag.names]
    if dialect.overrides in ("", "none") or (dialect.overrides == "flags" and script.declares_every_flag()):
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
    items = values.items() if isinstance(values, dict) else ()
    named = [(f"{prefix}{name}", value) for name, value in items if isinstance(name, str)]
    return [key for name, value in named for key in [name, *_keys(value, f"{name}.")]]


def _seeds(job: Job, axes: Mapping[str, Sequence[str]]) -> list[int | None]:
    dialect, arguments, repeats = job.program.dialect, job.arguments(), job.request.repeats
    if not repeats:
        return [None]
    if {dialect.seed.strip("-="), dialect.seed_key} & set(axes):
        raise Refusal(
            "--repeats gives each run a seed, and --search-args searches the seed too.", "Use one of them."
        )
    if not arguments.can_set("seed"):
        unknown = unknown_spelling(job.program, "seed")
        note(f"{unknown.cause} The repeats get none. {unknown.next_step}")
        return [None] * repeats
    first = arguments.given("seed") or (job.contents.get(dialect.seed_key) if dialect.seed_key else None)
    start = int(first) if re.fullmatch(r"\d+", str(first)) else 0  # type: ignore[arg-type]
    return list(range(start, start + repeats))


def _with_config(job: Job, config: str) -> Job:
    with listening(None):
        return prepare(replace(job.request, config=config, args=job.args))


def make_trials(job: Job, folder: str) -> list[Trial]:
    request = job.request
    axes = parse_axes(request.search_args)
    if not axes and not request.repeats:
        raise Refusal("There is nothing to search.", f"Pass --repeats N, or a grid. {EXAMPLE}")
    count = math.prod(map(len, axes.values())) * (request.repeats or 1)
    if count > MOST_TRIALS:
        raise Refusal(
            f"That is {count:,} trials, and the limit is {MOST_TRIALS:,}.", "Search fewer values at once."
        )
    config_key = next(filter(job.program.is_config_flag, axes), "")
    jobs = {name: _with_config(job, name) for name in axes.get(config_key, ())} or {"": job}
    for each, (key, values) in itertools.product(jobs.values(), axes.items()):
        _check_key(each, key, values)
    has_work_dir = job.arguments().can_set("work_dir")
    if (
        not has_work_dir
        and not job.program.dialect.rank_folder
        and re.search(r"(?i)save|dump", job.program.script.text)
    ):
        unknown = unknown_spelling(job.program, "work_dir")
        raise Refusal(f"{unknown.cause} Trials could overwrite each other's files.", unknown.next_step)
    seeds = _seeds(job, axes)
    shared = hashlib.sha256(json.dumps([job.program.script.text, job.args, job.place.ranks]).encode())
    digests = {name: each.config_digest for name, each in jobs.items()}
    trials = []
    for values_now in itertools.product(*axes.values()):
        point = dict(zip(axes, values_now))
        own, config = jobs[point.get(config_key, "")], digests[point.get(config_key, "")]
        base = replace(own.request, verb="train", search_args=(), repeats=None, metric=None, detach=False)
        for repeat, seed in enumerate(seeds):
            digest = shared.copy()
            digest.update(json.dumps([config, sorted(point.items()), seed, repeat]).encode())
            key = digest.hexdigest()[:10]
            parts = [f"{name.rpartition('.')[2]}={value}" for name, value in point.items()]
            parts += [f"seed={seed}"] * (seed is not None)
            name = re.sub(r"[^\w.+-]+", "_", "-".join(parts), flags=re.ASCII)[:80]
            trial = replace(
                base,
                overrides=point,
                seed=seed,
                repeat=repeat if request.repeats else None,
                work_dir=f"{folder}/{name or 'trial'}-{key}" if has_work_dir else None,
            )
            trials.append(Trial(key, config, replace(own, request=trial)))
    return trials
