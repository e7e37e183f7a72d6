"""Every option's name, default, help and check, written once for the CLI, the API and settings."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Callable, Mapping, Sequence, TypedDict

from ..errors import Refusal, did_you_mean
from .values import (
    gpu_count,
    minutes,
    names,
    one_of,
    ranks_on_a_host,
    seconds,
    switch,
    text,
    time_limit,
    whole,
    words,
)
from .verbs import Verb

# Each is a module of mimtrain/launchers.
LAUNCHERS = ("none", "pytorch", "slurm", "mpi", "spawn")
LAUNCHING = ("train", "test", "run", "resume", "rerun", "gridsearch", "tune")
TRAINING = ("train", "resume", "rerun", "gridsearch", "tune")
SWEEP = ("gridsearch", "tune")
TUNE = ("tune",)
ONE_CALL_ONLY = ("detach", "dry_run", "yes", "reuse_work_dir", "is_batch_job", "frozen")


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
    implies: bool  # whether giving it chooses that launcher
    yields: bool  # whether a script that declares the flag keeps it

    def checked(self, value: Any, where: str, next_step: str = "") -> Any:
        try:
            return self.convert(value)
        except ValueError as error:
            raise Refusal(f"{where} must be {error}, not {value!r}.", next_step) from None

    def spelt(self, value: Any) -> str:
        """As one word of a command line."""
        flag = self.flags[-1]
        if not self.metavar:
            return flag
        if self.convert is words:
            return f"{flag}={shlex.join(value)}"
        if self.convert is names:
            return f"{flag}={','.join(value)}"
        return f"{flag}={value}"


def _option(
    flags: str,
    metavar: str,
    convert: Callable[[Any], Any],
    help: str,
    default: Any = None,
    verbs: tuple[str, ...] = LAUNCHING,
    setting: bool = False,
    only: str = "",
    implies: bool = False,
    yields: bool = False,
) -> Any:
    option = Option(
        tuple(flags.split()), metavar, convert, help, default, verbs, setting, only, implies, yields
    )
    return field(default=default, metadata={"option": option})


def _flag(flags: str, help: str, **more: Any) -> Any:
    return _option(flags, "", switch, help, False, **more)


def _slurm(
    flags: str, metavar: str, convert: Callable[[Any], Any], help: str, default: Any = None, **more: Any
) -> Any:
    return _option(flags, metavar, convert, help, default, setting=True, only="slurm", **more)


def _mpi(
    flags: str, metavar: str, convert: Callable[[Any], Any], help: str, default: Any = None, **more: Any
) -> Any:
    return _option(flags, metavar, convert, help, default, setting=True, only="mpi", **more)


@dataclass(frozen=True)
class Request:
    """What the user asked for, checked but not yet looked up."""

    verb: Verb
    package: str
    config: str | None  # for `run`, the tool
    args: Sequence[str]
    cwd: str
    typed: Sequence[str] = ()  # the options that did not come from settings
    of_run: str | None = None  # the record of the run that a test is about
    is_batch_job: bool = False  # whether this process is the batch job that was submitted for it

    launcher: str | None = _option(
        "-l --launcher",
        "NAME",
        one_of(LAUNCHERS),
        f"{', '.join(LAUNCHERS)}. Default: slurm with a partition, pytorch with several ranks.",
        setting=True,
    )
    gpus: int | None = _option(
        "-G --gpus",
        "N",
        gpu_count,
        "GPUs, one rank each; 0 hides them all. Without it, one process sees them all, a free one first.",
        setting=True,
    )
    nproc: int | None = _option("--nproc", "N", whole(1), "Ranks, where that is not the GPU count.")
    nproc_per_node: str | None = _option(
        "--nproc-per-node",
        "N",
        ranks_on_a_host,
        "Ranks on each host, or `auto`, `gpu` or `cpu`.",
        yields=True,
    )
    devices: Sequence[str] | None = _option("--devices", "LIST", names, "Which GPUs to use, such as 2,5,7.")
    standalone: bool = _flag("--standalone", "Do not join a job that this is started in.", yields=True)
    torchrun_args: Sequence[str] = _option(
        "--torchrun-args", "WORDS", words, "More arguments for torchrun.", (), only="pytorch", yields=True
    )
    port: int | None = _option("--port", "N", whole(1, 65535), "The ranks' port. Default: a free one.")
    nnodes: int | None = _option("--nnodes", "N", whole(1), "Hosts, under torchrun or Slurm.")
    node_rank: int = _option(
        "--node-rank", "N", whole(0), "This host's number under torchrun.", 0, only="pytorch"
    )
    master_addr: str | None = _option("--master-addr", "HOST", text, "Rank 0's host.")
    gpus_per_node: int | None = _option(
        "-g --gpus-per-node", "N", whole(1), "GPUs on each Slurm or MPI host.", setting=True
    )
    cpus_per_task: int = _slurm("-c --cpus-per-task", "N", whole(1), "CPUs for each Slurm task.", 2)
    partition: str | None = _slurm("-p --partition", "NAME", text, "Slurm partition.", implies=True)
    time: str | None = _slurm("--time", "LIMIT", time_limit, "Slurm time limit, such as 4:00:00.")
    account: str | None = _slurm("--account", "NAME", text, "Slurm account.")
    qos: str | None = _slurm("--qos", "NAME", text, "Slurm quality of service.")
    mem: str | None = _slurm("--mem", "SIZE", text, "Memory on each Slurm node, such as 64G.")
    constraint: str | None = _slurm("--constraint", "TEXT", text, "Slurm node features.")
    gpu_type: str | None = _slurm("--gpu-type", "NAME", text, "Slurm GPU type, such as a100.")
    job_name: str | None = _slurm("--job-name", "NAME", text, "Slurm job name. Default: the config's.")
    srun_args: Sequence[str] = _slurm("--srun-args", "WORDS", words, "More arguments for srun.", ())
    sbatch_args: Sequence[str] = _slurm("--sbatch-args", "WORDS", words, "More arguments for sbatch.", ())
    hosts: Sequence[str] | None = _mpi(
        "--hosts", "LIST", names, "MPI hosts, such as a,b or a:4,b:2.", implies=True
    )
    hostfile: str | None = _mpi("--hostfile", "FILE", text, "MPI hosts, one on each line.", implies=True)
    mpi_args: Sequence[str] = _mpi("--mpi-args", "WORDS", words, "More arguments for mpirun.", ())
    mpirun: str = _mpi("--mpirun", "PROGRAM", text, "Which mpirun to use.", "mpirun")
    accelerate_config: str | None = _option(
        "--accelerate-config", "FILE", text, "Give the ranks what `accelerate launch` would.", yields=True
    )
    dialect: str | None = _option("--dialect", "NAME|FILE", text, "How the codebase expects to be started.")
    grace: float = _option("--grace", "SECONDS", seconds, "Time to save after a stop.", 120, setting=True)
    stall_timeout: float = _option(
        "--stall-timeout", "SECONDS", seconds, "Fail if no rank writes for this long.", 0, setting=True
    )
    max_restarts: int = _option(
        "--max-restarts", "N", whole(0), "Resume after a crash or stall, up to N times.", 0, TRAINING, True
    )
    show_ranks: Sequence[str] | None = _option(
        "--show-ranks", "LIST", names, "Ranks to show on the console, or `all`.", setting=True
    )
    cold: bool = _flag("--cold", "Start every rank as a new interpreter.", setting=True)
    keep_warm: float = _option(
        "--keep-warm",
        "MINUTES",
        minutes,
        "Keep the libraries loaded for the next launch, until idle this long.",
        0,
        setting=True,
        yields=True,
    )
    reuse_work_dir: bool = _flag(
        "--reuse-work-dir",
        "Overwrite the checkpoints that the work dir holds.",
        verbs=("train", "resume"),
        setting=True,
        yields=True,
    )
    queue: bool = _flag(
        "--queue", "Wait until enough of this machine's GPUs are free.", setting=True, yields=True
    )
    label: str | None = _option("--label", "TEXT", text, "A name for the run.", yields=True)
    no_snapshot: bool = _flag(
        "--no-snapshot", "Do not freeze the code and config.", setting=True, yields=True
    )
    frozen: bool = _flag(
        "--frozen", "Go on with the code as it was, and not today's.", verbs=("resume", *SWEEP), yields=True
    )
    after: str | None = _option(
        "--after",
        "RUN",
        text,
        "Start once that run has succeeded.",
        verbs=("train", "test", "run", "rerun"),
        yields=True,
    )
    no_check: bool = _flag("--no-check", "Skip the checks before the launch.")
    detach: bool = _flag("--detach", "Print the run's id and return; under Slurm, submit a batch job.")
    dry_run: bool = _flag("--dry-run", "Print the command and do nothing.")
    yes: bool = _flag("-y --yes", "Install a missing package without asking.", setting=True)

    checkpoint: str | None = _option(
        "-C --checkpoint",
        "FILE",
        text,
        "For a RUN, also best, last or a name. Default: the latest of this config's latest run.",
        verbs=("test",),
    )
    work_dir: str | None = _option(
        "--work-dir",
        "FOLDER",
        text,
        "The sweep's folder, a rerun's, or where a run's has moved.",
        verbs=("resume", "rerun", *SWEEP),
    )
    search_args: Sequence[str] = _option(
        "-S --search-args", "WORDS", words, "The grid, such as '--optimizer.lr 0.1 0.01'.", (), SWEEP
    )
    repeats: int | None = _option(
        "--repeats", "N", whole(1), "Runs of each point, each with a seed.", verbs=SWEEP
    )
    runs_per_gpu: int = _option("--runs-per-gpu", "K", whole(1), "Trials that share a GPU.", 1, SWEEP)
    max_jobs: int | None = _option(
        "-j --max-jobs", "N", whole(1), "Trials at once. Default: what fills the pool.", None, SWEEP, True
    )
    metric: str | None = _option(
        "--metric", "NAME[:min|:max]", text, "What to rank by. Default: the validation metric.", verbs=SWEEP
    )
    rank_by: str = _option(
        "--rank-by",
        "last|best",
        one_of(("last", "best")),
        "Which of a trial's values counts.",
        "last",
        SWEEP,
        yields=True,
    )

    prune: bool = _flag(
        "--prune", "Stop trials that fall behind. The default for tune.", verbs=SWEEP, yields=True
    )
    no_prune: bool = _flag("--no-prune", "Run every trial to its end.", verbs=SWEEP, yields=True)
    trials: int = _option("--trials", "N", whole(1, 10_000), "Points to try.", 20, TUNE, yields=True)
    sampler: str = _option(
        "--sampler", "random|tpe", one_of(("random", "tpe")), "What proposes them.", "tpe", TUNE, yields=True
    )
    sampler_seed: int = _option(
        "--sampler-seed", "N", whole(0), "The sampler's seed. Default: 0.", 0, TUNE, yields=True
    )

    def stored(self) -> dict[str, object]:
        """For a record: all but the defaults and what concerns one call only."""
        stored = {}
        for name, value in vars(self).items():
            is_default = name in OPTIONS and value == OPTIONS[name].default
            if not is_default and name not in ONE_CALL_ONLY:
                stored[name] = value
        return stored

    def words(self) -> list[str]:
        """The same request as a command line."""
        line = [str(self.verb)]
        for name, value in self.stored().items():
            if name in OPTIONS and self.verb in OPTIONS[name].verbs:
                line.append(OPTIONS[name].spelt(value))
        if self.reuse_work_dir:
            line.append("--reuse-work-dir")
        line.append(self.package)
        if self.config:
            line.append(self.config)
        if self.args:
            line += ["--", *self.args]
        return line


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
    nproc_per_node: int | str
    devices: Names
    standalone: bool
    torchrun_args: Words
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
    accelerate_config: str
    dialect: str
    grace: float
    stall_timeout: float
    max_restarts: int
    show_ranks: Names
    cold: bool
    keep_warm: float
    reuse_work_dir: bool
    queue: bool
    label: str
    no_snapshot: bool
    frozen: bool
    after: str
    no_check: bool
    detach: bool
    dry_run: bool
