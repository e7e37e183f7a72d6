"""Whether a job is worth a warm start, and what its fork server may import."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping, Sequence

from ..codebase.program import Program
from ..rank import system
from ..rank.inside.imports import is_installed
from ..tomlfile import read_toml
from ..warm import plan
from ..warm.plan import AGENT, Plan, RankHolder, Step
from ..warm.unseen_reads import READ_AT_LOAD
from .first_guess import Guess, variables_set_in
from .job import Job
from .profile import Profile, profile_file

BY_ATTEMPT = "MASTER_(PORT|ADDR)|TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
BY_RANK = r"(LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)|ROLE_NAME|TORCHELASTIC_\w+"
NATIVE_SETTING = re.compile(rf"""environ.*['"]{READ_AT_LOAD.pattern}.*""")


def _listed() -> dict[str, Any]:
    return read_toml(Path(plan.__file__).with_name("preload.toml"))


def is_slow_to_start(profile: Profile) -> bool:
    """A guess, for a hint."""
    return any(step.package in _listed()["slow"] for step in profile.steps if step.module == step.package)


def why_cold(job: Job) -> str:
    """Empty if a warm start is possible."""
    launcher = job.launcher
    if job.request.cold:
        return "--cold"
    if not system.LINUX:
        return "a warm start needs Linux"
    if not launcher.starts_warm:
        return f"the ranks are started by {launcher.convention or launcher.name}"
    return "each rank has a folder of its own" if job.program.dialect.rank_folder else ""


def imports_again(job: Job) -> bool:
    """Whether a server pays off within the one command."""
    return bool(job.place.ranks > 1 or job.launcher.imports_torch or job.trial or job.request.max_restarts)


def _with_package(modules: Sequence[str], program: Program) -> list[str]:
    name = program.codebase.name
    if name.isidentifier() and program.codebase.package:
        return [module.replace("{package}", name) for module in modules]
    return [module for module in modules if "{" not in module]


def _own_text(job: Job, profile: Profile) -> str:
    """The user's code as it is now, with configs that are code."""
    script = job.program.script
    texts = [script.text if profile.steps else script.wider_text]
    for path in [*map(Path, profile.own_files), *job.contents.files]:
        with suppress(OSError):
            texts.append(path.read_text(errors="replace") if path.suffix == ".py" else "")
    return "\n".join(texts)


def native_settings(job: Job, profile: Profile) -> str:
    settings = sorted({found[0] for found in NATIVE_SETTING.finditer(_own_text(job, profile))})
    return hashlib.sha256(ascii(settings).encode()).hexdigest()[:12]


def unless_outdated(job: Job, profile: Profile) -> Profile:
    """After such an edit, the server would load what no rank can use. A first launch reads the new values."""
    if profile.steps and profile.native_settings != native_settings(job, profile):
        return Profile(slow_starts=profile.slow_starts)
    return profile


def _guessed(job: Job, env: Mapping[str, str], text: str, late: Mapping[str, Sequence[str]]) -> list[Step]:
    program = job.program
    guess = Guess(program.script, dict(env))
    if guess.is_stopped:
        return guess.steps
    packages = {step.package for step in guess.steps}
    lazy = [module for module, words in late.items() if any(word in text for word in words)]
    lazy = [module for module in lazy if module.partition(".")[0] in packages]
    lazy += _with_package([*program.dialect.preload, *program.dialect.preload_late], program)
    return [*guess.steps, *(Step(module=module, env=guess.env) for module in lazy)]


def _still_imported(steps: Sequence[Step], text: str) -> list[Step]:
    """Less the packages that an edit has removed."""
    own = {step.package for step in steps if step.by_own}
    gone = {package for package in own if not re.search(rf"\b{package}\b", text)}
    return [step for step in steps if step.package not in gone]


def _is_shadowed(package: str, folders: Sequence[str]) -> bool:
    return any(
        os.path.isfile(f"{folder}/{package}{ending}")
        for folder in folders
        for ending in (".py", "/__init__.py")
    )


def _with_agent(steps: list[Step]) -> list[Step]:
    """Under the variables of torch's import, or else of the script's last own one."""
    env: Mapping[str, str] = {}
    for step in steps:
        if step.by_own or step.module == "torch":
            env = step.env
        if step.module == "torch":
            break
    return [*steps, Step(module=AGENT, env=env)]


def _findings_file(job: Job, varying: str) -> str:
    """What was unsafe may be safe after an upgrade, or for one process."""
    folders = [entry for entry in sys.path if is_installed(entry) and os.path.isdir(entry)]
    installed = sorted(name for folder in folders for name in os.listdir(folder) if name.endswith("-info"))
    digest = hashlib.sha256(ascii([installed, varying, job.place.on_cpu]).encode()).hexdigest()[:12]
    return str(profile_file(job).with_suffix(f".{digest}.left-out"))


def preload_plan(job: Job, profile: Profile, env: Mapping[str, str]) -> Plan:
    program = job.program
    listed = _listed()
    text = _own_text(job, profile)
    first_path = str(job.cwd if program.dialect.module else program.script.path.resolve().parent)
    steps = (
        _still_imported(profile.steps, text) if profile.steps else _guessed(job, env, text, listed["late"])
    )
    folders = [
        each for each in [first_path, *env.get("PYTHONPATH", "").split(os.pathsep)] if not is_installed(each)
    ]
    shadowed = {package for package in {step.package for step in steps} if _is_shadowed(package, folders)}
    steps = [step for step in steps if step.package not in shadowed and step.module != AGENT]
    varying = f"{BY_ATTEMPT}|{BY_RANK}" if job.launcher.sets_rank else BY_ATTEMPT
    return Plan(
        script=str(program.script.path),
        cwd=job.request.cwd,
        first_path=first_path,
        env={name: value for name, value in env.items() if not re.fullmatch(varying, name)},
        steps=_with_agent(steps) if job.launcher.imports_torch else steps,
        own_variables=sorted({*profile.own_variables, *variables_set_in(text)}),
        varying=varying,
        starts_forkserver=profile.starts_forkserver,
        refused=profile.refused(),
        findings=_findings_file(job, varying),
        harmless_threads=listed["harmless_threads"],
        rank_holders={name: RankHolder(**keys) for name, keys in listed["rank_holders"].items()},
    )
