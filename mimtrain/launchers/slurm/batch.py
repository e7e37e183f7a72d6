"""The text of a batch script."""

from __future__ import annotations

import re
import shlex
from typing import Sequence

from ...model.options import Request
from ..queue import Batch

LONGEST_WARNING = 65535  # Slurm's limit
TICKET = "MIMTRAIN_TICKET"  # names a file whose removal withdraws the job
MINUTE, HOUR, DAY = 60, 3600, 86400


def limit_seconds(limit: str) -> int | None:
    """From any of Slurm's spellings of a time limit. None for no limit."""
    days, _, clock = limit.rpartition("-")
    if not clock[0].isdigit():
        return None
    parts = [int(part) for part in clock.split(":")]
    units = (HOUR, MINUTE, 1) if days or len(parts) == 3 else (MINUTE, 1)
    total = int(days or 0) * DAY + sum(part * unit for part, unit in zip(parts, units))
    return total or None


def warning_seconds(request: Request) -> int:
    """How long before its limit a job is warned: time to save, but at most a third of the limit."""
    seconds = min(request.grace + 30, LONGEST_WARNING)
    limit = limit_seconds(request.time) if request.time else None
    if limit:
        seconds = min(seconds, limit / 3)
    return int(seconds)


def _directives(flags: Sequence[str]) -> list[str]:
    lines: list[str] = []
    for word in flags:
        quoted = word
        if not re.fullmatch(r"[\w=:@%,./+-]+", word):
            quoted = '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
        if word.startswith("-") or not lines:
            lines.append(f"#SBATCH {quoted}")
        else:
            lines[-1] += f" {quoted}"
    return lines


def batch_script(batch: Batch, folder: str) -> str:
    """`folder` is shell text for the run's folder; everything else is quoted here."""
    command = [shlex.join(batch.supervisor), '"$record"', *map(shlex.quote, batch.arguments)]
    lines = [
        "#!/bin/sh",
        *_directives(batch.flags),
        "trap '' USR1  # until mimtrain can take the warning",
        f'[ -e "${{{TICKET}:-/}}" ] || exit 0  # withdrawn, after sbatch had timed out',
        f"unset {TICKET}",
        f"record={folder}",
        'mkdir -p "$record" && exec >>"$record/supervisor.log" 2>&1',
        f"cd {shlex.quote(batch.cwd)} || exit",
        f"exec {' '.join(command)}",
    ]
    return "\n".join(lines) + "\n"
