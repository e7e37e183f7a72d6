"""Which ranks failed by themselves, in what order, and what they said."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..model.causes import Cause, recognise
from ..rank import OWN_FOLDERS
from ..rank.board import Board

TRACEBACK = "Traceback (most recent call last):"
IGNORED = "Exception ignored"  # from a destructor or an atexit function: it ends nothing
CHAINED = ("During handling of the above exception", "The above exception was the direct cause")


@dataclass
class Ending:
    """Everything that is known about how an attempt ended."""

    board: Board
    reports: dict[str, dict[str, Any]]
    stop: str = ""  # INT, TERM, HUP, `stop`, or the `warning` of a time limit
    stalled_for: float = 0
    launcher_code: int = 0
    launcher_output: str = ""
    launcher_ended_by_us: bool = False
    slurm_job: str | None = None


class Failure(NamedTuple):
    moment: float
    rank: str
    code: int
    lines: list[str]
    cause: Cause | None

    @property
    def kind(self) -> str:
        return self.cause.name if self.cause else ""

    @property
    def is_victim(self) -> bool:
        return self.kind in ("lost-peer", "timeout")


def plain_lines(text: str) -> list[str]:
    text = re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", text)
    lines = (re.sub(r"^\[rank\d+\]: ?", "", line.rstrip().rpartition("\r")[2]) for line in text.split("\n"))
    return [line for line in lines if line.strip(" ^~") and not any(own in line for own in OWN_FOLDERS)]


def last_traceback(lines: list[str]) -> list[list[str]]:
    """The tracebacks of the last chain of exceptions, its root first."""
    chain: list[list[str]] = []
    is_aside = False
    for before, line in zip(["", *lines], lines):
        if line.startswith(IGNORED) or (chain and line.startswith("Exception in thread")):
            is_aside = True
        elif line.endswith(TRACEBACK):
            if not before.startswith(CHAINED) and not (is_aside and before.startswith("Exception i")):
                chain, is_aside = [], False
            if not is_aside:
                chain.append([TRACEBACK])
        elif chain and not is_aside and not line.startswith(CHAINED):
            chain[-1].append(line)
    return chain


def main_thread(dump: str) -> list[str]:
    """From faulthandler's output, which lists the main thread last."""
    frames = re.split(r"(?m)^(?:Current thread|Thread) .*$", dump)[-1]
    return [line for line in plain_lines(frames) if line.startswith("  File ")]


def _failure(rank: str, report: dict[str, Any], package: str) -> Failure:
    code, moment = report["code"], report["ended"]
    errors = report.get("stderr", "")
    lines, printed = plain_lines(errors), plain_lines(report.get("stdout", ""))
    chain = last_traceback(lines or printed)
    fatal = re.search(r"(?s)Fatal Python error: [^\n]*(?!.*Fatal Python error)", errors)
    if code < 0 and fatal:
        before, dump = errors[: fatal.start()], errors[fatal.start() :]
        current = re.search(r"(?ms)^Current thread .*?(\n\n|\Z)", dump)
        stack = main_thread(current[0] if current else dump)[:8]
        cause = recognise("\n".join(plain_lines(before)[-60:]), package) if "Abort" in fatal[0] else None
        context = plain_lines(before)[-3:] if "Abort" in fatal[0] else []
        return Failure(moment, rank, code, [*context, f"{fatal[0]} (most recent call first)", *stack], cause)
    # A traceback that the script logged and got over is followed by more output, or is old.
    after = [line for line in chain[-1][1:] if not line.startswith(" ")] if chain else []
    is_uncaught = code == 1 and any(line.endswith("in <module>") for part in chain for line in part[:7])
    is_recent = moment - report.get("traceback_at", 0) < 300
    if chain and code > 0 and is_recent and (is_uncaught or len(after) < 25):
        root = recognise("\n".join(chain[0]), package)
        whole = recognise("\n".join(line for part in chain for line in part), package)
        # A rank that raises, then loses its peers while it cleans up, is no victim.
        is_echo = whole and whole.name in ("lost-peer", "timeout") and not root
        shown = chain[0] if is_echo else chain[-1]
        if len(chain) > 1 and not is_echo:
            first = next((line for line in chain[0][1:] if not line.startswith(" ")), "")
            shown = [*shown, f"Raised while handling: {first}"]
        return Failure(report["traceback_at"], rank, code, shown, None if is_echo else whole)
    lines = [*printed[-4:], *lines[-8:]]
    return Failure(moment, rank, code, lines, recognise("\n".join(lines[-4:]), package) if code > 0 else None)


def failures(reports: dict[str, dict[str, Any]], package: str = "") -> list[Failure]:
    """First to last, without the ranks that were told to stop."""
    return sorted(
        (
            _failure(rank, report, package)
            for rank, report in reports.items()
            if (report.get("code") and ("signalled" not in report or report.get("lost") == "holder"))
            or (report.get("lost") and report["ended"] <= report.get("signalled", report["ended"]))
        ),
        key=lambda failure: failure.moment,
    )
