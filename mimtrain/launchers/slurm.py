"""srun, and the batch script that runs mimtrain inside a job."""

from __future__ import annotations

import re
import shlex
from typing import Sequence

from ..model.options import Request
from .base import Command, Launch, Placement, Process, numbered


def resource_flags(request: Request, place: Placement, job_name: str) -> list[str]:
    kind = f"{request.gpu_type}:" if request.gpu_type else ""
    flags = {
        "job-name": job_name,
        "nodes": place.nodes,
        "ntasks": place.ranks,
        "ntasks-per-node": place.ranks_per_node,
        "cpus-per-task": request.cpus_per_task,
        "gres": f"gpu:{kind}{place.gpus_per_node}" if place.gpus_per_node else None,
    }
    if not place.in_allocation:
        flags = {"partition": request.partition, **flags}
        flags.update(
            {name: getattr(request, name) for name in ("time", "account", "qos", "mem", "constraint")}
        )
    return [f"--{name}={value}" for name, value in flags.items() if value is not None]


def command(launch: Launch) -> Command:
    argv = ["srun", *resource_flags(launch.request, launch.place, launch.job_name)]
    argv += ["--kill-on-bad-exit=1", "--export=ALL"]
    if launch.place.in_allocation:
        argv.append("--overlap")  # or a step beside another one waits in silence
    argv += [*launch.request.srun_args, *launch.keeper, "--from=slurm", *launch.script]
    diverted = any(re.match(r"-[loeu]|--(lab|out|err|unb|pty)", word) for word in launch.request.srun_args)
    return Command(
        [Process(argv)], numbered(launch.place.ranks), on_failure="wait", output="" if diverted else "fold"
    )


def limit_seconds(limit: str) -> int | None:
    days, _, clock = limit.rpartition("-")
    if not clock[0].isdigit():
        return None
    parts = [int(part) for part in clock.split(":")]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    return int(days or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units)) or None


def warning_seconds(request: Request) -> int:
    """How long before its limit a job is warned: time to save, but at most a third of the limit."""
    limit = limit_seconds(request.time) if request.time else None
    return int(min(request.grace + 30, limit / 3 if limit else 65535, 65535))


def batch_flags(request: Request, place: Placement, job_name: str) -> list[str]:
    flags = [*resource_flags(request, place, job_name), "--requeue", "--export=ALL"]
    # The script opens its own log: Slurm would read % and \ in the path as patterns.
    flags += [f"--signal=B:USR1@{warning_seconds(request)}", "--output=/dev/null", "--open-mode=append"]
    return [*flags, *request.sbatch_args]


def batch_script(flags: Sequence[str], cwd: str, folder: str, argv: Sequence[str]) -> str:
    """`folder` is shell text for the run's folder; everything else is quoted here."""
    directives: list[str] = []
    for word in flags:
        quoted = (
            word if re.fullmatch(r"[\w=:@%,./+-]+", word) else '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
        )
        if word.startswith("-") or not directives:
            directives.append(f"#SBATCH {quoted}")
        else:
            directives[-1] += f" {quoted}"
    body = [
        "trap '' USR1  # until mimtrain can take the warning",
        f"export MIMTRAIN_ADOPT={folder}",
        'mkdir -p "$MIMTRAIN_ADOPT" && exec >>"$MIMTRAIN_ADOPT/supervisor.log" 2>&1',
        f"cd {shlex.quote(cwd)} || exit",
        f"exec {shlex.join(argv)}",
    ]
    return "\n".join(["#!/bin/sh", *directives, *body]) + "\n"
