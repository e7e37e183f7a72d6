"""--accelerate-config: the variables that `accelerate launch` would give the ranks."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..codebase.config_file import read_config
from ..codebase.requirements import module_folder
from ..codebase.sources import read_source
from ..errors import Refusal
from ..folders import cache_folder
from ..host import ask
from ..model.options import Request

# The installed accelerate answers, since its defaults and names change between releases.
QUESTION = """
import sys
del sys.path[0]
import json, os, re, tempfile
from accelerate.commands import launch
from accelerate.utils import launch as prepare
ours = re.compile("ACCELERATE_|FSDP_|MEGATRON_LM_|PARALLELISM_CONFIG_")
for name in list(filter(ours.match, os.environ)):
    del os.environ[name]
with tempfile.NamedTemporaryFile("w", suffix=sys.argv[1]) as file:
    print(sys.stdin.read(), file=file, flush=True)
    words = ["--config_file", file.name, "--main_process_port", "0", "train.py"]
    typed = launch.launch_command_parser().parse_args(words)
    args, defaults, precision_is_typed = launch._validate_launch_command(typed)
if args.use_deepspeed and not args.cpu:
    stated = [*defaults.deepspeed_config, *(["mixed_precision"] if precision_is_typed else [])]
    args.deepspeed_fields_from_accelerate_config = ",".join(stated)
    env = prepare.prepare_deepspeed_cmd_env(args)[1]
elif (args.use_fsdp or args.use_megatron_lm or args.multi_gpu) and not args.cpu:
    env = prepare.prepare_multi_gpu_env(args)
else:
    env = prepare.prepare_simple_launcher_cmd_env(args)[1]
print(json.dumps({name: value for name, value in env.items() if ours.match(name)}))
"""


def _path(request: Request) -> Path:
    path = Path(request.cwd, os.path.expanduser(request.accelerate_config or ""))
    if not path.is_file():
        raise Refusal(f"There is no file {request.accelerate_config}.", "`accelerate config` writes one.")
    return path


def with_accelerate_count(request: Request) -> Request:
    """The file's count of processes, unless the user gave one."""
    if not request.accelerate_config or request.gpus is not None or request.nproc or request.devices:
        return request
    config = read_config(_path(request))
    count, machines = config.get("num_processes"), config.get("num_machines")
    if request.nproc_per_node or not isinstance(count, int) or count < 2:
        return request
    if isinstance(machines, int) and machines > 1:
        raise Refusal(
            f"{request.accelerate_config} is for {machines} machines.",
            "Give --gpus, and --nnodes or --partition.",
        )
    return replace(request, gpus=count)


def accelerate_variables(request: Request) -> dict[str, str]:
    """Cached, since the question imports torch."""
    if not request.accelerate_config:
        return {}
    path, installed = _path(request), module_folder("accelerate")
    if not installed:
        raise Refusal("--accelerate-config needs accelerate.", "Install it with pip.")
    text = read_source(path).decode("utf-8-sig", errors="replace")
    digest = hashlib.sha256(ascii([text, installed, installed.stat().st_mtime_ns]).encode()).hexdigest()
    cache = cache_folder() / f"accelerate-{digest[:32]}.json"
    with suppress(OSError, ValueError):
        return dict(json.loads(cache.read_bytes()))
    answer = ask([sys.executable, "-c", QUESTION, ".json" if path.suffix == ".json" else ".yaml"], 300, text)
    if answer.returncode:
        reason = answer.stderr.strip().rpartition("\n")[2]
        raise Refusal(f"accelerate does not take {path}: {reason}", "`accelerate config` writes such a file.")
    line = answer.stdout.splitlines()[-1]
    with suppress(OSError):
        cache.parent.mkdir(parents=True, exist_ok=True)
        cache.write_text(line)
    return dict(json.loads(line))
