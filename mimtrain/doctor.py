"""Checks of the machine and a codebase that need real imports, each in a child process."""

from __future__ import annotations

import json
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Iterator, NamedTuple

from . import host
from .codebase.checks import check_engine
from .codebase.lookup import NotInstalled, find_codebase
from .codebase.program import load_program
from .errors import Refusal
from .model.causes import recognise
from .model.verbs import Verb
from .settings import load_settings
from .supervise.blame import last_traceback, plain_lines

TORCH = """
import json, torch
usable = torch.cuda.is_available() and torch.cuda.device_count()
print(json.dumps([torch.__version__, torch.version.cuda, usable]))
"""
# What training will import later, and the way that mmengine finds `package::` base configs.
CODEBASE = """
import importlib, importlib.util, os, sys
script, package = sys.argv[1:]
sys.path.insert(0, os.path.dirname(script))
for statement in sys.stdin.read().splitlines():
    exec(statement, {})
if package:
    importlib.import_module(package)
    for part in ("models", "datasets"):
        if importlib.util.find_spec(f"{package}.{part}"):
            importlib.import_module(f"{package}.{part}")
    if "mmengine" in sys.modules and hasattr(sys.modules["mmengine"], "utils"):
        sys.modules["mmengine"].utils.get_installed_path(package)
"""
ALL_REDUCE = """
import os, torch, torch.distributed as dist
on_gpus = torch.cuda.device_count() > 1
dist.init_process_group("nccl" if on_gpus else "gloo")
value = torch.ones(1, device=f"cuda:{os.environ['LOCAL_RANK']}" if on_gpus else "cpu")
dist.all_reduce(value)
assert value.item() == 2
print(dist.get_backend())
dist.destroy_process_group()
"""


class Finding(NamedTuple):
    check: str
    status: str  # ok, absent or problem
    detail: str
    fix: str = ""


def _problem(check: str, output: str, package: str, otherwise: str) -> Finding:
    lines = plain_lines(output)
    errors = [line for line in (last_traceback(lines) or [lines])[-1][1:] if not line.startswith(" ")]
    cause = recognise(output, package)
    return Finding(
        check, "problem", (errors or lines or ["no output"])[0], cause.next_step if cause else otherwise
    )


def _torch() -> Iterator[Finding]:
    answer = host.ask([sys.executable, "-c", TORCH], 300)
    if answer.returncode:
        yield _problem("torch", answer.stderr, "", "Install torch with pip.")
        return
    version, cuda, usable = json.loads(answer.stdout.splitlines()[-1])
    yield Finding(
        "torch", "ok", f"{version}, " + (f"built for CUDA {cuda}" if cuda else "built for the CPU only")
    )
    driver = host.ask(["nvidia-smi", "--query-gpu=driver_version,name", "--format=csv,noheader"])
    cards = [] if driver.returncode else driver.stdout.strip().splitlines()
    if not cards:
        yield Finding("GPUs", "absent", "no NVIDIA driver: ranks run on the CPU")
    elif usable or host.listed_devices(os.environ) == []:
        yield Finding("GPUs", "ok", f"{int(usable)} of {len(cards)} usable; driver {cards[0]}")
    else:
        fix = "Install a torch that is built for a CUDA version that this driver supports."
        yield Finding("GPUs", "problem", f"torch can use none of {len(cards)}; driver {cards[0]}", fix)
    yield _all_reduce()


def _all_reduce() -> Finding:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "all_reduce.py").write_text(ALL_REDUCE)
        argv = [sys.executable, "-m", "mimtrain", "train", "all_reduce.py", "--launcher=pytorch", "--nproc=2"]
        env = {name: value for name, value in os.environ.items() if not name.startswith("MIMTRAIN_")}
        answer = host.ask([*argv, "--stall-timeout=120"], 300, cwd=folder, env=env)
    if answer.returncode:
        return _problem(
            "all-reduce", answer.stderr, "", "Set GLOO_SOCKET_IFNAME or NCCL_SOCKET_IFNAME to `lo`."
        )
    return Finding("all-reduce", "ok", f"2 ranks over {answer.stdout.split()[-1]}")


def _machine() -> Iterator[Finding]:
    if os.path.isdir("/dev/shm"):
        free = shutil.disk_usage("/dev/shm").free
        fix = "DataLoader workers need more. In Docker, pass --shm-size=8g." * (free < 2**29)
        yield Finding("shared memory", "problem" if fix else "ok", f"{free / 2**30:.1f} GB free", fix)
    if not shutil.which("srun"):
        yield Finding("Slurm", "absent", "srun is not on PATH")
    elif not os.environ.get("SLURM_CONF") and not any(map(os.path.exists, _SLURM_CONFIGS)):
        yield Finding("Slurm", "absent", "srun is on PATH, but no cluster is configured here")
    else:
        answer = host.ask(["sinfo", "--noheader", "-o", "%P"], 15)
        partitions = f"partitions {', '.join(answer.stdout.split())}"
        fix = "Ask the cluster's staff, or check SLURM_CONF." * bool(answer.returncode)
        yield Finding("Slurm", "problem" if fix else "ok", answer.stderr.strip() if fix else partitions, fix)
    answer = host.ask(["mpirun", "--version"])
    version = " ".join(answer.stdout.split()[:5]).partition(" Report")[0]
    yield Finding("MPI", "absent" if answer.returncode else "ok", version or "mpirun is not on PATH")


_SLURM_CONFIGS = (
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/run/slurm/conf",
    "/usr/local/etc/slurm.conf",
)


def _codebase(package: str, cwd: Path) -> Finding:
    try:
        program = load_program(find_codebase(package, cwd), Verb.TRAIN, None, cwd)
        check_engine(program, cwd)
    except Refusal as refusal:
        install = f"Run `mimtrain install {package}`." * isinstance(refusal, NotInstalled)
        return Finding(package, "problem", refusal.cause, refusal.next_step or install)
    codebase, script = program.codebase, program.script
    argv = [sys.executable, "-c", CODEBASE, str(script.path), codebase.name if codebase.package else ""]
    path = os.pathsep.join(
        filter(None, [None if codebase.package else str(codebase.root), os.environ.get("PYTHONPATH")])
    )
    answer = host.ask(
        argv, 300, input="\n".join(script.top_imports()), env={**os.environ, "PYTHONPATH": path}
    )
    if answer.returncode:
        return _problem(package, answer.stderr, package, f"`python {script.path} -h` shows the whole error.")
    return Finding(package, "ok", f"imports; {script.path}; dialect {program.dialect.name}")


def examine(package: str | None, cwd: Path) -> Iterator[Finding]:
    yield Finding("Python", "ok", f"{platform.python_version()} at {sys.executable}")
    yield from _torch()
    yield from _machine()
    if package:
        yield _codebase(package, cwd)
    try:
        for name, setting in load_settings(cwd).items():
            value = " ".join(setting.value) if isinstance(setting.value, tuple) else setting.value
            yield Finding(f"setting {name}", "ok", f"{value} (from {setting.source})")
    except Refusal as refusal:
        yield Finding("settings", "problem", refusal.cause, refusal.next_step)
