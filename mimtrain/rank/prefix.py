"""The keeper's command line, which gives a rank its identity, variables and folder.

    keep [--from=slurm|mpi] [--set=NAME=TEMPLATE] [--devices=A,B] [--folder=TEMPLATE] [--link=NAME]
         [--name=NAME] COMMAND...

A supervisor adds its instructions in a variable. Without them, as in a pasted dry run, the keeper still gives
the rank its identity and cleans up after it.
"""

from __future__ import annotations

import os
from contextlib import suppress

from . import identity, system
from .inside.frozen import FROZEN_VARIABLE
from .inside.witness import SEEN_VARIABLE
from .keeper import Keeper
from .messages import INSTRUCTIONS_VARIABLE, Instructions, Spawn
from .slots import AttemptFolder
from .standby import TOLD_THROUGH, awaited_words


class Options:
    def __init__(self, words: list[str]) -> None:
        given: dict[str, list[str]] = {}
        self.command = list(words)
        while self.command[0].startswith("--"):
            name, _, value = self.command.pop(0)[2:].partition("=")
            given.setdefault(name, []).append(value)
        self.source = "".join(given.get("from", []))
        self.settings = given.get("set", [])
        self.devices = [device for listed in given.get("devices", []) for device in listed.split(",")]
        self.folder = "".join(given.get("folder", []))
        self.links = given.get("link", [])
        self.name = "".join(given.get("name", []))


def keep(words: list[str]) -> int:
    """Run the command under a keeper, and return the code to exit with."""
    options = Options(awaited_words(words[0]) if words[0].startswith(TOLD_THROUGH) else words)
    env = dict(os.environ)
    instructions = Instructions.decode(env.pop(INSTRUCTIONS_VARIABLE, "{}"))
    if options.source:
        env.update(identity.rank_variables(options.source, env))
    for setting in options.settings:
        name, _, template = setting.partition("=")
        env[name] = identity.fill(template, env, options.devices)
    cwd = os.getcwd()
    if options.folder:
        cwd = _make_folder(identity.fill(options.folder, env, options.devices), options.links)
        env["PWD"] = cwd
    rank = options.name or env.get("RANK", "0")
    if instructions.folder and system.POSIX:
        env[SEEN_VARIABLE] = AttemptFolder(instructions.folder).seen_path(rank)
    if instructions.frozen and system.POSIX:
        env[FROZEN_VARIABLE] = instructions.frozen
    spawn = Spawn(
        argv=[identity.fill(word, env, options.devices) for word in options.command],
        env=env,
        cwd=cwd,
        role="rank",
        ranks=[rank],
        folder=instructions.folder,
        grace=instructions.grace,
        linger=instructions.linger,
        nohup=instructions.nohup,
        leases=instructions.leases,
    )
    return Keeper(rank, instructions).run(spawn)


def _make_folder(folder: str, links: list[str]) -> str:
    os.makedirs(folder, exist_ok=True)
    for name in links:
        with suppress(FileExistsError):
            os.symlink(os.path.abspath(name), os.path.join(folder, name))
    return os.path.abspath(folder)
