"""Checks of the machine and a codebase that need real imports, each in a child process."""

from __future__ import annotations

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Iterator, NamedTuple

from . import host
from .codebase.checks import check_engine
from .codebase.lookup import NotInstalled, find_codebase
from .codebase.program import Program, load_program
from .devices import accelerator
from .diagnosis.tracebacks import last_traceback, plain_lines
from .errors import Refusal
from .model.causes import recognise
from .model.verbs import Verb
from .settings import load_settings

IMPORT_SECONDS = 300
SINFO_SECONDS = 15
ENOUGH_SHARED_MEMORY = 512 * 2**20
SLURM_CONFIGS = (
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/run/slurm/conf",
    "/usr/local/etc/slurm.conf",
)
TORCH = """
import json, torch
usable = torch.cuda.is_available() and torch.cuda.device_count()
print(json.dumps([torch.__version__, torch.version.cuda, usable]))
"""
# What training will import later, and the way that mmengine finds `package::` base configs.
CODEBASE = """
import importlib, importlib.util, sys
package, *folders = sys.argv[1:]
sys.path[:0] = folders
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


def _error_line(output: str) -> str:
    lines = plain_lines(output)
    if not lines:
        return "no output"
    tracebacks = last_traceback(lines)
    last = tracebacks[-1] if tracebacks else lines
    for line in last[1:]:  # after the heading
        if not line.startswith(" "):  # frames are indented
            return line
    return lines[0]


def _problem(check: str, output: str, package: str, otherwise: str) -> Finding:
    cause = recognise(output, package)
    fix = cause.next_step if cause else otherwise
    return Finding(check, "problem", _error_line(output), fix)


def _environment() -> dict[str, str]:
    """In which nothing is imported from the current folder, and no job is joined."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("MIMTRAIN_")}
    entries = env.get("PYTHONPATH", "").split(os.pathsep)
    env["PYTHONPATH"] = os.pathsep.join(entry for entry in entries if os.path.abspath(entry) != os.getcwd())
    return env


def _python(source: str, *args: str, input: str = "") -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        return host.ask([sys.executable, "-c", source, *args], IMPORT_SECONDS, input, _environment(), folder)


def _torch() -> Iterator[Finding]:
    answer = _python(TORCH)
    if answer.returncode:
        yield _problem("torch", answer.stderr, "", "Install torch with pip.")
        return
    version, cuda, usable = json.loads(answer.stdout.splitlines()[-1])
    if cuda:
        yield Finding("torch", "ok", f"{version}, built for CUDA {cuda}")
    elif accelerator().name == "nvidia":
        yield Finding("torch", "ok", f"{version}, built for the CPU only")
    else:
        yield Finding("torch", "ok", f"{version}, for {accelerator().name} devices")
    yield _gpus(int(usable))
    yield _all_reduce()


def _gpus(usable: int) -> Finding:
    if accelerator().name != "nvidia":
        count = len(accelerator().visible())
        return Finding("GPUs", "ok" if count else "absent", f"{count} counted")
    driver = host.ask(["nvidia-smi", "--query-gpu=driver_version,name", "--format=csv,noheader"])
    cards = driver.stdout.strip().splitlines()
    if driver.returncode or not cards:
        return Finding("GPUs", "absent", "no NVIDIA driver: ranks run on the CPU")
    hidden_on_purpose = accelerator().listed(os.environ) == []
    if usable or hidden_on_purpose:
        return Finding("GPUs", "ok", f"{usable} of {len(cards)} usable; driver {cards[0]}")
    fix = "Install a torch that is built for a CUDA version that this driver supports."
    return Finding("GPUs", "problem", f"torch can use none of {len(cards)}; driver {cards[0]}", fix)


def _all_reduce() -> Finding:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "all_reduce.py").write_text(ALL_REDUCE)
        argv = [sys.executable, "-m", "mimtrain", "train", "all_reduce.py", "--launcher=pytorch", "--nproc=2"]
        argv += ["--standalone", "--stall-timeout=120"]
        answer = host.ask(argv, IMPORT_SECONDS, cwd=folder, env=_environment())
    if answer.returncode:
        return _problem(
            "all-reduce", answer.stderr, "", "Set GLOO_SOCKET_IFNAME or NCCL_SOCKET_IFNAME to `lo`."
        )
    return Finding("all-reduce", "ok", f"2 ranks over {answer.stdout.split()[-1]}")


