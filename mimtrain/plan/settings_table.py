"""Everything that a job was given, as one flat table, for telling runs apart."""

from __future__ import annotations

from typing import Iterator

from ..codebase.config_file import UNKNOWN
from ..codebase.script import looks_like_flag
from .job import Job


def _flattened(value: object, key: str) -> Iterator[tuple[str, str]]:
    is_nested = isinstance(value, list) and any(isinstance(each, dict) for each in value)
    if isinstance(value, dict):
        for name, inner in value.items():
            if name is not UNKNOWN:
                yield from _flattened(inner, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list) and is_nested:
        for index, inner in enumerate(value):
            yield from _flattened(inner, f"{key}.{index}")
    elif value is not UNKNOWN:
        yield key, str(value)


def words_table(words: list[str]) -> dict[str, str]:
    """`--lr 1 --amp a=2` as lr, amp and a."""
    table: dict[str, str] = {}
    flag = "arguments"
    for word in words:
        name, equals, value = word.partition("=")
        if equals:
            if table.get(flag) == "true" and not looks_like_flag(word) and ("opt" in flag or "set" in flag):
                del table[flag]  # it only held the overrides
            table[name.lstrip("-+")] = value
        elif looks_like_flag(word):
            flag = word.lstrip("-")
            table[flag] = "true"
        else:
            table[flag] = word if table.get(flag, "true") == "true" else f"{table[flag]} {word}"
    return table


def settings_table(job: Job) -> dict[str, str]:
    table = dict(_flattened(job.contents.values, ""))
    for flag in job.program.script.flags:
        default = flag.keywords.get("default")
        if not flag.is_positional and default not in (None, ...) and flag.destination not in table:
            table[flag.names[-1].lstrip("-") if len(flag.names) == 1 else flag.destination] = str(default)
    table.update(words_table(job.args))
    table.update(job.arguments().given_overrides() if job.program.dialect.overrides == "pairs" else {})
    if job.trial:
        table.update({key.lstrip("+"): value for key, value in job.trial.point.items()})
    if job.trial and job.trial.seed is not None:
        table["seed"] = str(job.trial.seed)
    dialect = job.program.dialect
    for key in (dialect.work_dir.strip("-="), dialect.work_dir_key, dialect.config.strip("-=")):
        table.pop(key, None)
    return {**table, "config": job.config.name if job.config else "", "ranks": str(job.place.ranks)}
