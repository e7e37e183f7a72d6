"""How a script is told to go on from a checkpoint."""

from __future__ import annotations

from pathlib import Path

from ..codebase.arguments import Arguments
from ..codebase.requirements import module_folder
from .job import Job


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
    # Without its flag, a key such as `load_from` would load the weights and count from zero.
    by_key = dialect.overrides == "rewrite" and job.contents.get(dialect.resume_key) is not None
    return dialect.resume.startswith("-") or by_key or "resume" in dialect.resume_key


def add_resume(job: Job, checkpoint: Path, arguments: Arguments) -> None:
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
    if not module or not job.program.script.imports(module):
        return {}
    folder = module_folder(module)
    if folder and (folder / file).is_file() and b"weights_only" not in (folder / file).read_bytes():
        return {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    return {}
