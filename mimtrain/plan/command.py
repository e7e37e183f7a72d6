"""From a Job to the Command for one attempt."""

from __future__ import annotations

import os
import re
import sys
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Mapping

from .. import host
from ..codebase.arguments import Arguments, spelt
from ..codebase.dialect import RANK_PLACEHOLDERS
from ..codebase.requirements import module_folder, module_version, satisfies
from ..codebase.rewrite import rewritten
from ..errors import Refusal
from ..launchers import BUILDERS
from ..launchers.base import Command, Launch
from ..model.options import SWITCH_WORDS
from ..notes import note
from ..rank import ISOLATED
from ..rank.identity import LOOPBACK, escape
from .job import Job, gpus_flag

TORCHRUN_PORT = 29500


@dataclass(frozen=True)
class Start:
    """What differs between two attempts at one job."""

    run: str
    attempt: int
    folder: Path
    port: int
    resume_from: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)


def choose_port(job: Job) -> int:
    if job.request.port:
        return job.request.port
    if job.place.launcher == "joined":
        # Every task must come to the same number by itself.
        names = ("SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid")
        shared = [os.environ[name] for name in names if name in os.environ]
        key = shared or ([str(os.getppid())] if job.place.nodes == 1 else job.request.words())
        return int(
            os.environ.get("MASTER_PORT") or host.PORTS[zlib.crc32(ascii(key).encode()) % len(host.PORTS)]
        )
    return TORCHRUN_PORT if job.is_one_of_several else host.free_port()


def _expand(text: str, job: Job, start: Start, for_keeper: bool = True) -> str:
    """Fills a dialect's placeholders. Those that differ by rank are left for the keeper."""
    values = {
        "port": start.port,
        "run": start.run,
        "group": f"{start.run}-{start.attempt}" if not job.is_one_of_several else f"port{start.port}",
        "stem": job.stem,
        "package": job.program.codebase.name,
        "repeat": job.request.repeat,
        "master_addr": job.place.master_addr or LOOPBACK,
        "world_size": job.place.ranks,
        "nodes": job.place.nodes,
    }

    def fill(found: re.Match[str]) -> str:
        if for_keeper and found[1] in RANK_PLACEHOLDERS:
            return "@" + found[0]
        value = str(values.get(found[1], 0))
        return escape(value) if for_keeper else value

    return re.sub(r"\{(\w+)\}", fill, text)


def _script_launcher(job: Job) -> str | None:
    """The value for the script's own --launcher, if it needs one."""
    flag, place = job.program.script.flag("--launcher"), job.place
    if not flag or (place.ranks == 1 and place.launcher != "pytorch"):
        return None
    # Under `slurm` and `mpi` these codebases pick a GPU by division, which fails where there is none.
    native = place.outer or place.launcher
    names = [native] if native in ("slurm", "mpi") and not place.on_cpu else []
    return next(filter(flag.allows, [*names, "pytorch", native]), None)


def _add_devices(job: Job, arguments: Arguments) -> None:
    launcher, count = _script_launcher(job), gpus_flag(job)
    if launcher and not arguments.has("--launcher"):
        arguments.set_flag("--launcher", launcher)
    if count and not any(map(arguments.has, ("--gpus", "--gpu-id", "--gpu-ids"))):
        arguments.set_flag("--gpus", count)
    device = job.program.script.flag("--device")
    if device and job.place.on_cpu and not arguments.has("--device"):
        default = device.keywords.get("default")
        is_name = device.keywords.get("type") in (None, "str") and device.allows("cpu")
        if is_name and (default is None or str(default).startswith(("cuda", "gpu"))):
            arguments.set_flag("--device", "cpu")


def _add_trial(job: Job, start: Start, arguments: Arguments) -> None:
    request, script = job.request, job.program.script
    if request.work_dir:
        arguments.set("work_dir", request.work_dir)
    if request.seed is not None:
        arguments.set("seed", str(request.seed))
    for key, value in request.overrides.items():
        if job.program.is_config_flag(key):
            continue  # it is the trial's own config
        name = f"--{key}" if script.flag(f"--{key}") else f"-{key}"
        flag = script.flag(name)
        if flag and flag.arity == 0:
            arguments.drop(name)
            name = name if SWITCH_WORDS[value.lower()] else f"--no-{key}"
            if name in flag.names:
                arguments.set_flag(name)
        elif flag:
            arguments.set_flag(name, *(value.split() if flag.takes_several else [value]))
        else:
            arguments.override(key, value)
    repeat = [_expand(word, job, start, for_keeper=False) for word in job.program.dialect.repeat_args]
    names = [word.partition("=")[0] for word in repeat if word.startswith("--")]
    if request.repeat is not None and (all(map(script.flag, names)) or not script.declares_every_flag()):
        for name in names:
            arguments.drop(name)
        arguments.flags += repeat


def _add_resume(job: Job, checkpoint: Path, arguments: Arguments) -> None:
    dialect = job.program.dialect
    if dialect.resume == "auto":
        return
    if not resumes_by_switch(job):
        arguments.set("resume", dialect.resume_value or str(checkpoint))
        return
    arguments.set_flag(dialect.resume)
    if resumes_by_name(job):
        arguments.override(dialect.resume_key, str(checkpoint))


def resumes_by_switch(job: Job) -> bool:
    flag = job.program.script.flag(job.program.dialect.resume)
    return bool(flag and flag.arity == 0)


def resumes_by_name(job: Job) -> bool:
    """Whether the script can be told which checkpoint to take."""
    dialect = job.program.dialect
    if resumes_by_switch(job):
        return bool(dialect.resume_key) and dialect.overrides not in ("", "none")
    return dialect.resume != "auto" and not dialect.resume_value


