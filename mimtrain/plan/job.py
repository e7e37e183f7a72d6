"""A Job: a request with everything looked up and checked."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from .. import host
from ..codebase import checks
from ..codebase.arguments import Arguments, unknown_spelling
from ..codebase.config_file import ConfigFile, read_config
from ..codebase.lookup import find_codebase
from ..codebase.program import Program, load_program
from ..codebase.search import CONFIG_SUFFIXES, find_config, list_configs, matching
from ..errors import Refusal
from ..launchers.base import Placement
from ..notes import note
from ..options import Request
from .placement import place


@dataclass(frozen=True)
class Job:
    request: Request
    program: Program
    place: Placement
    config: Path | None
    contents: ConfigFile
    args: list[str]

    @property
    def cwd(self) -> Path:
        return Path(self.request.cwd)

    @property
    def stem(self) -> str:
        return (self.config or self.program.script.path).stem

    @property
    def name(self) -> str:
        return self.request.job_name or self.stem

    def arguments(self) -> Arguments:
        return Arguments(self.program, self.args)

    @property
    def work_dir(self) -> Path | None:
        """Where the script will write, if that can be told."""
        dialect, arguments = self.program.dialect, self.arguments()
        flag = self.program.script.flag(dialect.work_dir.rstrip("="))
        choices = [
            self.request.work_dir,
            arguments.given("work_dir"),
            flag.keywords.get("default") if flag else None,
            self.contents.get(dialect.work_dir_key) if dialect.work_dir_key else None,
            dialect.default_work_dir.replace("{stem}", self.stem)
            if arguments.can_set("work_dir") or not dialect.work_dir_key
            else None,
        ]
        # A key that the config sets from code is unknown; one that it only might set is taken as unset.
        if dialect.work_dir_key and self.contents.deepest(dialect.work_dir_key)[1]:
            choices[3] = None
        chosen = next((choice for choice in choices if choice), None)
        if not isinstance(chosen, str) or "{{" in chosen or "://" in chosen:
            return None
        return Path(os.path.abspath(self.cwd / os.path.expanduser(chosen)))

    @property
    def is_one_of_several(self) -> bool:
        """Whether other hosts or tasks each run their own mimtrain for the same job."""
        return self.place.launcher == "joined" or (self.place.launcher == "pytorch" and self.place.nodes > 1)


def _config(request: Request, program: Program) -> tuple[Path | None, list[str]]:
    """The config, and the script's other arguments."""
    dialect, script, args = program.dialect, program.script, list(request.args)
    cwd = Path(request.cwd)
    if request.verb == "run":
        return None, args
    if not request.config:
        given = Arguments(program, args).given("config")
        flag = script.positionals[:1] if dialect.config == "positional" else []
        if flag and flag[0].arity == 1 and not any(not group.flag for group in script.split(args)):
            raise Refusal(
                f"{script.path.name} needs a config.", f"`mimtrain configs {request.package}` lists them."
            )
        return (cwd / given if given and (cwd / given).is_file() else None), args
    if dialect.config not in ("", "none"):
        return find_config(request.config, program.codebase, dialect, cwd), args
    is_config = request.config.endswith(CONFIG_SUFFIXES) and dialect.config != "none"
    if is_config and not script.positionals and script.declares_every_flag():
        raise unknown_spelling(program, "config")
    if is_config and ((cwd / request.config).is_file() or program.codebase.package):
        return find_config(request.config, program.codebase, dialect, cwd), args
    may_be_config = is_config or (dialect.config != "none" and not script.positionals)
    if may_be_config and matching(request.config, list_configs(program.codebase, dialect)):
        return find_config(request.config, program.codebase, dialect, cwd), args
    return None, [request.config, *args]


def prepare(request: Request, taken_flags: tuple[str, ...] = ()) -> Job:
    cwd = Path(request.cwd)
    codebase = find_codebase(request.package, cwd)
    program = load_program(codebase, request.verb, request.dialect, cwd, request.config or "")
    config, args = _config(request, program)
    job = Job(
        request,
        program,
        place(request, program),
        config,
        read_config(config) if config else ConfigFile(),
        args,
    )
    _note_taken_flags(job, taken_flags)
    if request.max_restarts and job.is_one_of_several and "max_restarts" in request.typed:
        raise Refusal(
            "--max-restarts needs one mimtrain that starts every rank.",
            "Use --launcher slurm or mpi for several hosts.",
        )
    is_here = (
        job.place.launcher not in ("slurm", "joined") and not job.place.hosts and not job.place.first_rank
    )
    if request.port and is_here and not request.dry_run and not host.port_is_free(request.port):
        raise Refusal(f"Port {request.port} is in use.", "Leave out --port to get a free one.")
    if not request.no_check:
        _check(job)
    return job


def _check(job: Job) -> None:
    checks.check_flags(job.program, job.arguments().groups)
    if job.contents.problem:
        raise job.contents.problem
    if not job.request.dry_run:  # a command can be printed for another environment
        checks.check_engine(job.program, job.cwd)
    work_dir = job.work_dir
    # A node's own disk cannot be seen from here.
    is_remote = job.place.launcher == "slurm" or job.place.hosts
    if work_dir and (not is_remote or work_dir.parent.exists() or job.cwd in work_dir.parents):
        checks.check_writable(work_dir)


def _note_taken_flags(job: Job, taken: tuple[str, ...]) -> None:
    dialect, script = job.program.dialect, job.program.script
    passed_on = ("--launcher", "--work-dir", dialect.port.rstrip("=") if dialect.port == "--port" else "")
    for name in taken:
        reaches = name in passed_on or (name, dialect.port) == ("--port", "--port=") or name == "--checkpoint"
        reaches |= name == "--gpus" and gpus_flag(job) is not None
        if script.flag(name) and not reaches and not job.arguments().has(name):
            note(f"mimtrain took {name}, which the script also has; the script's own goes after `--`")


def gpus_flag(job: Job) -> str | None:
    """The count for a script that uses several GPUs from one process, and would otherwise use another."""
    flag = job.program.script.flag("--gpus")
    if not flag or flag.keywords.get("type") != "int" or flag.arity != 1 or job.place.ranks > 1:
        return None
    count = job.place.gpus if job.request.gpus is None else job.request.gpus
    default = flag.keywords.get("default")
    differs = job.request.gpus is not None and isinstance(default, int) and default != count
    return str(count) if count > 1 or differs or flag.keywords.get("required") else None
