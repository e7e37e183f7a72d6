"""From a Job to the Command for one attempt."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Mapping, Sequence

from ..codebase.requirements import module_folder, module_version, satisfies
from ..devices import accelerator
from ..launchers.base import Command, RankSpec
from ..notes import note
from ..rank.identity import LOOPBACK, escape
from ..rank.messages import INSTRUCTIONS_VARIABLE, SCHEDULER
from ..rank.standby import KEEPER
from ..rank.system import LINUX
from .accelerate_config import accelerate_variables
from .attempt_spec import AttemptSpec, template
from .job import Job
from .script_words import script_words

LONGEST_PATH = 4096


def build_command(job: Job, attempt: AttemptSpec, supervised: bool) -> Command:
    """Unsupervised, as a dry run prints it, a rank has a keeper only if it needs one."""
    dialect = job.program.dialect
    before, by_rank, after, files = script_words(job, attempt)
    links: list[str] = []
    if dialect.rank_folder:
        after, links = _relocate(job, after)
    variables = _rank_variables(job)

    def keeper(variables: Mapping[str, str], folder: str) -> list[str]:
        options = [f"--set={name}={template(value, job, attempt)}" for name, value in variables.items()]
        if folder:
            options.append(f"--folder={template(folder, job, attempt)}")
            options += [f"--link={name}" for name in links]
        if job.place.devices and (options or by_rank):
            options.append(f"--devices={','.join(job.place.devices)}")
        return [*KEEPER, *options]

    scheduler = []
    if _has_scheduler(job):
        folder = dialect.rank_folder.replace("{rank}", SCHEDULER)
        scheduler = keeper({**dialect.rank_env, **dialect.scheduler_env}, folder)
    resumes_by_rank = attempt.resume_from and attempt.resume_from.by_rank
    needs_keeper = supervised or by_rank or variables or dialect.rank_folder or resumes_by_rank
    env = _environment(job, attempt)
    spec = RankSpec(
        job.place,
        attempt.port,
        job.name,
        attempt.folder,
        keeper=keeper(variables, dialect.rank_folder),
        script=[*_templates(before, attempt), *by_rank, *_templates(after, attempt)],
        bare_script=None if needs_keeper else [*before, *after],
        scheduler=scheduler,
        variables=[*env, INSTRUCTIONS_VARIABLE] if supervised else list(env),
        is_supervised=supervised,
    )
    command = job.launcher.command(spec)
    return replace(command, env=env, unset=job.launcher.leftovers(), files={**command.files, **files})


def _templates(words: Sequence[str], attempt: AttemptSpec) -> list[str]:
    """For the keeper. Of a checkpoint that is a file for each rank, each gets its own."""
    templates = [escape(word) for word in words]
    point = attempt.resume_from
    if not point or not point.by_rank:
        return templates
    start, digits, end = point.by_rank
    own = escape(start) + "@{rank" + str(digits) + "}" + end.replace("@{", "@{at}{")
    return [word.replace(escape(str(point.path)), own) for word in templates]


def check_spellable(job: Job) -> None:
    """Refuse a request that cannot be written in the script's words, before it has a record or a queue."""
    script_words(job, AttemptSpec("", 1, job.cwd, 0))
    accelerate_variables(job.request)


def own_python_path(job: Job) -> list[str]:
    """What we put in front of the caller's PYTHONPATH."""
    codebase = job.program.codebase
    folders = [job.cwd]
    if not codebase.package and codebase.name != "demo":
        folders.insert(0, codebase.root)
        if job.program.dialect.module and codebase.root / "src" in job.program.script.path.parents:
            folders.insert(0, codebase.root / "src")
    elif codebase.package and codebase.package.parent != job.cwd:
        shadows = [job.cwd / codebase.name / "__init__.py", job.cwd / f"{codebase.name}.py"]
        if any(path.exists() for path in shadows):
            note(
                f"using {codebase.package}, not the {codebase.name} in this folder; "
                "`mimtrain train .` uses that"
            )
            folders.insert(0, codebase.package.parent)
    return list(dict.fromkeys(map(str, folders)))


def _environment(job: Job, attempt: AttemptSpec) -> dict[str, str]:
    place = job.place
    path = own_python_path(job)
    if os.environ.get("PYTHONPATH"):
        path.append(os.environ["PYTHONPATH"])
    env = {"PYTHONPATH": os.pathsep.join(path)}
    if place.narrowed:
        env.update(accelerator().showing(place.devices))
    elif place.pool and list(place.devices) != list(place.pool)[: len(place.devices)]:
        env.update(accelerator().showing(list(dict.fromkeys([*place.devices, *place.pool]))))  # its own first
    defaults = {"OMP_NUM_THREADS": str(place.threads)} if place.threads else {}
    if LINUX and place.ranks > 1 and place.master_addr == LOOPBACK and not place.is_partial:
        defaults.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    if place.on_cpu and place.ranks > 1:
        defaults.update(job.program.dialect.cpu_env)
    env.update(accelerate_variables(job.request))
    env.update({name: value for name, value in defaults.items() if name not in os.environ})
    if place.master_addr:
        env["MASTER_ADDR"] = place.master_addr
    return {**env, "MASTER_PORT": str(attempt.port), **attempt.env}


def _rank_variables(job: Job) -> dict[str, str]:
    dialect = job.program.dialect
    variables = dict(dialect.rank_env)
    if job.launcher.convention == "mpi":
        variables.update(dialect.mpi_env)
    variables.update(job.launcher.rank_variables(job.place))
    if _has_scheduler(job):
        variables.update(dialect.scheduled_rank_env)
    return variables


def _has_scheduler(job: Job) -> bool:
    dialect = job.program.dialect
    if not dialect.scheduler_env or not job.launcher.starts_scheduler or job.place.ranks == 1:
        return False
    module = re.split("[<>]", dialect.scheduler_requires)[0]
    if not module:
        return True
    return bool(module_folder(module)) and satisfies(module_version(module) or "", dialect.scheduler_requires)


def _relocate(job: Job, words: Sequence[str]) -> tuple[list[str], list[str]]:
    """For ranks that run in folders of their own: the words, and names to link into each folder.

    A link keeps `--data train` valid without changing a word that may not be a path at all.
    """
    moved, links = [], []
    for word in words:
        head, equals, value = word.rpartition("=")
        first_part = _first_part(value)
        if first_part in (".", ".."):
            word = head + equals + os.path.abspath(job.cwd / value)
        elif first_part and os.path.exists(job.cwd / first_part):
            links.append(first_part)
        moved.append(word)
    return moved, list(dict.fromkeys(links))


def _first_part(value: str) -> str:
    """Of what may be a relative path."""
    if not value or len(value) >= LONGEST_PATH or os.path.isabs(value):
        return ""
    parts = Path(value).parts
    return parts[0] if parts else "."
