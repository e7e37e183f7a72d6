"""How a script is told to go on from a checkpoint."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Sequence

from ..codebase.arguments import Arguments
from ..codebase.config_file import UNKNOWN
from ..codebase.requirements import module_folder
from .job import Job

TRUST = {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
OFF = ("", "false", "none", "null", "0")


def _resumes_by_switch(job: Job) -> bool:
    flag = job.program.script.flag(job.program.dialect.resume)
    return flag is not None and flag.arity == 0


def resumes_by_name(job: Job) -> bool:
    """Whether the script can be told which checkpoint to take."""
    dialect = job.program.dialect
    if _resumes_by_switch(job):
        return bool(dialect.resume_key) and dialect.takes_overrides
    return dialect.resume != "auto" and not dialect.resume_value


def can_resume(job: Job) -> bool:
    dialect = job.program.dialect
    if dialect.resume == "auto" or _resumes_by_switch(job):
        return True
    if not job.arguments().can_set("resume"):
        return False
    flag = job.program.script.flag(dialect.resume.rstrip("="))
    if flag and not flag.takes_path and not dialect.resume_value:
        return False
    if dialect.resume.startswith("-") or "resume_key" in job.program.stated or dialect.overrides == "rewrite":
        return True
    # Without its flag, a built-in dialect's key such as `load_from` loads the weights and counts from 0.
    return not dialect.resumes_if


def _given(job: Job, name: str) -> str | None:
    """The user's value for a flag or a config key. A flag that has none gives `true`."""
    arguments = job.arguments()
    if name.startswith("-"):
        return (arguments.last_value(name) or "true") if arguments.has(name) else None
    value = arguments.given_override(name)
    if value is None and job.contents.get(name) is not UNKNOWN:
        return str(job.contents.get(name))
    return value


def _resume_values(job: Job) -> list[str]:
    """Of everything by which the user has told the script to resume."""
    dialect = job.program.dialect
    names = [dialect.resume, *dialect.resumes_if]
    if not dialect.resumes_if and not _resumes_by_switch(job):
        names.append(dialect.resume_key)
    values = (_given(job, name) for name in names if name not in ("", "auto", "none"))
    given = [value for value in values if value is not None and value.lower() not in (*OFF, "-1")]
    # Such a key has other values too, as `init_from` has `scratch`.
    return [value for value in given if dialect.resume_value in ("", value) or value.isdecimal()]


def _as_path(job: Job, value: str | None) -> Path | None:
    if value and os.path.exists(job.cwd / os.path.expanduser(value.strip("'\""))):
        return Path(os.path.realpath(job.cwd / os.path.expanduser(value.strip("'\""))))
    return None


def loaded_paths(job: Job) -> list[Path]:
    """The checkpoints that the user has told the script to load."""
    values = _resume_values(job)
    key = job.program.dialect.resume_key
    paths = [_as_path(job, value) for value in [*values, _given(job, key) if key else None]]
    if values and not any(paths) and job.work_dir:
        from ..records.listing import pointed_at

        targets = (
            pointed_at(job.work_dir, name, job.cwd) for name in job.program.dialect.checkpoint_pointers
        )
        return [job.work_dir / target for target in targets if target]
    return [path for path in paths if path]


def resumes_in_place(job: Job) -> bool:
    """Whether the script goes on from what its work dir holds, and not from somewhere else."""
    if job.program.dialect.resume == "auto":
        return True
    if not job.work_dir or not _resume_values(job):
        return False
    folder = Path(os.path.realpath(job.work_dir))
    named = [_as_path(job, value) for value in _resume_values(job)]
    return all(folder in [path, *path.parents] for path in named if path)


def may_overwrite(job: Job) -> bool:
    return job.request.reuse_work_dir or resumes_in_place(job)


def are_resume_words(job: Job, words: Sequence[str], after_dashes: bool) -> bool:
    """Whether the words of a `resume` tell the script how to, so that we must not."""
    if not can_resume(job):
        return after_dashes
    dialect, arguments = job.program.dialect, Arguments(job.program, words)
    if arguments.has(dialect.resume) or arguments.given("resume") is not None:
        return True
    return any(arguments.has(name) or arguments.given_override(name) for name in dialect.resumes_if)


def add_resume(job: Job, checkpoint: Path | None, arguments: Arguments) -> None:
    dialect = job.program.dialect
    if dialect.resume == "auto":
        return
    if not _resumes_by_switch(job):
        arguments.set("resume", dialect.resume_value or str(checkpoint))
        return
    arguments.set_flag(dialect.resume)
    if resumes_by_name(job):
        arguments.override(dialect.resume_key, str(checkpoint))


def trust_variables(job: Job) -> dict[str, str]:
    """For a checkpoint that a run of ours wrote, where the engine predates torch's weights-only check."""
    module, _, file = job.program.dialect.checkpoint_loader.partition("/")
    if module and not file:
        return TRUST
    if not module or not job.program.script.imports(module):
        return {}
    folder = module_folder(module)
    if folder and (folder / file).is_file() and b"weights_only" not in (folder / file).read_bytes():
        return TRUST
    return {}
