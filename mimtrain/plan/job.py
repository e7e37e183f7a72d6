"""A Job: a request with everything looked up and checked."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Sequence

from .. import host, launchers
from ..codebase import checks
from ..codebase.arguments import Arguments
from ..codebase.config_file import ConfigFile
from ..codebase.keys import check_overrides
from ..codebase.lookup import find_codebase
from ..codebase.program import Program, load_program, read_call
from ..codebase.sources import read_source
from ..errors import Refusal
from ..launchers.base import Launcher, Placement
from ..model.options import Request
from ..model.trial import Trial
from ..notes import note
from .accelerate_config import with_accelerate_count

if TYPE_CHECKING:
    from ..records.snapshot import Snapshot


@dataclass(frozen=True)
class Job:
    request: Request
    program: Program
    launcher: Launcher
    place: Placement
    config: Path | None
    names_config: bool  # whether the user gave CONFIG, and not the script's own flag or nothing
    contents: ConfigFile
    args: list[str]  # the script's, without CONFIG
    trial: Trial | None = None
    after_jobs: Sequence[str] = ()  # the cluster's, that must succeed before it starts
    snapshot: Snapshot | None = None  # an earlier run's, that this one is to use
    trusts_checkpoint: bool = False  # whether a test's checkpoint is one that a run of ours wrote

    @property
    def cwd(self) -> Path:
        return Path(self.request.cwd)

    @property
    def config_digest(self) -> str:
        import hashlib

        return hashlib.sha256(b"\0".join(read_source(path) for path in self.contents.files)).hexdigest()

    @property
    def named_files(self) -> list[Path]:
        """The script and every config that the request names."""
        more = [self.cwd / self.request.accelerate_config] if self.request.accelerate_config else []
        return [self.program.script.path, *self.contents.files, *more]

    @property
    def stem(self) -> str:
        return (self.config or self.program.script.path).stem

    @property
    def name(self) -> str:
        return self.request.job_name or self.stem

    def arguments(self) -> Arguments:
        """A new one each time, to be added to."""
        return Arguments(self.program, self.args)

    @property
    def assigned_work_dir(self) -> str | None:
        """One that mimtrain gives the script, in place of what its arguments and config say."""
        if self.request.work_dir:
            return self.request.work_dir
        return self.trial.work_dir if self.trial else None

    @property
    def work_dir(self) -> Path | None:
        """Where the script will write, if that can be told."""
        chosen = self.assigned_work_dir or self.arguments().given("work_dir") or self._default_work_dir()
        if not isinstance(chosen, str) or not chosen or re.search(r"\{\{|\$\{|://", chosen):
            return None
        return Path(os.path.abspath(self.cwd / os.path.expanduser(chosen)))

    def _default_work_dir(self) -> object:
        dialect = self.program.dialect
        if dialect.fresh_work_dir:
            return None
        flag = self.program.script.flag(dialect.work_dir.rstrip("="))
        if flag and flag.keywords.get("default"):
            return flag.keywords["default"]
        if dialect.work_dir_key:
            # A key that the config sets from code is unknown; one that it only might set is taken as unset.
            value, missing_parts = self.contents.deepest(dialect.work_dir_key)
            if value and not missing_parts and "${" not in str(value):
                return value
            if not self.arguments().can_set("work_dir"):
                return None
        return dialect.default_work_dir.replace("{stem}", self.stem)

    @property
    def names_work_dir(self) -> bool:
        """Whether the user chose it, on the command line or in the config."""
        if self.assigned_work_dir or self.arguments().given("work_dir"):
            return True
        key = self.program.dialect.work_dir_key
        value = self.contents.get(key) if key else None
        return isinstance(value, str) and "${" not in value

    @property
    def shares_work_dir(self) -> bool:
        """Whether the script makes a folder of its own in there for each run."""
        return self.program.dialect.shared_work_dir and not self.assigned_work_dir

    @property
    def claimed_work_dir(self) -> Path | None:
        """The work dir, if this mimtrain is the one to claim it."""
        if self.place.first_rank or not self.request.verb.trains:
            return None
        return self.work_dir

    @property
    def devices_for_script(self) -> int | None:
        """On each host, for a framework that must be told. None leaves one process to its own count."""
        place = self.place
        if place.ranks > 1:
            return place.ranks_per_node
        return place.gpus if place.gpus and (place.narrowed or place.is_remote) else None

    @property
    def gpus_for_script(self) -> int | None:
        """For the --gpus of a script that uses several GPUs from one process, where it needs telling."""
        flag = self.program.script.flag("--gpus")
        if not flag or flag.keywords.get("type") != "int" or flag.arity != 1 or self.place.ranks > 1:
            return None
        asked, default = self.request.gpus, flag.keywords.get("default")
        count = self.place.gpus if asked is None else asked
        differs = asked is not None and isinstance(default, int) and default != asked
        if count > 1 or differs or flag.keywords.get("required"):
            return count
        return None


def prepare(request: Request, trial: Trial | None = None) -> Job:
    cwd = Path(request.cwd)
    codebase = find_codebase(request.package, cwd)
    program = load_program(codebase, request.verb, request.dialect, cwd, request.config or "")
    if request.verb.trains and not request.no_check:
        checks.check_is_script(program, request.package)
    program, call = read_call(request, program)
    launcher = launchers.choose(with_accelerate_count(request), program)
    job = Job(
        request,
        program,
        launcher,
        launcher.place(),
        call.config,
        call.names_config,
        call.contents,
        call.args,
        trial,
    )
    _check_options(job)
    if not request.no_check:
        _check(job)
    return job


def _check_options(job: Job) -> None:
    request, place = job.request, job.place
    if request.max_restarts and place.is_partial and "max_restarts" in request.typed:
        raise Refusal(
            "--max-restarts needs one mimtrain that starts every rank.",
            "Use --launcher slurm or mpi for several hosts.",
        )
    listens_here = not place.is_remote and not place.first_rank
    if request.port and listens_here and not request.dry_run and not host.port_is_free(request.port):
        raise Refusal(f"Port {request.port} is in use.", "Leave out --port to get a free one.")


def _check(job: Job) -> None:
    checks.check_flags(job.program, job.arguments().groups)
    checks.check_config(job.program, job.contents)
    if job.devices_for_script:
        key = job.program.dialect.ranks_key
        given = job.arguments().given_override(key) if key else None
        checks.check_ranks_join(job.program, given, job.place.ranks, job.devices_for_script)
    check_overrides(job.program, job.contents, job.arguments().given_overrides())
    if not job.request.dry_run:  # a command can be printed for another environment
        checks.check_engine(job.program, job.cwd)
    work_dir = job.work_dir
    if not work_dir:
        return
    may_be_a_nodes_own = (
        job.place.is_remote and not work_dir.parent.exists() and job.cwd not in work_dir.parents
    )
    if not may_be_a_nodes_own:
        checks.check_writable(work_dir)


def note_taken_flags(job: Job, taken: tuple[str, ...]) -> None:
    """Say which of the flags that we took for ours the script declares too, and will not get."""
    passed_on = ["--launcher", "--work-dir", "--checkpoint"]
    if job.program.dialect.port.rstrip("=") == "--port":
        passed_on.append("--port")
    if job.gpus_for_script is not None:
        passed_on.append("--gpus")
    for name in taken:
        if job.program.script.flag(name) and name not in passed_on and not job.arguments().has(name):
            note(f"mimtrain took {name}, which the script also has; the script's own goes after `--`")
