"""Every option's name, default, help and check, written once for the CLI, the API and settings."""

from __future__ import annotations

import math
import os
import re
import shlex
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Callable, Mapping, Sequence, TypedDict

from ..errors import Refusal, did_you_mean

LAUNCHERS = ("none", "pytorch", "slurm", "mpi", "spawn")
LAUNCHING = ("train", "test", "run", "resume", "gridsearch")
TRAINING = ("train", "resume", "gridsearch")
SWEEP = ("gridsearch",)
SWITCH_WORDS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def _whole(least: int, most: int = 100_000) -> Callable[[Any], int]:
    def convert(value: Any) -> int:
        if not (re.fullmatch(r"\s*\d{1,9}\s*", str(value)) and least <= int(value) <= most):
            raise ValueError(f"a whole number from {least} to {most}")
        return int(value)

    return convert


def _seconds(value: Any) -> float:
    try:
        if 0 <= float(str(value)) < math.inf:
            return float(value)
    except ValueError:
        pass
    raise ValueError("a number of seconds")


def _switch(value: Any) -> bool:
    if str(value).lower() not in SWITCH_WORDS:
        raise ValueError("true or false")
    return SWITCH_WORDS[str(value).lower()]


def _text(value: Any) -> str:
    text = str(value)
    if (
        isinstance(value, bool)
        or not isinstance(value, (str, int, float, os.PathLike))
        or re.search(r"[\0\r\n]|^$", text)
    ):
        raise ValueError("one line of text")
    return text


def _words(value: Any) -> tuple[str, ...]:
    try:
        return tuple(map(_text, value if isinstance(value, (list, tuple)) else shlex.split(value + "")))
    except (ValueError, TypeError):
        raise ValueError("words as a shell takes them, with every quote closed") from None


def _names(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, (list, tuple)) else _text(value).split(",")
    names = tuple(str(item).strip() for item in items)
    if not names or len(set(names)) < len(names) or not all(re.fullmatch(r"\w[\w.:/@-]*", n) for n in names):
        raise ValueError("a list with commas and no repeats, such as 0,1")
    return names


def _launcher(value: Any) -> str:
    if str(value).lower() not in LAUNCHERS:
        raise ValueError("one of " + ", ".join(LAUNCHERS))
    return str(value).lower()


def _time_limit(value: Any) -> str:
    if not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}|(?i:unlimited|infinite)", str(value)):
        raise ValueError("minutes, HH:MM:SS or D-HH:MM")
    return str(value)


@dataclass(frozen=True)
class Option:
    flags: tuple[str, ...]
    metavar: str  # empty for a switch
    convert: Callable[[Any], Any]
    help: str
    default: Any
    verbs: tuple[str, ...]
    setting: bool
    only: str  # the one launcher that uses it

    def checked(self, value: Any, where: str, next_step: str = "") -> Any:
        try:
            return self.convert(value)
        except ValueError as error:
            raise Refusal(f"{where} must be {error}, not {value!r}.", next_step) from None


def _option(
    flags: str,
    metavar: str,
    convert: Callable[[Any], Any],
    help: str,
    default: Any = None,
    verbs: tuple[str, ...] = LAUNCHING,
    setting: bool = False,
    only: str = "",
) -> Any:
    option = Option(tuple(flags.split()), metavar, convert, help, default, verbs, setting, only)
    return field(default=default, metadata={"option": option})


def _flag(flags: str, help: str, **more: Any) -> Any:
    return _option(flags, "", _switch, help, False, **more)


def _slurm(flags: str, metavar: str, convert: Callable[[Any], Any], help: str, default: Any = None) -> Any:
    return _option(flags, metavar, convert, help, default, setting=True, only="slurm")


def _mpi(flags: str, metavar: str, convert: Callable[[Any], Any], help: str, default: Any = None) -> Any:
    return _option(flags, metavar, convert, help, default, setting=True, only="mpi")


