"""Starts fork servers, one for each environment, and ends them with the command."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping

import platformdirs

from ..codebase.requirements import module_folder
from ..host import ask
from ..plan.job import Job
from ..rank import ENTRY, system
from ..tomlfile import read_toml

PER_ATTEMPT = ("MASTER_PORT", "MASTER_ADDR", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")


def why_cold(job: Job, is_trial: bool) -> str:
    """Empty if a warm start is worth trying."""
    if job.request.cold:
        return "--cold"
    if not system.LINUX:
        return "a warm start needs Linux"
    if job.place.launcher not in ("none", "pytorch", "spawn"):
        return f"the ranks are started by {job.place.outer or job.place.launcher}"
    if job.program.dialect.rank_folder:
        return "each rank has a folder of its own"
    if (
        job.place.launcher != "pytorch"
        and job.place.ranks == 1
        and not (is_trial or job.request.max_restarts)
    ):
        return "one process that starts once gains nothing"
    return ""


def _plan(job: Job) -> dict[str, Any]:
    program = job.program
    listed = read_toml(Path(__file__).with_name("preload.toml"))
    name = program.codebase.name

    def named(modules: Any) -> list[str]:
        usable = name.isidentifier() and program.codebase.package
        return [module.replace("{package}", name) for module in modules if usable or "{" not in module]

    safe = listed["safe"] + [module.partition(".")[0] for module in named(program.dialect.preload)]
    script = program.script.path
    parents = list(script.parents)[: program.dialect.module.count(".") + (script.name == "__main__.py")]
    packages = [folder / "__init__.py" for folder in reversed(parents)] if program.dialect.module else []
    return {
        "script": str(script),
        "packages": [str(path) for path in packages if path.is_file()],
        "first_path": str(job.cwd if program.dialect.module else script.resolve().parent),
        "configs": [str(path) for path in job.contents.files if path.suffix == ".py"],
        "safe": safe,
        "harmless": safe + listed["harmless"],
        "late": {**listed["late"], **{module: [] for module in named(program.dialect.preload_late)}},
        "agent": job.place.launcher == "pytorch",
    }


class Servers:
    def __init__(self) -> None:
        self._running: dict[object, tuple[subprocess.Popen[bytes], dict[str, str]]] = {}
        self._lock = threading.Lock()

    def address(self, job: Job, env: Mapping[str, str]) -> dict[str, str]:
        shared = {name: value for name, value in env.items() if name not in PER_ATTEMPT}
        key = frozenset(shared.items())
        with self._lock:
            if key not in self._running or self._running[key][0].poll() is not None:
                self._running[key] = self._start(job, shared)
            return self._running[key][1]

    @staticmethod
    def _start(job: Job, env: Mapping[str, str]) -> tuple[subprocess.Popen[bytes], dict[str, str]]:
        # An abstract socket leaves no file behind. Each side checks the other's user, and the token the run.
        address = {"name": f"mimtrain-{os.urandom(8).hex()}", "token": os.urandom(16).hex()}
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind("\0" + address["name"])
            listener.listen(1024)
            server = subprocess.Popen(
                [sys.executable, "-u", ENTRY, "serve"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=env,
                cwd=job.cwd,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
            plan = {**_plan(job), "token": address["token"], "listener": listener.fileno()}
        assert server.stdin
        with suppress(BrokenPipeError):
            server.stdin.write(json.dumps(plan).encode() + b"\n")
        return server, address

    def __enter__(self) -> Servers:
        return self

    def __exit__(self, *_: object) -> None:
        for server, _address in self._running.values():
            server.kill()
        for server, _address in self._running.values():
            server.communicate()


def import_once(job: Job) -> None:
    """Some libraries write a cache on their first import, and ranks that race to do it break it."""
    for module in job.program.dialect.import_once:
        folder = module_folder(module)
        if folder:
            mark = Path(
                platformdirs.user_cache_dir("mimtrain"), f"imported-{module}-{folder.stat().st_mtime_ns}"
            )
            if not mark.exists():
                ask([sys.executable, "-c", "import sys; __import__(sys.argv[1])", module])
                with suppress(OSError):
                    mark.parent.mkdir(parents=True, exist_ok=True)
                    mark.touch()
