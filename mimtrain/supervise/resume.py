"""From a run that has ended, and what the user changes, to the request that continues it."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, Mapping, Sequence

from ..errors import Refusal
from ..launchers import superseded_by
from ..model.options import Request
from ..records.observer import is_live
from ..records.run import Run


def resumed_request(run: Run, changes: Mapping[str, Any], args: Sequence[str]) -> Request:
    verb = run.record.verb
    if not verb.can_resume:
        again = f"Give the same {verb} command again." if verb.is_sweep else "Start it again."
        raise Refusal(f"{run.id} is a `{verb}`, which has nothing to resume.", again)
    if is_live(run):
        raise Refusal(f"Run {run.id} has not ended.", f"`mimtrain stop {run.id}` stops it.")
    request = run.request()
    cleared: dict[str, Any] = dict.fromkeys(superseded_by(changes, request))
    typed = [name for name in request.typed if name not in cleared]
    request = replace(
        request, **{**cleared, **changes}, typed=[*typed, *changes], args=[*request.args, *args]
    )
    if "work_dir" not in changes:
        return request
    if not os.path.isdir(changes["work_dir"]):
        raise Refusal(
            f"There is no folder {changes['work_dir']}.", "Give the place that the work dir moved to."
        )
    return replace(request, work_dir=os.path.abspath(changes["work_dir"]))
