"""Runs as `runs` gives them, as JSON or as text."""

from __future__ import annotations

import os
import time
from typing import Iterable

from ..model.states import State
from ..model.verdict import Verdict
from ..records.run import Run
from .tables import columns, duration, printable

WIDTH = 80
MOST_READ = 20  # runs that have no stored result, and whose logs are read for one


def summary(run: Run, status: Verdict) -> dict[str, object]:
    record = run.record
    return {
        "id": record.id,
        "state": status.state,
        "exit_code": status.code,
        "reason": status.headline if status.state in (State.PENDING, State.UNKNOWN) else None,
        "label": run.label,
        "verb": record.verb,
        "package": record.package,
        "config": record.config,
        "args": record.request["args"],
        "result": record.result or None,
        "launcher": record.launcher,
        "gpus": record.attempts[-1].gpus if record.attempts else {},
        "created": record.created,
        "ended": record.ended,
        "attempts": len(record.attempts),
        "trials": len(record.trials) if run.is_sweep else None,
    }


def state_text(status: Verdict) -> str:
    if status.state in (State.PENDING, State.UNKNOWN) and status.headline:
        return f"{status.state} ({status.headline})"
    if status.state is State.FAILED and status.code:
        return f"{status.state} ({status.code})"
    return str(status.state)


def took(run: Run, status: Verdict) -> str:
    end = time.time() if status.state.is_live else run.record.ended
    return duration(end - run.record.created) if end else ""


def _what(run: Run) -> str:
    """What tells it from its neighbours comes last, and is the last to be cut."""
    record = run.record
    words = (
        []
        if record.verb.can_resume
        else [f"sweep of {len(record.trials)}:" if run.is_sweep else str(record.verb)]
    )
    words.append(os.path.basename(record.config) if record.config else record.package)
    words += [word for word in record.request["args"] if word != "--cfg-options"]
    return printable(" ".join(words))


def _result(run: Run, may_read: bool) -> str:
    result = run.record.result
    if result is None and may_read and run.attempts:
        from ..records.metrics import main_result
        from ..records.outputs import Holdings

        result = main_result(Holdings(run))
    if not result or result[1] is None:
        return ""
    return f"{_tail(printable(result[0]), 10, '/_')} {result[1]:.4g}"


def _tail(text: str, room: int, separators: str) -> str:
    """Its end, from the start of a word if one fits."""
    if len(text) <= room:
        return text
    starts = (index for index in range(len(text) - room, len(text)) if text[index - 1] in separators)
    return text[next(starts, -room) :]


def _shortened(label: str | None, what: str, room: int) -> str:
    if label:
        text = f"[{printable(label)}] {what}"
        return text if len(text) <= room else text[: room - 2] + ".."
    return what if len(what) <= room else ".." + _tail(what, room - 2, " ")


def runs_text(runs: Iterable[tuple[Run, Verdict]]) -> str:
    rows, texts = [["ID", "STATE", "TIME", "METRIC"]], []
    for index, (run, status) in enumerate(runs):
        state = state_text(status)
        if run.state is State.RUNNING and run.attempts and any(run.attempts[-1].gpus.values()):
            state = f"{status.state} GPU {next(filter(None, run.attempts[-1].gpus.values())).split()[0]}"
        rows.append(
            [
                run.id,
                state if len(state) <= 22 else state[:19] + "..)",
                took(run, status),
                _result(run, index < MOST_READ),
            ]
        )
        texts.append((run.label, _what(run)))
    room = max(12, WIDTH - sum(max(map(len, column)) + 2 for column in zip(*rows)))
    for row, text in zip(rows, [(None, "WHAT"), *texts]):
        row.append(_shortened(*text, room))
    return columns(rows)