@dataclass(frozen=True)
class Request:
    """What the user asked for, checked but not yet looked up."""

    verb: str
    package: str
    config: str | None  # for `run`, the tool
    args: Sequence[str]
    cwd: str
    typed: Sequence[str] = ()  # the options that did not come from settings
    # What a sweep adds for one trial.
    overrides: Mapping[str, str] = field(default_factory=dict)
    seed: int | None = None
    repeat: int | None = None

    launcher: str | None = _option(
        "-l --launcher",
        "NAME",
        _launcher,
        "none, pytorch, slurm, mpi or spawn. Default: slurm with a partition, pytorch with several ranks.",
        setting=True,
    )
    gpus: int | None = _option(
        "-G --gpus", "N", _whole(0), "GPUs, one rank each; 0 hides them all. Default: 1.", setting=True
    )
    nproc: int | None = _option("--nproc", "N", _whole(1), "Ranks, where that is not the GPU count.")
    devices: Sequence[str] | None = _option("--devices", "LIST", _names, "Which GPUs to use, such as 2,5,7.")
    port: int | None = _option("--port", "N", _whole(1, 65535), "The ranks' port. Default: a free one.")
    nnodes: int | None = _option("--nnodes", "N", _whole(1), "Hosts, under torchrun or Slurm.")
    node_rank: int = _option(
        "--node-rank", "N", _whole(0), "This host's number under torchrun.", 0, only="pytorch"
    )
    master_addr: str | None = _option("--master-addr", "HOST", _text, "Rank 0's host.")
    gpus_per_node: int | None = _option(
        "-g --gpus-per-node", "N", _whole(1), "GPUs on each Slurm or MPI host.", setting=True
    )
    cpus_per_task: int = _slurm("-c --cpus-per-task", "N", _whole(1), "CPUs for each Slurm task.", 2)
    partition: str | None = _slurm("-p --partition", "NAME", _text, "Slurm partition.")
    time: str | None = _slurm("--time", "LIMIT", _time_limit, "Slurm time limit, such as 4:00:00.")
    account: str | None = _slurm("--account", "NAME", _text, "Slurm account.")
    qos: str | None = _slurm("--qos", "NAME", _text, "Slurm quality of service.")
    mem: str | None = _slurm("--mem", "SIZE", _text, "Memory on each Slurm node, such as 64G.")
    constraint: str | None = _slurm("--constraint", "TEXT", _text, "Slurm node features.")
    gpu_type: str | None = _slurm("--gpu-type", "NAME", _text, "Slurm GPU type, such as a100.")
    job_name: str | None = _slurm("--job-name", "NAME", _text, "Slurm job name. Default: the config's.")
    srun_args: Sequence[str] = _slurm("--srun-args", "WORDS", _words, "More arguments for srun.", ())
    sbatch_args: Sequence[str] = _slurm("--sbatch-args", "WORDS", _words, "More arguments for sbatch.", ())
    hosts: Sequence[str] | None = _mpi("--hosts", "LIST", _names, "MPI hosts, such as a,b or a:4,b:2.")
    hostfile: str | None = _mpi("--hostfile", "FILE", _text, "MPI hosts, one on each line.")
    mpi_args: Sequence[str] = _mpi("--mpi-args", "WORDS", _words, "More arguments for mpirun.", ())
    mpirun: str = _mpi("--mpirun", "PROGRAM", _text, "Which mpirun to use.", "mpirun")
    dialect: str | None = _option("--dialect", "NAME|FILE", _text, "How the codebase expects to be started.")
    grace: float = _option("--grace", "SECONDS", _seconds, "Time to save after a stop.", 120, setting=True)
    stall_timeout: float = _option(
        "--stall-timeout", "SECONDS", _seconds, "Fail if no rank writes for this long.", 0, setting=True
    )
    max_restarts: int = _option(
        "--max-restarts", "N", _whole(0), "Resume after a crash or stall, up to N times.", 0, TRAINING, True
    )
    show_ranks: Sequence[str] | None = _option(
        "--show-ranks", "LIST", _names, "Ranks to show on the console, or `all`.", setting=True
    )
    cold: bool = _flag("--cold", "Start every rank as a new interpreter.", setting=True)
    no_check: bool = _flag("--no-check", "Skip the checks before the launch.")
    detach: bool = _flag("--detach", "Print the run's id and return; under Slurm, submit a batch job.")
    dry_run: bool = _flag("--dry-run", "Print the command and do nothing.")
    yes: bool = _flag("-y --yes", "Install a missing package without asking.", setting=True)

    checkpoint: str | None = _option(
        "-C --checkpoint",
        "FILE",
        _text,
        "Default: the latest one of this config's latest run.",
        verbs=("test",),
    )
    work_dir: str | None = _option(
        "--work-dir",
        "FOLDER",
        _text,
        "The sweep's folder, or where a run's has moved.",
        verbs=("resume", *SWEEP),
    )
    search_args: Sequence[str] = _option(
        "-S --search-args", "WORDS", _words, "The grid, such as '--optimizer.lr 0.1 0.01'.", (), SWEEP
    )
    repeats: int | None = _option(
        "--repeats", "N", _whole(1), "Runs of each point, each with a seed.", verbs=SWEEP
    )
    runs_per_gpu: int = _option("--runs-per-gpu", "K", _whole(1), "Trials that share a GPU.", 1, SWEEP)
    max_jobs: int | None = _option(
        "-j --max-jobs", "N", _whole(1), "Trials at once. Default: what fills the pool.", None, SWEEP, True
    )
    metric: str | None = _option(
        "--metric", "NAME[:min|:max]", _text, "What to rank by. Default: the validation metric.", verbs=SWEEP
    )

    def stored(self) -> dict[str, Any]:
        """For a record: all but the defaults and what concerns one call only."""
        defaults = {name: option.default for name, option in OPTIONS.items()}
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("detach", "dry_run", "yes") and value != defaults.get(name, ...)
        }

    def words(self) -> list[str]:
        """The same request as a command line."""
        words = [self.verb]
        for name, value in self.stored().items():
            option = OPTIONS.get(name)
            if option and self.verb in option.verbs:
                joiners: dict[object, Callable[[Any], str]] = {_words: shlex.join, _names: ",".join}
                join = joiners.get(option.convert, str)
                words.append(f"{option.flags[-1]}={join(value)}" if option.metavar else option.flags[-1])
        return [
            *words,
            self.package,
            *filter(None, [self.config]),
            *(["--", *self.args] if self.args else []),
        ]


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in fields(Request) if f.metadata}


def check_options(verb: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that were given, converted."""
    known = {name: option for name, option in OPTIONS.items() if verb in option.verbs}
    checked = {}
    for name, value in values.items():
        if name not in known:
            raise Refusal(f"{verb}() has no option {name!r}.", did_you_mean(name, known))
        if value is not None:
            flags = "/".join(known[name].flags)
            checked[name] = known[name].checked(
                value, flags, "If the flag is the script's, put it after `--`."
            )
    return checked


if TYPE_CHECKING:
    Words = str | Sequence[str]
    Names = str | Sequence[str | int]


class Options(TypedDict, total=False):
    """The API's keywords beyond those of `mim`, for editors and type checkers."""

    nproc: int
    devices: Names
    nnodes: int
    node_rank: int
    master_addr: str
    time: str
    account: str
    qos: str
    mem: str
    constraint: str
    gpu_type: str
    job_name: str
    sbatch_args: Words
    hosts: Names
    hostfile: str
    mpi_args: Words
    mpirun: str
    dialect: str
    grace: float
    stall_timeout: float
    max_restarts: int
    show_ranks: Names
    cold: bool
    no_check: bool
    detach: bool
    dry_run: bool
