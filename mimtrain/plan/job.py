"""A Job: a request with everything looked up and checked."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from .. import host
from ..codebase import checks
from ..codebase.arguments import Arguments, unknown_spelling
from ..codebase.config_file import ConfigFile, read_config
from ..codebase.infer import POSITIONALS
from ..codebase.lookup import find_codebase
from ..codebase.program import Program, load_program
from ..codebase.search import CONFIG_SUFFIXES, find_config, list_configs, matching
from ..errors import Refusal
from ..launchers.base import Placement
from ..model.options import Request
from ..model.verbs import Verb
from ..notes import note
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
    def names_config(self) -> bool:
        """Whether the user gave CONFIG, and not the script's own flag or nothing."""
        return bool(self.config and self.request.config and len(self.args) == len(self.request.args))

    @property
    def config_digest(self) -> str:
        import hashlib

        return hashlib.sha256(b"\0".join(path.read_bytes() for path in self.contents.files)).hexdigest()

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


def _own_config(request: Request, program: Program) -> Path | None:
    """With no CONFIG: the file that the script's own flag or its default names."""
    script, spelling = program.script, program.dialect.config
    first = script.positionals[:1] if spelling == "positional" else []
    if first and first[0].arity == 1 and all(group.flag for group in script.split(request.args)):
        raise Refusal(
            f"{script.path.name} needs a config.", f"`mimtrain configs {request.package}` lists them."
        )
    flag = script.flag(spelling.rstrip("="))
    name = Arguments(program, request.args).given("config") or (flag and flag.keywords.get("default"))
    path = Path(request.cwd, name) if isinstance(name, str) else None
    return path if path and os.path.isfile(path) else None


def _is_config(word: str, request: Request, program: Program) -> bool:
    """The word after PACKAGE may instead be the script's first argument, such as a data folder."""
    script, spelling = program.script, program.dialect.config
    has_suffix = word.endswith(CONFIG_SUFFIXES)
    if spelling == "none":
        return False
    if spelling:
        others = [flag for flag in script.positionals if not re.match("(?i)opt|overrid", flag.names[0])]
        is_first = not others or re.fullmatch(POSITIONALS["config"], others[0].names[0], re.I)
        if has_suffix or (is_first and "add_subparsers" not in script.text):
            return True
    elif has_suffix and not script.positionals and "argv" not in script.text:
        unknown = unknown_spelling(program, "config")
        if script.declares_every_flag():
            raise unknown
        note(f"{unknown.cause} It gets it as its first argument. {unknown.next_step}")
    if has_suffix and (Path(request.cwd, word).is_file() or program.codebase.package):
        return True
    may_be = has_suffix or not script.positionals
    return may_be and bool(matching(word, list_configs(program.codebase, program.dialect)))


def _config(request: Request, program: Program) -> tuple[Path | None, list[str]]:
    """The config, and the script's other arguments."""
    if request.verb == "run":
        return None, list(request.args)
    if request.config and _is_config(request.config, request, program):
        found = find_config(request.config, program.codebase, program.dialect, Path(request.cwd))
        return found, list(request.args)
    args = [*filter(None, [request.config]), *request.args]
    return _own_config(replace(request, args=args), program), args


def prepare(request: Request, taken_flags: tuple[str, ...] = ()) -> Job:
    cwd = Path(request.cwd)
    codebase = find_codebase(request.package, cwd)
    program = load_program(codebase, Verb(request.verb), request.dialect, cwd, request.config or "")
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
