"""From an attempt's evidence to about twenty lines that say why it ended."""

from __future__ import annotations

import signal
from typing import Mapping

from ..model.causes import known_causes, recognise
from ..model.states import KILLED, STALLED, State, StopReason
from ..model.verdict import Verdict
from ..rank.messages import SCHEDULER, Report
from ..rank.system import shell_code, signal_number
from .blame import RankError, rank_errors
from .evidence import Evidence
from .tracebacks import excerpt, last_messages, main_thread

SIGKILL = 9
STOPPED_BY = {StopReason.REQUEST: "`mimtrain stop`", StopReason.INT: "Ctrl-C", StopReason.HUP: "SIGHUP"}


def judge(evidence: Evidence, package: str, launchers_account: Verdict | None = None) -> Verdict:
    """The rules are in order of precedence. `launchers_account` is from `Launcher.explain`."""
    errors = rank_errors(evidence.reports, package)
    culprit = next((error for error in errors if not error.is_victim), None)
    launcher_was_killed = (
        bool(evidence.launcher) and evidence.launcher_code < 0 and not evidence.launcher_ended_by_us
    )
    crashed_near_limit = evidence.stop is StopReason.TIME_LIMIT and culprit is not None
    if evidence.stop and not crashed_near_limit:
        return _stopped(evidence.stop, evidence.reports)
    if evidence.stalled_for:
        headline = f"no rank has written for {evidence.stalled_for:g} s"
        return Verdict(State.FAILED, STALLED, headline, stacks(evidence.reports), evidence.folder.path)
    if launchers_account:
        return launchers_account
    if culprit and not (launcher_was_killed and evidence.reports[culprit.rank].lost):
        return _own_failure(evidence, culprit)
    if launcher_was_killed:
        headline = f"{evidence.launcher} {_how(evidence.launcher_code)}"
        return Verdict(State.FAILED, shell_code(evidence.launcher_code), headline)
    disturbance = _vanished(evidence) or _signalled_from_outside(evidence.reports)
    if disturbance:
        return disturbance
    if errors:
        return _behind_victims(evidence, errors[0])
    workers = [report for rank, report in evidence.reports.items() if rank != SCHEDULER]
    any_started = any(report.has_keeper for report in workers)
    if all(report.finished for report in workers) or not (evidence.launcher_code or any_started):
        return Verdict(State.SUCCEEDED, 0, "succeeded")
    return _launcher_failure(evidence, package, any_started)


def _how(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
    return f"was killed by {name}"


def _who(rank: str, reports: Mapping[str, Report]) -> str:
    name = "the scheduler" if rank == SCHEDULER else f"rank {rank}"
    host = reports[rank].node or reports[rank].host
    return f"{name} on {host}" if host else name


def stacks(reports: Mapping[str, Report]) -> list[str]:
    """Each distinct stack once, the rarest first."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for rank, report in reports.items():
        if report.stack is not None:
            groups.setdefault(tuple(main_thread(report.stack)), []).append(rank)
    lines: list[str] = []
    for stack, ranks in sorted(groups.items(), key=lambda group: len(group[1])):
        noun = "ranks" if len(ranks) > 1 else "rank"
        lines.append(f"{noun} {', '.join(ranks)} (most recent call first):")
        if len(stack) > 8:
            lines += [*stack[:4], "  ...", *stack[-3:]]
        else:
            lines += stack or ["  no Python stack"]
    return lines


def _stopped(reason: StopReason, reports: Mapping[str, Report]) -> Verdict:
    headline = f"stopped by {STOPPED_BY.get(reason, 'SIGTERM')}"
    killed = [rank for rank, report in reports.items() if report.code == -SIGKILL]
    if killed:
        headline += f"; rank {', '.join(killed)} had not ended and was killed"
    return Verdict(State.STOPPED, reason.exit_code, headline)


def _own_failure(evidence: Evidence, error: RankError) -> Verdict:
    who, lost = _who(error.rank, evidence.reports), evidence.reports[error.rank].lost
    headline = f"{who} {_how(error.code)}"
    next_step = error.cause.next_step if error.cause else ""
    if lost:
        headline = f"{who} was stopped, because mimtrain's {lost} for it was killed"
    elif error.code == -SIGKILL:
        next_step = (
            "If nobody killed it, the host ran out of memory: `dmesg` says so. Try fewer DataLoader workers."
        )
    last_words = error.lines[-1].strip() if error.lines and error.code > 0 else _how(error.code)
    return Verdict(
        State.FAILED,
        shell_code(error.code),
        headline,
        excerpt(error.lines),
        evidence.folder.log(error.rank),
        next_step,
        error.cause,
        error.exception or last_words,
        raised=bool(error.exception),
    )


def _vanished(evidence: Evidence) -> Verdict | None:
    for rank, report in evidence.reports.items():
        if report.is_running:
            headline = f"{_who(rank, evidence.reports)} vanished: it or its host was killed"
            return Verdict(State.FAILED, KILLED, headline, log=evidence.folder.log(rank))
    return None


def _signalled_from_outside(reports: Mapping[str, Report]) -> Verdict | None:
    signalled = [
        (report.signalled, rank, report.outside_signal)
        for rank, report in reports.items()
        if report.outside_signal and report.signalled is not None
    ]
    if not signalled:
        return None
    _, rank, name = min(signalled)
    headline = f"{_who(rank, reports)} got SIG{name} from outside mimtrain"
    return Verdict(State.FAILED, shell_code(-signal_number(name)), headline)


def _behind_victims(evidence: Evidence, victim: RankError) -> Verdict:
    """No rank raised anything of its own, so the culprit is one that left, or one that never came."""
    reports = evidence.reports
    echo = excerpt([f"rank {victim.rank} then failed: {victim.exception}"]) if victim.exception else []
    left = [rank for rank, report in reports.items() if report.finished]
    if left:
        rank = min(left, key=lambda rank: reports[rank].ended or 0)
        headline = f"{_who(rank, reports)} exited with code 0 while other ranks still needed it"
        next_step = "Every rank must take the same number of steps: look for an early return, or uneven data."
        return Verdict(State.FAILED, 1, headline, echo, evidence.folder.log(rank), next_step)
    stuck = {
        rank: main_thread(report.stack)
        for rank, report in reports.items()
        if report.stack is not None and report.was_told_to_end
    }
    if stuck:
        rank = min(stuck, key=lambda rank: list(stuck.values()).count(stuck[rank]))
        headline = f"{_who(rank, reports)} stopped answering the other ranks"
        cause = known_causes()["timeout"]
        details, log = [*stacks(reports), *echo], evidence.folder.log(rank)
        return Verdict(State.FAILED, shell_code(victim.code), headline, details, log, cause.next_step, cause)
    return _own_failure(evidence, victim)


def _launcher_failure(evidence: Evidence, package: str, any_started: bool) -> Verdict:
    lines = last_messages(evidence.launcher_output)
    cause = recognise("\n".join(lines), package)
    headline = f"{evidence.launcher or 'the keeper'} {_how(evidence.launcher_code)}"
    if not any_started:
        headline += " before any rank started"
    code = shell_code(evidence.launcher_code) or 1
    next_step = cause.next_step if cause else ""
    return Verdict(State.FAILED, code, headline, excerpt(lines[-10:]), next_step=next_step, cause=cause)
