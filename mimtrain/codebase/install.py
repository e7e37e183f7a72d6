"""The pip commands that leave a codebase able to train, and running them."""

from __future__ import annotations

import importlib
import os
import re
import shlex
import site
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Callable, NamedTuple

from ..errors import Refusal
from ..notes import note
from .known import Known, bare_name, canonical, known_codebases
from .lookup import Codebase, installed_codebases
from .requirements import asserted_ranges, module_folder

PIP = [sys.executable, "-m", "pip", "install"]
MMCV_WHEELS = "https://download.openmmlab.com/mmcv/dist/{build}/torch{release}.0/index.html"
TORCHVISION_WHEELS = "https://download.pytorch.org/whl/{build}/torchvision/"
STDERR = 2
FIRST_WITH_NUMPY_2 = (2, 3)  # of torch's releases


class Torch(NamedTuple):
    version: str
    cuda: str | None


class Plan(NamedTuple):
    commands: list[list[str]]
    warning: str = ""

    def __str__(self) -> str:
        return "\n".join(map(shlex.join, self.commands))


def installed_torch() -> Torch | None:
    import importlib_metadata

    folder = module_folder("torch")
    if not folder:
        return None
    cuda = re.search(r"""(?m)^cuda\b.*= ['"]([\d.]+)""", (folder / "version.py").read_text(encoding="utf-8"))
    version = importlib_metadata.version("torch")
    if not cuda:
        return Torch(version, None)
    return Torch(version, cuda[1])


def _as_installed(known: Known) -> Known:
    """Keep a release that is already there, and fit the rest to what it asserts."""
    for codebase in installed_codebases():
        if codebase.name == known.module and codebase.distribution:
            return _fitted(known_codebases().get(codebase.distribution, known), codebase)
    return known


def _fitted(known: Known, codebase: Codebase) -> Known:
    if not known.mmcv:
        return known
    ranges = asserted_ranges(codebase.package)
    needs = [need for need in known.needs if bare_name(need) not in ranges]
    needs += [module + wanted for module, wanted in ranges.items() if module != "mmcv"]
    mmcv = known.mmcv
    if "mmcv" in ranges:
        mmcv = bare_name(known.mmcv) + ranges["mmcv"]
    return known._replace(distribution=codebase.distribution, needs=needs, mmcv=mmcv)


def _is_package_name(name: str) -> bool:
    if name.endswith((".whl", ".gz", ".zip")):
        return False
    return bool(re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name, re.ASCII))


def _torch_pin(torch: Torch | None) -> list[str]:
    """Naming the installed torch makes pip fail rather than move it."""
    if not torch:
        return []
    release = tuple(int(part) for part in re.findall(r"\d+", torch.version)[:2])
    if release < FIRST_WITH_NUMPY_2:
        return [f"torch=={torch.version}", "numpy<2"]
    return [f"torch=={torch.version}"]


def _main_command(known: Known, torch: Torch | None) -> list[str]:
    command = [*PIP, known.distribution, *known.needs]
    if not torch:
        return [*command, "torch"]
    command += _torch_pin(torch)
    build = torch.version.partition("+")[2]
    if build and "torchvision" in known.needs and not module_folder("torchvision"):
        command += ["--find-links", TORCHVISION_WHEELS.format(build=build)]
    return command


def _mmcv_wheels(torch: Torch) -> str:
    build = "cpu"
    if torch.cuda:
        build = "cu" + torch.cuda.replace(".", "")
    major_and_minor = torch.version.split(".")[:2]
    return MMCV_WHEELS.format(build=build, release=".".join(major_and_minor))


def plan_install(name: str, torch: Torch | None) -> Plan:
    """The pip commands that install a codebase beside this torch."""
    if not _is_package_name(name):
        raise Refusal(f"{name!r} is not a package's name.", "Give a name such as mmpretrain, or a folder.")
    known = known_codebases().get(canonical(name))
    if not known:
        return Plan([[*PIP, name, *_torch_pin(torch)]])
    known = _as_installed(known)
    first = _main_command(known, torch)
    if not known.mmcv:
        return Plan([first])
    if known.mmcv.startswith("mmcv-lite"):
        return Plan([[*first, known.mmcv]])
    # mmcv's setup.py imports torch and pkg_resources, so it is built in this environment.
    first += [need for need in ("setuptools<81", "wheel") if need not in first]
    second = [*PIP, "--no-build-isolation", known.mmcv, *_torch_pin(torch)]
    if known.mmcv.startswith("mmcv>=1"):
        return Plan([first, second])
    if torch:
        second += ["--find-links", _mmcv_wheels(torch)]
    warning = "If OpenMMLab has no wheel for this torch, pip compiles mmcv, which can take over half an hour."
    return Plan([first, second], warning)


def _is_externally_managed() -> bool:
    in_venv = sys.prefix != sys.base_prefix
    if in_venv or os.environ.get("PIP_BREAK_SYSTEM_PACKAGES"):
        return False
    return Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").is_file()


def install_package(name: str, agrees: Callable[[str], bool], reason: str = "") -> None:
    """Show the plan to `agrees`, and run it if that says yes."""
    plan = plan_install(name, installed_torch())
    commands = "\n".join(f"  {line}" for line in str(plan).splitlines())
    reason = reason or f"{name} was not installed."
    if _is_externally_managed():
        raise Refusal(
            f"{reason} This Python is managed by the system.",
            f"Make a venv, install mimtrain there, and run this with its Python:\n{commands}",
        )
    if not module_folder("pip"):
        raise Refusal(
            f"{reason} This Python has no pip.",
            f"Run `{sys.executable} -m ensurepip` or `uv pip install pip`, and then:\n{commands}",
        )
    question = f"To install {name}:\n{commands}"
    if plan.warning:
        question += f"\n{plan.warning}"
    if not agrees(question):
        raise Refusal(reason, f"Pass --yes to install it, or run:\n{commands}")
    for command in plan.commands:
        note(shlex.join(command))
        # Our stdout is kept for the script.
        if subprocess.call(command, stdout=STDERR):
            raise Refusal(
                f"pip could not install {name}; its reason is above.", f"It ran: {shlex.join(command)}"
            )
    importlib.invalidate_caches()
    if site.ENABLE_USER_SITE:
        site.addsitedir(site.getusersitepackages())  # pip may have just made it
