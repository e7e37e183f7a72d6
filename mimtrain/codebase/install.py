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
from .lookup import installed_codebases
from .requirements import asserted_ranges, module_folder

PIP = [sys.executable, "-m", "pip", "install"]
MMCV_WHEELS = "https://download.openmmlab.com/mmcv/dist/{build}/torch{release}.0/index.html"
TORCHVISION_WHEELS = "https://download.pytorch.org/whl/{build}/torchvision/"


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
    return Torch(importlib_metadata.version("torch"), cuda[1] if cuda else None)


def _as_installed(known: Known) -> Known:
    """Keep a release that is already there, and fit the rest to what it asserts."""
    for codebase in installed_codebases():
        if codebase.name == known.module and codebase.distribution:
            known = known_codebases().get(codebase.distribution, known)
            ranges = asserted_ranges(codebase.package)
            if not known.mmcv:
                return known
            needs = [need for need in known.needs if bare_name(need) not in ranges]
            needs += [module + wanted for module, wanted in ranges.items() if module != "mmcv"]
            mmcv = bare_name(known.mmcv) + ranges["mmcv"] if "mmcv" in ranges else known.mmcv
            return known._replace(distribution=codebase.distribution, needs=needs, mmcv=mmcv)
    return known


def plan_install(name: str, torch: Torch | None) -> Plan:
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name, re.ASCII) or name.endswith(
        (".whl", ".gz", ".zip")
    ):
        raise Refusal(f"{name!r} is not a package's name.", "Give a name such as mmpretrain, or a folder.")
    # Naming the installed torch makes pip fail rather than move it.
    keep = [f"torch=={torch.version}"] if torch else []
    known = known_codebases().get(canonical(name))
    if not known:
        return Plan([[*PIP, name, *keep]])
    known = _as_installed(known)
    first = [*PIP, known.distribution, *known.needs, *(keep or ["torch"])]
    own_build = torch.version.partition("+")[2] if torch else ""
    if own_build and "torchvision" in known.needs and not module_folder("torchvision"):
        first += ["--find-links", TORCHVISION_WHEELS.format(build=own_build)]
    if not known.mmcv or known.mmcv.startswith("mmcv-lite"):
        return Plan([first + [known.mmcv] * bool(known.mmcv)])
    # mmcv's setup.py imports torch and pkg_resources, so it is built in this environment.
    first += [need for need in ("setuptools<81", "wheel") if need not in first]
    second = [*PIP, "--no-build-isolation", known.mmcv, *keep]
    if known.mmcv.startswith("mmcv>=1"):
        return Plan([first, second])
    if torch:
        build = "cu" + torch.cuda.replace(".", "") if torch.cuda else "cpu"
        second += [
            "--find-links",
            MMCV_WHEELS.format(build=build, release=".".join(torch.version.split(".")[:2])),
        ]
    warning = "If OpenMMLab has no wheel for this torch, pip compiles mmcv, which can take over half an hour."
    return Plan([first, second], warning)


def _is_externally_managed() -> bool:
    marked = Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").is_file()
    return marked and sys.prefix == sys.base_prefix and not os.environ.get("PIP_BREAK_SYSTEM_PACKAGES")


def install_package(name: str, agrees: Callable[[str], bool], reason: str = "") -> None:
    plan = plan_install(name, installed_torch())
    commands = "\n".join(f"  {line}" for line in str(plan).splitlines())
    reason = reason or f"{name} was not installed."
    if _is_externally_managed():
        raise Refusal(
            f"{reason} This Python is managed by the system.",
            f"Make a venv, install mimtrain there, and run this with its Python:\n{commands}",
        )
    if not agrees("\n".join(filter(None, [f"To install {name}:", commands, plan.warning]))):
        raise Refusal(reason, f"Pass --yes to install it, or run:\n{commands}")
    for command in plan.commands:
        note(shlex.join(command))
        # Our stdout is kept for the script.
        if subprocess.call(command, stdout=2):
            raise Refusal(
                f"pip could not install {name}; its reason is above.", f"It ran: {shlex.join(command)}"
            )
    importlib.invalidate_caches()
    if site.ENABLE_USER_SITE:
        site.addsitedir(site.getusersitepackages())  # pip may have just made it
