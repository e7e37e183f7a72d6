"""From a run that has ended, and what the user changes, to the request that continues or repeats it."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, Mapping, Sequence

from ..codebase.merging import merged
from ..errors import Refusal
from ..launchers import named, superseded_by
from ..model.options import Request
from ..notes import listening
from ..plan.job import Job, prepare
from ..plan.resuming import are_resume_words
from ..records.observer import refuse_unless_ended
from ..records.run import Run


def repeated_request(run: Run, changes: Mapping[str, Any], args: Sequence[str]) -> Request:
    """For `rerun`. What was particular to the run's place in time is left out."""
    if run.is_sweep:
        raise Refusal(
            f"{run.id} is a sweep.", f"Rerun one of its trials, which `mimtrain show {run.id}` lists."
        )
    request = replace(_own_request(run), work_dir=None, after=None, label=None)
    if args:
        request = replace(request, args=merged(_job_of(request, run).program, request.args, args))
    return _with_options(request, changes)


def _own_request(run: Run) -> Request:
    request = replace(run.request(), prune=False)  # a trial that is asked for by hand runs to its end
    if run.record.trial and request.gpus is None and not named(run.record.launcher).queue:
        return replace(request, gpus=1)  # its devices are the sweep's whole pool
    return request


def _with_options(request: Request, changes: Mapping[str, Any]) -> Request:
    cleared: dict[str, Any] = dict.fromkeys(superseded_by(changes, request))
    typed = [name for name in request.typed if name not in cleared]
    return replace(request, **{**cleared, **changes}, typed=[*typed, *changes])


def _job_of(request: Request, run: Run) -> Job:
    with listening(None):
        return prepare(replace(request, no_check=True, port=None), run.record.trial)


def resumed_request(run: Run, changes: Mapping[str, Any], args: Sequence[str], after_dashes: bool) -> Request:
    """`after_dashes` says that the script's words followed `--`."""
    verb = run.record.verb
    if not verb.can_resume:
        again = f"Give the same {verb} command again." if verb.is_sweep else "Start it again."
        raise Refusal(f"{run.id} is a `{verb}`, which has nothing to resume.", again)
    refuse_unless_ended(run)
    request = replace(_own_request(run), after=None)
    if args:
        request = _with_words(request, run, args, after_dashes)
    request = _with_options(request, changes)
    if "work_dir" not in changes:
        return request
    if not os.path.isdir(changes["work_dir"]):
        raise Refusal(
            f"There is no folder {changes['work_dir']}.", "Give the place that the work dir moved to."
        )
    return replace(request, work_dir=os.path.abspath(changes["work_dir"]))


def _with_words(request: Request, run: Run, args: Sequence[str], after_dashes: bool) -> Request:
    job = _job_of(request, run)
    if are_resume_words(job, args, after_dashes):
        run.record.own_resume = len(run.attempts) + 1
    return replace(request, args=merged(job.program, request.args, args))
