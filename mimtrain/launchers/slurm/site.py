"""The flags of --srun-args and --sbatch-args: where each belongs, and which of ours it replaces."""

from __future__ import annotations

from dataclasses import replace
from typing import Mapping, NamedTuple, Sequence

from ...errors import Refusal
from ...model.options import OPTIONS, Request

SHORT = {
    **{"A": "account", "C": "constraint", "G": "gpus", "J": "job-name", "N": "nodes", "O": "overcommit"},
    **{"c": "cpus-per-task", "m": "distribution", "n": "ntasks", "p": "partition", "q": "qos", "t": "time"},
    **{"w": "nodelist", "x": "exclude", "l": "label", "u": "unbuffered", "o": "output", "e": "error"},
    **{"i": "input", "K": "kill-on-bad-exit", "v": "verbose", "Q": "quiet", "W": "wait", "r": "relative"},
    **{"E": "preserve-env", "X": "disable-status", "D": "chdir", "I": "immediate", "T": "threads"},
}
# Any flag that is in neither set, a site's own plug-ins included, is taken to be about the allocation.
STEP_ONLY = {
    *(
        "mpi",
        "label",
        "unbuffered",
        "output",
        "error",
        "input",
        "kill-on-bad-exit",
        "verbose",
        "quiet",
        "wait",
    ),
    *(
        "relative",
        "preserve-env",
        "disable-status",
        "chdir",
        "immediate",
        "threads",
        "cpu-bind",
        "export",
        "pty",
    ),
    *("prolog", "epilog", "task-prolog", "task-epilog", "overlap", "exact", "bcast", "compress", "propagate"),
    *("quit-on-interrupt", "slurmd-debug", "resv-ports", "accel-bind", "jobid", "msg-timeout", "open-mode"),
}
STEP_TOO = {
    *(
        "cpus-per-gpu",
        "gres",
        "gres-flags",
        "gpus",
        "gpus-per-task",
        "gpus-per-node",
        "gpu-bind",
        "tres-bind",
    ),
    *(
        "ntasks-per-node",
        "ntasks-per-gpu",
        "overcommit",
        "hint",
        "distribution",
        "threads-per-core",
        "mem-bind",
    ),
}
# These are options of ours by another name.
OURS = {
    **{name: name for name in ("partition", "time", "account", "qos", "mem", "constraint")},
    **{"job-name": "job_name", "cpus-per-task": "cpus_per_task", "nodes": "nnodes", "ntasks": "nproc"},
}
# Slurm refuses each of these beside the flag of ours that it names.
REPLACES = {
    **dict.fromkeys(["gpus", "gpus-per-task", "gpus-per-node"], "gres"),
    **dict.fromkeys(["overcommit", "ntasks-per-gpu"], "ntasks-per-node"),
    **dict.fromkeys(["mem-per-cpu", "mem-per-gpu"], "mem"),
    "cpus-per-gpu": "cpus-per-task",
    "exclusive": "overlap",
}


class SiteFlag(NamedTuple):
    name: str  # the long one
    words: list[str]
    option: str  # of ours, that it came in

    @property
    def value(self) -> str:
        head, *rest = self.words
        if rest:
            return rest[0]
        return head.partition("=")[2] if head.startswith("--") else head[2:]

    @property
    def is_for_allocation(self) -> bool:
        return self.option == "sbatch_args" or self.name not in STEP_ONLY

    @property
    def is_for_step(self) -> bool:
        return self.name in STEP_TOO or not self.is_for_allocation or "container" in self.name


def _long_name(word: str) -> str:
    if not word.startswith("--"):
        return SHORT.get(word[1:2], word)
    name = word[2:].partition("=")[0].replace("_", "-")
    known = {*STEP_ONLY, *STEP_TOO, *OURS, *REPLACES, *SHORT.values()}
    longer = [each for each in known if each.startswith(name)]
    return longer[0] if name not in known and len(longer) == 1 else name


def parse_flags(words: Sequence[str], option: str) -> list[SiteFlag]:
    flags: list[SiteFlag] = []
    for word in words:
        if word.startswith("-") or not flags:
            flags.append(SiteFlag(_long_name(word), [word], option))
        else:
            flags[-1].words.append(word)
    return flags


def _rival(flag: SiteFlag) -> str | None:
    """The option of ours that cannot hold together with the flag."""
    replaced = REPLACES.get(flag.name, flag.name)
    return "gpu_type" if replaced == "gres" and "gpu" in flag.name + flag.value else OURS.get(replaced)


def _gives_way(flag: SiteFlag, request: Request) -> bool:
    """A flag from the settings gives way to what was typed."""
    rival = _rival(flag)
    if flag.option not in request.typed:
        return rival in request.typed or (request.gpus == 0 and "gpu" in flag.name)
    if rival and rival in request.typed and str(getattr(request, rival)) != flag.value:
        ours = OPTIONS[rival].flags[-1]
        raise Refusal(f"{ours} and {' '.join(flag.words)} contradict each other.", "Give one of them.")
    return False


def read_site(request: Request, is_batch: bool) -> tuple[Request, list[SiteFlag]]:
    """The request with the flags that are options of ours moved into it, and the other flags."""
    flags = parse_flags(request.srun_args, "srun_args")
    if is_batch:
        flags += parse_flags(request.sbatch_args, "sbatch_args")
    others, changes, typed = [], {}, list(request.typed)
    for flag in flags:
        if _gives_way(flag, request):
            continue
        if flag.name not in OURS:
            others.append(flag)
            continue
        name = OURS[flag.name]
        changes[name] = OPTIONS[name].checked(flag.value, flag.words[0], "Correct it.")
        if flag.option in request.typed:
            typed.append(name)
    return replace(request, typed=typed, **changes), others


def joined(ours: Mapping[str, object], site: Sequence[SiteFlag]) -> list[str]:
    """Our flags, less those that the site's replace, and then the site's."""
    kept = {name: value for name, value in ours.items() if value is not None}
    words = []
    for flag in site:
        if flag.name == "gres" and "gpu" not in flag.value and "gres" in kept:
            kept["gres"] = f"{kept['gres']},{flag.value}"
        else:
            kept.pop(REPLACES.get(flag.name, flag.name), None)
            words += flag.words
    return [*(f"--{name}" if value is True else f"--{name}={value}" for name, value in kept.items()), *words]
