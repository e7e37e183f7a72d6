"""One process."""

from __future__ import annotations

from .base import Command, Launch, Process


def command(launch: Launch) -> Command:
    return Command([Process(launch.bare_script or [*launch.keeper, *launch.script])], ["0"], direct=True)
