"""Whether a job is worth a warm start, and what its fork server may import."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from ..codebase.program import Program
from ..rank import system
from ..tomlfile import read_toml
from ..warm import plan
from .job import Job


def why_cold(job: Job) -> str:
    """Empty if a warm start is worth trying."""
    launcher = job.launcher
    if job.request.cold:
        return "--cold"
    if not system.LINUX:
        return "a warm start needs Linux"
    if not launcher.starts_warm:
        return f"the ranks are started by {launcher.convention or launcher.name}"
    if job.program.dialect.rank_folder:
        return "each rank has a folder of its own"
    imports_again = job.place.ranks > 1 or launcher.imports_torch or job.trial or job.request.max_restarts
    return "" if imports_again else "one process that starts once gains nothing"


def _with_package(modules: Sequence[str], program: Program) -> list[str]:
    name = program.codebase.name
    if name.isidentifier() and program.codebase.package:
        return [module.replace("{package}", name) for module in modules]
    return [module for module in modules if "{" not in module]


def _package_files(program: Program) -> list[str]:
    """The __init__.py files that `python -m` runs first, outermost first."""
    script = program.script.path
    depth = program.dialect.module.count(".")
    if program.dialect.module and script.name == "__main__.py":
        depth += 1
    files = [folder / "__init__.py" for folder in reversed(list(script.parents)[:depth])]
    return [str(path) for path in files if path.is_file()]


def preload_plan(job: Job) -> plan.PreloadPlan:
    program, dialect = job.program, job.program.dialect
    listed = read_toml(Path(plan.__file__).with_name("preload.toml"))
    safe = listed["safe"] + [module.partition(".")[0] for module in _with_package(dialect.preload, program)]
    always_late: dict[str, list[str]] = {
        module: [] for module in _with_package(dialect.preload_late, program)
    }
    return plan.PreloadPlan(
        script=str(program.script.path),
        packages=_package_files(program),
        first_path=str(job.cwd if dialect.module else program.script.path.resolve().parent),
        configs=[str(path) for path in job.contents.files if path.suffix == ".py"],
        safe=safe,
        harmless=safe + listed["harmless"],
        late={**listed["late"], **always_late},
        forks_launcher=job.launcher.imports_torch,
    )
