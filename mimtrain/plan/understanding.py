"""What mimtrain has understood of a codebase, where each part came from, and what is missing."""

from __future__ import annotations

import json
from dataclasses import fields
from typing import NamedTuple

from ..codebase.dialect import Dialect
from .job import Job
from .resuming import can_resume

BUILT_IN_ONLY = ("name", "recognise", "recognise_files", "priority")


class Part(NamedTuple):
    name: str
    spelling: str
    source: str


class Gap(NamedTuple):
    problem: str
    fix: str  # a line for mimtrain.toml


def _part(job: Job, name: str, *keys: str) -> Part:
    """From the first of the keys that has a value."""
    dialect = job.program.dialect
    for key in keys:
        value = getattr(dialect, key)
        if value and value != "none":
            is_default = value == getattr(Dialect(), key)
            source = job.program.origins.get(key, "the defaults" if is_default else "the script's source")
            text = value if isinstance(value, str) else ", ".join(value)
            return Part(name, f"key {text}" if key.endswith("_key") else text.replace("**/", ""), source)
    return Part(name, "unknown", "")


def parts(job: Job) -> list[Part]:
    dialect = job.program.dialect
    config = _part(job, "config", "config")
    if dialect.reader and not config.source:
        config = Part("config", str(job.config or "none"), "the script's source")
    overrides = _part(job, "overrides", "overrides")
    resume = (
        _part(job, "resume", "resume", "resume_key") if can_resume(job) else Part("resume", "unknown", "")
    )
    return [
        Part("framework", "none recognised" if dialect.name == "inferred" else dialect.name, ""),
        Part("script", " ".join(job.program.entry), ""),
        config,
        overrides._replace(spelling=f"{overrides.spelling} {dialect.overrides_flag}".strip()),
        _part(job, "work dir", "work_dir", "work_dir_key"),
        _part(job, "seed", "seed", "seed_key"),
        resume,
        _part(job, "checkpoints", "checkpoints"),
        _part(job, "metrics", "printed_metrics", "scalars"),
    ]


def gaps(job: Job) -> list[Gap]:
    dialect, arguments = job.program.dialect, job.arguments()
    found = []
    if not can_resume(job):
        found.append(Gap("`resume` and --max-restarts cannot go on from a checkpoint", 'resume = "--flag"'))
    if not arguments.can_set("work_dir") and not dialect.shared_work_dir and not dialect.rank_folder:
        found.append(Gap("sweeps are refused", 'work_dir = "--flag", or shared_work_dir = true'))
    if not arguments.can_set("seed"):
        found.append(Gap("--repeats gives no seeds", 'seed = "--flag"'))
    if not dialect.takes_overrides and job.config:
        found.append(Gap("a sweep can set flags, and not the config's keys", 'overrides = "rewrite"'))
    return found


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def as_dialect_file(job: Job) -> str:
    """What was read from the script is stated. What a dialect or the config gives is shown, commented out."""
    program = job.program
    lines = ["# What mimtrain understood. Its docs/own-codebase.md describes each key."]
    for key in (entry.name for entry in fields(Dialect) if entry.name not in BUILT_IN_ONLY):
        value, usual = getattr(program.dialect, key), getattr(Dialect(), key)
        if value != usual or key in ("checkpoints", "scalars"):
            is_read = key not in program.origins and value != usual and not program.dialect.reader
            lines.append(f"{key} = {_toml(value)}" if is_read else f"# {key} = {_toml(value)}")
    lines += [f"# {gap.fix}  # until then, {gap.problem}" for gap in gaps(job)]
    return "\n".join(lines) + "\n"