def _shared_memory() -> Finding:
    free = shutil.disk_usage("/dev/shm").free
    detail = f"{free / 2**30:.1f} GB free"
    if free < ENOUGH_SHARED_MEMORY:
        fix = "DataLoader workers need more. In Docker, pass --shm-size=8g."
        return Finding("shared memory", "problem", detail, fix)
    return Finding("shared memory", "ok", detail)


def _slurm() -> Finding:
    if not shutil.which("srun"):
        return Finding("Slurm", "absent", "srun is not on PATH")
    if not os.environ.get("SLURM_CONF") and not any(os.path.exists(path) for path in SLURM_CONFIGS):
        return Finding("Slurm", "absent", "srun is on PATH, but no cluster is configured here")
    answer = host.ask(["sinfo", "--noheader", "-o", "%P"], SINFO_SECONDS)
    if answer.returncode:
        fix = "Ask the cluster's staff, or check SLURM_CONF."
        return Finding("Slurm", "problem", answer.stderr.strip(), fix)
    return Finding("Slurm", "ok", f"partitions {', '.join(answer.stdout.split())}")


def _mpi() -> Finding:
    answer = host.ask(["mpirun", "--version"])
    first_words = " ".join(answer.stdout.split()[:5])
    version = first_words.partition(" Report")[0]  # Open MPI goes on with "Report bugs to"
    status = "absent" if answer.returncode else "ok"
    return Finding("MPI", status, version or "mpirun is not on PATH")


def _machine() -> Iterator[Finding]:
    if os.path.isdir("/dev/shm"):
        yield _shared_memory()
    yield _slurm()
    yield _mpi()


def _codebase(package: str, cwd: Path) -> Finding:
    try:
        program = load_program(find_codebase(package, cwd), Verb.TRAIN, None, cwd)
        check_engine(program, cwd)
    except NotInstalled as refusal:
        fix = refusal.next_step or f"Run `mimtrain install {package}`."
        return Finding(package, "problem", refusal.cause, fix)
    except Refusal as refusal:
        return Finding(package, "problem", refusal.cause, refusal.next_step)
    return _imports(package, program, cwd)


def _imports(package: str, program: Program, cwd: Path) -> Finding:
    """Of a codebase in the current folder, only the installed libraries that it imports."""
    codebase, script = program.codebase, program.script
    statements = list(script.top_imports())
    module = codebase.name if codebase.package else ""
    folders = [script.path.parent] if codebase.package else [script.path.parent, codebase.root]
    if "site-packages" not in script.path.parts and (
        cwd in script.path.parents or codebase.root in cwd.parents
    ):
        own = {path.stem for folder in [*folders, cwd] for path in [*folder.iterdir(), *folder.glob("src/*")]}
        statements = [line for line in statements if not own.intersection(re.findall(r"\w+", line)[1:])]
        module, folders = "", []
    answer = _python(CODEBASE, module, *map(str, folders), input="\n".join(statements))
    if answer.returncode:
        return _problem(package, answer.stderr, package, f"`python {script.path} -h` shows the whole error.")
    return Finding(package, "ok", f"imports; {script.path}; dialect {program.dialect.name}")


def _settings(cwd: Path) -> Iterator[Finding]:
    try:
        settings = load_settings(cwd)
    except Refusal as refusal:
        yield Finding("settings", "problem", refusal.cause, refusal.next_step)
        return
    for name, setting in settings.items():
        value = setting.value
        if isinstance(value, tuple):
            value = " ".join(value)
        yield Finding(f"setting {name}", "ok", f"{value} (from {setting.source})")


def examine(package: str | None, cwd: Path) -> Iterator[Finding]:
    """Each finding as soon as it is known, since some take seconds."""
    yield Finding("Python", "ok", f"{platform.python_version()} at {sys.executable}")
    yield from _torch()
    yield from _machine()
    if package:
        yield _codebase(package, cwd)
    yield from _settings(cwd)