def _script_words(job: Job, start: Start) -> tuple[list[str], list[str], list[str], dict[str, str]]:
    """The words before those that differ by rank, these as templates, those after, and files to write."""
    dialect, arguments = job.program.dialect, job.arguments()
    _add_devices(job, arguments)
    _add_trial(job, start, arguments)
    if start.resume_from:
        _add_resume(job, start.resume_from, arguments)
    is_mpi = "mpi" in (job.place.launcher, job.place.outer) and job.place.ranks > 1
    needs_port = job.place.ranks > 1 or dialect.ranks == "script" or job.place.gpus > 1 or job.request.port
    if needs_port and arguments.can_set("port") and arguments.given("port") is None:
        arguments.set(
            "port", _expand((is_mpi and dialect.mpi_port_value) or dialect.port_value, job, start, False)
        )
    files = {}
    config = job.config
    if dialect.overrides == "rewrite" and arguments.overrides:
        if not job.config:
            raise Refusal(f"There is no config in which to set {min(arguments.overrides)}.", "Give CONFIG.")
        config = start.folder / job.config.name
        files[str(config)] = rewritten(job.config, arguments.overrides)
    if job.names_config:
        arguments.add_config(str(config))
    elif files:
        arguments.set("config", str(config))
    if job.request.checkpoint:
        arguments.set("checkpoint", job.request.checkpoint)
    by_rank = [_expand(word, job, start) for word in dialect.rank_args]
    if dialect.local_rank.startswith("-") and job.place.launcher != "none":
        by_rank += spelt(dialect.local_rank.rstrip("=") + "=", "@{local_rank}")
    before, after = arguments.words()
    return [sys.executable, "-u", *job.program.entry, *before], by_rank, after, files


def own_python_path(job: Job) -> list[str]:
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


def _environment(job: Job, start: Start) -> dict[str, str]:
    place = job.place
    env = {"PYTHONPATH": os.pathsep.join(filter(None, [*own_python_path(job), os.environ.get("PYTHONPATH")]))}
    if place.narrowed:
        env["CUDA_VISIBLE_DEVICES"] = ",".join(place.devices)
    if place.threads and "OMP_NUM_THREADS" not in os.environ:
        env["OMP_NUM_THREADS"] = str(place.threads)
    if place.master_addr:
        env["MASTER_ADDR"] = place.master_addr
    return {**env, "MASTER_PORT": str(start.port), **start.env}


def _has_scheduler(job: Job) -> bool:
    dialect = job.program.dialect
    if not dialect.scheduler_env or job.place.launcher != "spawn" or job.place.ranks == 1:
        return False
    module = re.split("[<>]", dialect.scheduler_requires)[0]
    if not module:
        return True
    return bool(module_folder(module)) and satisfies(module_version(module) or "", dialect.scheduler_requires)


def _relocate(job: Job, words: list[str]) -> tuple[list[str], list[str]]:
    """For ranks that run in folders of their own: the words, and names to link into each folder.

    A link keeps `--data train` valid without changing a word that may not be a path at all.
    """
    moved, links = [], []
    for word in words:
        head, equals, value = word.rpartition("=") if word.startswith("-") or "=" in word else ("", "", word)
        parts = Path(value).parts if len(value) < 4096 and not os.path.isabs(value) else ()
        if value == "." or parts[:1] == ("..",):
            word = head + equals + os.path.abspath(job.cwd / value)
        elif parts and os.path.exists(job.cwd / parts[0]):
            links.append(parts[0])
        moved.append(word)
    return moved, list(dict.fromkeys(links))


def build_command(job: Job, start: Start, supervised: bool) -> Command:
    dialect, place = job.program.dialect, job.place
    before, by_rank, after, files = _script_words(job, start)
    variables = dict(dialect.rank_env)
    if "mpi" in (place.launcher, place.outer):
        variables.update(dialect.mpi_env)
    if place.launcher == "slurm" and place.on_cpu:
        variables["CUDA_VISIBLE_DEVICES"] = ""  # Slurm unsets it, which shows every GPU
    if _has_scheduler(job):
        variables.update(dialect.scheduled_rank_env)
    links: list[str] = []
    if dialect.rank_folder:
        after, links = _relocate(job, after)

    def keeper(variables: Mapping[str, str], folder: str) -> list[str]:
        options = [f"--set={name}={_expand(value, job, start)}" for name, value in variables.items()]
        if folder:
            options += [f"--folder={_expand(folder, job, start)}", *(f"--link={name}" for name in links)]
        if place.devices and (options or by_rank):
            options.append(f"--devices={','.join(place.devices)}")
        return [*ISOLATED, "keep", *options]

    scheduler = keeper(
        {**dialect.rank_env, **dialect.scheduler_env}, dialect.rank_folder.replace("{rank}", "scheduler")
    )
    env = _environment(job, start)
    launch = Launch(
        job.request,
        place,
        start.port,
        job.name,
        script=[*map(escape, before), *by_rank, *map(escape, after)],
        keeper=keeper(variables, dialect.rank_folder),
        bare_script=None if supervised or by_rank or variables or dialect.rank_folder else [*before, *after],
        scheduler=scheduler if _has_scheduler(job) else (),
        env={**env, **({"MIMTRAIN_KEEPER": ""} if supervised else {})},
    )
    leaked = [] if place.launcher == "joined" else sorted(filter(host.RANK_VARIABLE.fullmatch, os.environ))
    return replace(BUILDERS[place.launcher](launch), env=env, unset=leaked, files=files)
