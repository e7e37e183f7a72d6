"""The script's command line for one attempt: the user's words, and what the launch and a sweep add."""

from __future__ import annotations

import json
import sys
from typing import NamedTuple

from ..codebase.arguments import Arguments, spelt
from ..codebase.rewrite import rewritten
from ..errors import Refusal
from ..model.trial import Trial
from ..model.values import SWITCH_WORDS
from .attempt_spec import AttemptSpec, filled, template
from .job import Job
from .resuming import add_resume


class ScriptWords(NamedTuple):
    before: list[str]
    by_rank: list[str]  # the keeper's templates
    after: list[str]
    files: dict[str, str]  # to write first: path and text


def script_words(job: Job, attempt: AttemptSpec) -> ScriptWords:
    arguments = job.arguments()
    _add_launcher(job, arguments)
    _add_devices(job, arguments)
    if job.assigned_work_dir:
        _add_work_dir(job, job.assigned_work_dir, arguments)
    if job.trial:
        _add_trial(job, job.trial, attempt, arguments)
    if attempt.resume_from:
        add_resume(job, attempt.resume_from.path, arguments)
    _add_port(job, attempt, arguments)
    files = _add_config(job, attempt, arguments)
    if job.request.checkpoint:
        arguments.set("checkpoint", job.request.checkpoint)
    before, after = arguments.words()
    return ScriptWords(
        [sys.executable, "-u", *job.program.entry, *before], _by_rank(job, attempt), after, files
    )


def _add_launcher(job: Job, arguments: Arguments) -> None:
    """The script's own --launcher."""
    flag, launcher = job.program.script.flag("--launcher"), job.launcher
    is_distributed = job.place.ranks > 1 or launcher.always_distributed
    if not flag or not is_distributed or arguments.has("--launcher"):
        return
    names = ["pytorch", launcher.convention or launcher.name]
    # Under `slurm` and `mpi` these codebases pick a GPU by division, which fails where there is none.
    if launcher.convention and not job.place.on_cpu:
        names.reverse()
    allowed = [name for name in names if flag.allows(name)]
    if allowed:
        arguments.set_flag("--launcher", allowed[0])


def _add_work_dir(job: Job, folder: str, arguments: Arguments) -> None:
    arguments.set("work_dir", folder)
    for key, value in job.program.dialect.work_dir_overrides.items():
        is_json = value.startswith(("[", '{"'))
        arguments.override(key, value.replace("{work_dir}", json.dumps(folder)[1:-1] if is_json else folder))


def _add_devices(job: Job, arguments: Arguments) -> None:
    dialect = job.program.dialect
    if job.devices_for_script and dialect.ranks_key:
        arguments.override(dialect.ranks_key, str(job.devices_for_script))
    if job.devices_for_script and dialect.nodes_key:
        arguments.override(dialect.nodes_key, str(job.place.nodes))
    count = job.gpus_for_script
    if count is not None and not any(map(arguments.has, ("--gpus", "--gpu-id", "--gpu-ids"))):
        arguments.set_flag("--gpus", str(count))
    if needs_cpu_flag(job):
        arguments.set_flag("--device", "cpu")


def needs_cpu_flag(job: Job) -> bool:
    """Whether the script would otherwise ask for a GPU that the job surely lacks."""
    device = job.program.script.flag("--device")
    if not device or not job.place.on_cpu or job.arguments().has("--device"):
        return False
    default = device.keywords.get("default")
    takes_cpu = device.keywords.get("type") in (None, "str") and device.allows("cpu")
    return takes_cpu and (default is None or str(default).startswith(("cuda", "gpu")))


def _add_trial(job: Job, trial: Trial, attempt: AttemptSpec, arguments: Arguments) -> None:
    if trial.seed is not None:
        arguments.set("seed", str(trial.seed))
    for key, value in trial.point.items():
        if not job.program.is_config_flag(key):  # that one is the trial's own config
            _add_swept_value(job, key, value, arguments)
    if trial.repeat is None:
        return
    script = job.program.script
    words = [filled(word, job, attempt) for word in job.program.dialect.repeat_args]
    names = [word.partition("=")[0] for word in words if word.startswith("--")]
    if all(map(script.flag, names)) or not script.declares_every_flag():
        for name in names:
            arguments.drop(name)
        arguments.flags += words


def _add_swept_value(job: Job, key: str, value: str, arguments: Arguments) -> None:
    script = job.program.script
    name = f"--{key}" if script.flag(f"--{key}") else f"-{key}"
    flag = script.flag(name)
    if not flag and not job.program.dialect.takes_overrides:  # a flag that the source does not list
        arguments.set_flag(f"--{key}", value)
    elif not flag:
        arguments.override(key, value)
    elif flag.takes_several:
        arguments.set_flag(name, *value.split())
    elif flag.arity != 0:
        arguments.set_flag(name, value)
    elif SWITCH_WORDS[value.lower()]:
        arguments.set_flag(name)
    else:
        arguments.drop(name)
        off = script.off_switch(flag)
        if off:
            arguments.set_flag(off)


def _add_port(job: Job, attempt: AttemptSpec, arguments: Arguments) -> None:
    dialect, place = job.program.dialect, job.place
    is_needed = place.ranks > 1 or place.gpus > 1 or dialect.ranks == "script" or job.request.port
    if not is_needed or not arguments.can_set("port") or arguments.given("port") is not None:
        return
    value = dialect.port_value
    if dialect.mpi_port_value and job.launcher.convention == "mpi" and place.ranks > 1:
        value = dialect.mpi_port_value
    arguments.set("port", filled(value, job, attempt))


def _add_config(job: Job, attempt: AttemptSpec, arguments: Arguments) -> dict[str, str]:
    """Returns the rewritten copy, if the overrides need one."""
    config, files = job.config, {}
    if job.program.dialect.overrides == "rewrite" and arguments.overrides:
        if not job.config:
            raise Refusal(f"There is no config in which to set {min(arguments.overrides)}.", "Give CONFIG.")
        config = attempt.folder / job.config.name
        files[str(config)] = rewritten(job.config, arguments.overrides)
    if job.names_config:
        arguments.add_config(str(config))
    elif files:
        arguments.set("config", str(config))
    return files


def _by_rank(job: Job, attempt: AttemptSpec) -> list[str]:
    dialect = job.program.dialect
    words = [template(word, job, attempt) for word in dialect.rank_args]
    if dialect.local_rank.startswith("-") and job.launcher.sets_rank:
        words += spelt(dialect.local_rank.rstrip("=") + "=", "@{local_rank}")
    return words
