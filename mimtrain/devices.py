"""This machine's accelerators, found without importing torch. accelerators.toml has each vendor's ways."""

from __future__ import annotations

import functools
import glob
import importlib.util
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from .host import ask
from .tomlfile import read_toml

# Each gives a CPU build of torch a device that we know nothing of.
TORCH_PLUGINS = ("torch_xla", "torch_mlu", "torch_musa", "habana_frameworks", "torch_directml")


class Accelerator(NamedTuple):
    name: str
    build: str = ""
    module: str = ""
    platform: str = ""
    variables: Sequence[str] = ()
    outer_variable: str = ""
    none: str = ""
    hiding: Mapping[str, str] = {}
    files: str = ""
    split_files: str = ""
    tool: Sequence[str] = ()
    pattern: str = ""

    def showing(self, devices: Sequence[str]) -> dict[str, str]:
        """The variables under which a process sees only these."""
        if not devices and self.hiding:
            return dict(self.hiding)
        return {name: ",".join(devices) or self.none for name in self.variables[:1]}

    def listed(self, env: Mapping[str, str]) -> list[str] | None:
        """None if no variable restricts them."""
        for name in self.variables:
            if name in env:
                return _entries(env[name])
        if self.outer_variable in env:
            return [str(index) for index, _ in enumerate(_entries(env[self.outer_variable]))]
        return None

    def visible(self) -> list[str]:
        devices = self.listed(os.environ)
        if devices is not None:
            return devices
        # The tools take up to seconds. The device files cannot tell which GPUs a Slurm job may use.
        if "SLURM_JOB_ID" not in os.environ and not glob.glob(self.split_files):
            devices = [str(index) for index, _ in enumerate(glob.glob(self.files))]
        if not devices and self.tool and shutil.which(self.tool[0]):
            found = re.finditer(self.pattern, ask(self.tool).stdout)
            names = dict.fromkeys("".join(match.groups("")) for match in found)
            devices = list(names)
            if all(map(str.isdecimal, names)):  # a container counts its own from 0
                devices = [str(index) for index in range(len(names))]
        return devices or []


def _entries(text: str) -> list[str]:
    """As CUDA reads them: indices or UUIDs, up to the first that is neither."""
    devices = []
    for entry in map(str.strip, text.split(",")):
        if not re.fullmatch(r"\d+(\.\d+)?|(GPU|MIG)-\S+", entry):
            break
        devices.append(entry)
    return devices if len(set(devices)) == len(devices) else []


def _is_installed(module: str) -> bool:
    return bool(module) and importlib.util.find_spec(module) is not None


@functools.lru_cache(maxsize=None)
def _torch_builds() -> set[str] | None:
    """Such as `cuda` or `hip`. None without torch."""
    spec = importlib.util.find_spec("torch")
    try:
        text = Path(spec.origin or "").with_name("version.py").read_text() if spec else ""
    except (OSError, ValueError):
        text = ""
    return set(re.findall(r"""(?m)^(cuda|hip|xpu)\b.*= ['"]""", text)) if text else None


@functools.lru_cache(maxsize=None)
def accelerator() -> Accelerator:
    table = read_toml(Path(__file__).with_name("accelerators.toml"))
    *others, usual = (Accelerator(name, **keys) for name, keys in table.items())
    for kind in others:
        if kind.build in (_torch_builds() or ()) or kind.platform == sys.platform:
            return kind
        if not _torch_builds() and _is_installed(kind.module):
            return kind
    return usual


def torch_surely_has_none() -> bool:
    """For a machine on which no device was counted."""
    kind, builds = accelerator(), _torch_builds()
    if kind.listed(os.environ) == []:
        return not any(map(_is_installed, TORCH_PLUGINS))
    if builds is None or kind.name != "nvidia" or any(map(_is_installed, TORCH_PLUGINS)):
        return False
    has_uncounted = glob.glob("/dev/nv*gpu*") or os.path.exists("/dev/dxg")  # Jetson, WSL
    return not builds or (sys.platform == "linux" and not has_uncounted and not glob.glob(kind.files))


def _nvidia_table(query: str) -> list[list[str]]:
    if accelerator().name != "nvidia" or not shutil.which("nvidia-smi"):
        return []
    answer = ask(["nvidia-smi", query, "--format=csv,noheader,nounits"], 10)
    rows = [line.split(", ", query.count(",")) for line in answer.stdout.splitlines()]
    return [row for row in rows if len(row) > query.count(",")]


def memory_by_device() -> dict[str, str]:
    """By index and by UUID. Only NVIDIA's tool is asked, here and for programs."""
    rows = _nvidia_table("--query-gpu=index,uuid,memory.used,memory.total")
    return {name: f"{used}/{total} MiB" for index, uuid, used, total in rows for name in (index, uuid)}


def programs_by_device() -> dict[str, str]:
    """One that computes on each, by index and by UUID."""
    rows = _nvidia_table("--query-compute-apps=gpu_uuid,pid,process_name")
    programs = {uuid: f"{os.path.basename(name)} (pid {pid})" for uuid, pid, name in rows}
    indexes = _nvidia_table("--query-gpu=index,uuid") if programs else []
    return {**programs, **{index: programs[uuid] for index, uuid in indexes if uuid in programs}}
