"""train() and its siblings. Each returns (ok, message) for success and for every expected failure."""

from __future__ import annotations

import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Mapping, Sequence, Tuple, Union

from . import dispatch
from .errors import Refusal, as_refusal
from .model.options import OPTIONS, Options, check_options
from .model.reply import Reply
from .model.verbs import Verb
from .notes import listening
from .settings import make_request, script_words
from .ui import messages

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .records.run import Run
    from .run_info import RunInfo

Name = Union[str, "os.PathLike[str]"]
Words = Union[str, Sequence[str], None]


class Result(Tuple[bool, str]):
    """`(ok, msg)`."""

    _record: str | None = None

    @property
    def run(self) -> RunInfo | None:
        """As it stands now. None where none was made, as for a refusal or a dry run."""
        from .records.run import Run

        return _info(Run.load(self._record)) if self._record else None


def _info(run: Run) -> RunInfo:
    from .records.observer import Observer
    from .run_info import RunInfo

    return RunInfo(run, Observer().status(run))


def runs() -> list[RunInfo]:
    """This project's, newest first."""
    from .records.observer import Observer
    from .records.store import all_runs
    from .run_info import RunInfo

    observer = Observer()
    return [RunInfo(run, observer.status(run)) for run in all_runs(Path.cwd())]


def show(run: Name | None = None) -> RunInfo:
    """By id, label or work dir; by default the latest. Raises LookupError if there is no such run."""
    from .records.store import find_run

    try:
        return _info(find_run(Path.cwd(), None if run is None else str(run)))
    except Refusal as refusal:
        raise LookupError(str(refusal)) from None


class _Default(int):
    """A default that a signature can show, and that still gives way to settings and to --devices."""


ONE_GPU = _Default(1)
CPUS = _Default(OPTIONS["cpus_per_task"].default)


def _result(action: Callable[[], Reply]) -> Result:
    try:
        with listening(messages.remark):
            reply = action()
    except (Refusal, OSError) as error:
        return Result((False, str(as_refusal(error))))
    if reply.interrupted_by and reply.interrupted_by.is_signal:
        # The ranks are gone. Now the signal is the caller's, or a loop over train() could never be stopped.
        signal.raise_signal(signal.Signals[f"SIG{reply.interrupted_by.value}"])
    message = reply.message
    if reply.results:
        from .ui.tables import ranking_text

        message += f"\n{ranking_text(reply.results)}"
    result = Result((reply.code == 0, message))
    result._record = reply.record
    return result


def _given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    named = {name: value for name, value in arguments.items() if name in OPTIONS}
    given = {
        name: value for name, value in named.items() if not isinstance(value, _Default) and value is not False
    }
    return {**given, **arguments["options"]}


def _launch(verb: str, arguments: Mapping[str, Any]) -> Result:
    config = arguments["tool" if Verb(verb).names_tool else "config"]
    return _result(
        lambda: dispatch.perform(
            make_request(verb, arguments["package"], config, arguments["other_args"], _given(arguments))
        )
    )


def train(
    package: Name,
    config: Name | None = None,
    gpus: int = ONE_GPU,
    gpus_per_node: int | None = None,
    cpus_per_task: int = CPUS,
    partition: str | None = None,
    launcher: str | None = None,
    port: int | None = None,
    srun_args: Words = None,
    other_args: Sequence[object] = (),
    *,
    yes: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Train `package` with `config`. The keywords are the options of `mimtrain train`."""
    return _launch("train", locals())


def test(
    package: Name,
    config: Name | None = None,
    checkpoint: Name | None = None,
    gpus: int = ONE_GPU,
    gpus_per_node: int | None = None,
    cpus_per_task: int = CPUS,
    partition: str | None = None,
    launcher: str | None = None,
    port: int | None = None,
    srun_args: Words = None,
    other_args: Sequence[object] = (),
    *,
    yes: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Run the codebase's test script, by default on the latest checkpoint of this config's latest run."""
    return _launch("test", locals())


test.__test__ = False  # type: ignore[attr-defined]  # or pytest collects it from any file that imports it


def run(
    package: Name,
    tool: str,
    other_args: Sequence[object] = (),
    *,
    gpus: int = ONE_GPU,
    partition: str | None = None,
    launcher: str | None = None,
    yes: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Run one of the codebase's tools, such as `analysis_tools:analyze_logs`."""
    return _launch("run", locals())


def gridsearch(
    package: Name,
    config: Name | None = None,
    gpus: int = ONE_GPU,
    gpus_per_node: int | None = None,
    cpus_per_task: int = CPUS,
    partition: str | None = None,
    launcher: str | None = None,
    port: int | None = None,
    srun_args: Words = None,
    search_args: Words = None,
    other_args: Sequence[object] = (),
    *,
    repeats: int | None = None,
    work_dir: Name | None = None,
    runs_per_gpu: int | None = None,
    max_jobs: int | None = None,
    metric: str | None = None,
    rank_by: str | None = None,
    prune: bool = False,
    no_prune: bool = False,
    yes: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Run a grid, repeats or both. The message holds the ranking."""
    return _launch("gridsearch", locals())


def tune(
    package: Name, config: Name | None = None, *, other_args: Sequence[object] = (), **options: Any
) -> Result:
    """Search ranges. The keywords are the options of `mimtrain tune`."""
    return _launch("tune", locals())


def resume(
    run: str | None = None,
    *,
    gpus: int | None = None,
    gpus_per_node: int | None = None,
    cpus_per_task: int | None = None,
    partition: str | None = None,
    launcher: str | None = None,
    port: int | None = None,
    srun_args: Words = None,
    work_dir: Name | None = None,
    other_args: Sequence[object] = (),
    **options: Unpack[Options],
) -> Result:
    """Continue a run, by default the latest, from its latest whole checkpoint."""
    changes = _given(locals())
    from .records.store import find_run

    def action() -> Reply:
        options = check_options("resume", changes)
        return dispatch.resume(
            find_run(Path.cwd(), run), options, script_words(other_args), after_dashes=True
        )

    return _result(action)


def rerun(run: str | None = None, *, other_args: Sequence[object] = (), **options: Any) -> Result:
    """Repeat a run from its snapshot, in a new work dir. The keywords are the options of `mimtrain rerun`."""
    from .records.store import find_run

    def action() -> Reply:
        return dispatch.rerun(
            find_run(Path.cwd(), run), check_options("rerun", options), script_words(other_args)
        )

    return _result(action)


def install(package: str, *, yes: bool = False) -> Result:
    """Install a codebase with what it needs to train."""

    def action() -> Reply:
        dispatch.install(package, yes)
        return Reply(0, f"installed {package}")

    return _result(action)
