"""Which ranks failed by themselves, in what order, and what they said."""

from __future__ import annotations

import re
from typing import Mapping, NamedTuple

from ..model.causes import Cause, recognise
from ..rank.messages import Report
from .tracebacks import last_traceback, main_thread, message_lines, plain_lines

VICTIMS_CAUSES = ("lost-peer", "timeout")
# A traceback that the script logged and got over is old, or is followed by more output than this.
RECENT_SECONDS = 300
MOST_LINES_AFTER = 25


class RankError(NamedTuple):
    moment: float
    rank: str
    code: int
    lines: list[str]  # what to show
    cause: Cause | None
    exception: str = ""

    @property
    def is_victim(self) -> bool:
        """Whether it only suffered from another rank's fault."""
        return self.cause is not None and self.cause.name in VICTIMS_CAUSES

    @property
    def lost_a_peer(self) -> bool:
        return self.cause is not None and self.cause.name == "lost-peer"


def rank_errors(reports: Mapping[str, Report], package: str = "") -> list[RankError]:
    """First to last, without the ranks that were told to stop."""
    errors = [_read(rank, report, package) for rank, report in reports.items() if _failed_unprovoked(report)]
    return sorted(errors, key=lambda error: error.moment)


def _failed_unprovoked(report: Report) -> bool:
    if report.ended is None:
        return False
    if report.lost == "holder":
        return True
    if report.signalled is None:
        return bool(report.code or report.lost)
    return report.lost is not None and report.ended <= report.signalled


def _read(rank: str, report: Report, package: str) -> RankError:
    error = RankError(report.ended or 0, rank, report.code or 0, [], None)
    fatal = re.search(r"(?s)Fatal Python error: [^\n]*(?!.*Fatal Python error)", report.stderr)
    if error.code < 0 and fatal:
        return _from_fatal_dump(error, report.stderr, fatal, package)
    errors, printed = plain_lines(report.stderr), plain_lines(report.stdout)
    chain = last_traceback(errors or printed)
    if chain and _ended_by(chain, error, report.traceback_at):
        return _from_traceback(error._replace(moment=report.traceback_at), chain, package)
    errors = [line for line in errors if not line.startswith("\t")]  # a long list would push its heading out
    lines = [*printed[-4:], *errors[-8:]]
    cause = recognise("\n".join(errors[-8:] or lines), package) if error.code > 0 else None
    return error._replace(lines=lines, cause=cause)


def _ended_by(chain: list[list[str]], error: RankError, printed_at: float) -> bool:
    if error.code <= 0 or error.moment - printed_at >= RECENT_SECONDS:
        return False
    reaches_top = any(line.endswith("in <module>") for traceback in chain for line in traceback[:7])
    is_uncaught = error.code == 1 and reaches_top
    return is_uncaught or len(message_lines(chain[-1])) < MOST_LINES_AFTER


def _from_fatal_dump(error: RankError, output: str, fatal: re.Match[str], package: str) -> RankError:
    before, dump = plain_lines(output[: fatal.start()]), output[fatal.start() :]
    current = re.search(r"(?ms)^Current thread .*?(\n\n|\Z)", dump)
    stack = main_thread(current[0] if current else dump)[:8]
    lines = [f"{fatal[0]} (most recent call first)", *stack]
    if "Abort" not in fatal[0]:
        return error._replace(lines=lines)
    # Native code says why before it aborts.
    return error._replace(lines=[*before[-3:], *lines], cause=recognise("\n".join(before[-60:]), package))


def _from_traceback(error: RankError, chain: list[list[str]], package: str) -> RankError:
    root, last = chain[0], chain[-1]
    whole = "\n".join(line for traceback in chain for line in traceback)
    error = error._replace(lines=last, cause=recognise(whole, package), exception=_exception(last))
    if error.is_victim and not recognise("\n".join(root), package):
        # A rank that raises, then loses its peers while it cleans up, is no victim.
        return error._replace(lines=root, cause=None, exception=_exception(root))
    if len(chain) > 1:
        return error._replace(lines=[*last, f"Raised while handling: {_exception(root)}"])
    return error


def _exception(traceback: list[str]) -> str:
    return next(iter(message_lines(traceback)), "")
