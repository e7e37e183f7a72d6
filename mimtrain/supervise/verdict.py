"""From how an attempt ended to about twenty lines that say why."""

from __future__ import annotations

import signal
import time
from typing import Any, NamedTuple

from .. import slurm
from ..model.causes import Cause, known_causes, recognise
from ..rank.system import shell_code
from .blame import Ending, Failure, failures, last_traceback, main_thread, plain_lines

SLURM_CAUSES = ("time-limit", "preempted", "cancelled", "host-memory")
EXCERPT_LINES = 14
STALLED = 124  # as timeout(1) exits


class Verdict(NamedTuple):
    state: str
    code: int
    text: str
    cause: Cause | None = None

    @property
    def kind(self) -> str:
        return self.cause.name if self.cause else ""


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


def _how(code: int) -> str:
    return f"was killed by {_signal_name(-code)}" if code < 0 else f"exited with code {code}"


def _who(rank: str, report: dict[str, Any]) -> str:
    host = report.get("node") or report.get("host")
    return ("the scheduler" if rank == "scheduler" else f"rank {rank}") + (f" on {host}" if host else "")


def _excerpt(lines: list[str]) -> list[str]:
    """Long tracebacks lose their middle, and long messages their end."""
    start = next(
        (index for index, line in enumerate(lines) if index and not line.startswith(" ")), len(lines)
    )
    if len(lines) > EXCERPT_LINES and lines[0].startswith("Traceback"):
        frames, message = lines[1:start], lines[start:]
        message = message if len(message) <= 4 else [*message[:3], message[-1]]
        room = (EXCERPT_LINES - 4 - len(message)) // 2 * 2
        if len(frames) > room + 3:
            frames = [*frames[:2], "  ...", *frames[-room:]]
        lines = [lines[0], *frames, *message]
    return ["  " + (line if len(line) <= 400 else line[:400] + " ...") for line in lines]


def _stacks(reports: dict[str, dict[str, Any]]) -> list[str]:
    groups: dict[tuple[str, ...], list[str]] = {}
    for rank, report in reports.items():
        if "stack" in report:
            groups.setdefault(tuple(main_thread(report["stack"])), []).append(rank)
    lines = []
    for stack, ranks in sorted(groups.items(), key=lambda group: len(group[1])):
        shown = stack if len(stack) <= 8 else (*stack[:4], "  ...", *stack[-3:])
        lines += [f"  rank{'s' * (len(ranks) > 1)} {', '.join(ranks)} (most recent call first):"]
        lines += [f"  {frame}" for frame in shown or ["  no Python stack"]]
    return lines


def _text(headline: str, body: list[str], log: str = "", next_step: str = "") -> str:
    return "\n".join(
        filter(None, [headline, *body, log and f"Log: {log}", next_step and f"Next: {next_step}"])
    )


def _own_failure(ending: Ending, failure: Failure) -> Verdict:
    report, cause = ending.reports[failure.rank], failure.cause
    next_step = cause.next_step if cause else ""
    headline = f"{_who(failure.rank, report)} {_how(failure.code)}"
    if report.get("lost"):
        headline = (
            f"{_who(failure.rank, report)} was stopped, because mimtrain's {report['lost']} for it was killed"
        )
    elif failure.code == -9:
        next_step = (
            "If nobody killed it, the host ran out of memory: `dmesg` says so. Try fewer DataLoader workers."
        )
    text = _text(headline, _excerpt(failure.lines), ending.board.log(failure.rank), next_step)
    return Verdict("failed", shell_code(failure.code), text, cause)


def _behind_victims(ending: Ending, victim: Failure) -> Verdict:
    """No rank raised anything of its own, so the culprit is one that left, or one that never came."""
    reports = ending.reports
    left = [rank for rank, report in reports.items() if report.get("code") == 0 and "signalled" not in report]
    stuck = [rank for rank, report in reports.items() if "stack" in report and report.get("signalled")]
    last_words = [line for line in victim.lines[1:] if not line.startswith(" ")][:1]
    echo = _excerpt([f"rank {victim.rank} then failed: {line}" for line in last_words])
    if left:
        rank = min(left, key=lambda rank: reports[rank]["ended"])
        headline = f"{_who(rank, reports[rank])} exited with code 0 while other ranks still needed it"
        next_step = "Every rank must take the same number of steps: look for an early return, or uneven data."
        return Verdict("failed", 1, _text(headline, echo, ending.board.log(rank), next_step))
    if stuck:
        stacks = [main_thread(reports[rank]["stack"]) for rank in stuck]
        rank = min(zip(stuck, stacks), key=lambda pair: stacks.count(pair[1]))[0]
        headline = f"{_who(rank, reports[rank])} stopped answering the other ranks"
        cause = known_causes()["timeout"]
        text = _text(headline, [*_stacks(reports), *echo], ending.board.log(rank), cause.next_step)
        return Verdict("failed", shell_code(victim.code), text, cause)
    return _own_failure(ending, victim)


def slurm_cause(ending: Ending) -> Cause | None:
    """srun's exit code hides a cancelled, preempted or timed-out job, so ask what happened."""
    if not ending.slurm_job or ending.launcher_ended_by_us:
        return None
    said = [
        line for line in plain_lines(ending.launcher_output) if line.startswith(("slurmstepd", "srun:", "["))
    ]
    cause = recognise("\n".join(line for line in said if "***" in line or "oom" in line or "revoked" in line))
    signalled = [rank for rank, report in ending.reports.items() if "outside_signal" in report]
    for _ in range(15 if signalled else 1):
        if cause and cause.name in SLURM_CAUSES:
            break
        state = (slurm.queue() or {}).get(ending.slurm_job, ("", ""))[0]
        cause = recognise(state)
        if state != "COMPLETING":
            break
        time.sleep(0.2 * bool(signalled))
    if not cause or cause.name not in SLURM_CAUSES:
        return None
    # srun answers a rank's own failure by cancelling the step.
    unprovoked = [failure for failure in failures(ending.reports) if not (signalled and failure.is_victim)]
    return None if cause.name == "cancelled" and unprovoked and unprovoked[0].rank not in signalled else cause


def cut_short(job: str | None, cause: Cause) -> Verdict:
    what = {"time-limit": "reached its time limit", "host-memory": "ran out of memory"}.get(cause.name)
    text = _text(f"Slurm job {job} {what or 'was ' + cause.name}", [], next_step=cause.next_step)
    return Verdict("stopped" if cause.name == "cancelled" else "failed", 143, text, cause)


def judge(ending: Ending, package: str, launcher: str) -> Verdict:
    reports = ending.reports
    found = failures(reports, package)
    own = [failure for failure in found if not failure.is_victim]
    if ending.stop and not (ending.stop == "warning" and own):
        number = int(signal.Signals[f"SIG{ending.stop}"]) if ending.stop in ("INT", "HUP") else 15
        how = {"stop": "`mimtrain stop`", "INT": "Ctrl-C"}.get(ending.stop, _signal_name(number))
        killed = [rank for rank, report in reports.items() if report.get("code") == -9]
        late = f"; rank {', '.join(killed)} had not ended and was killed" if killed else ""
        return Verdict("stopped", 128 + number, f"stopped by {how}{late}")
    if ending.stalled_for:
        text = _text(
            f"no rank has written for {ending.stalled_for:g} s", _stacks(reports), ending.board.folder
        )
        return Verdict("failed", STALLED, text)
    cause = slurm_cause(ending) if ending.launcher_code >= 0 else None
    if cause:
        return cut_short(ending.slurm_job, cause)
    launcher_killed = ending.launcher_code < 0 and not ending.launcher_ended_by_us and launcher
    if own and not (launcher_killed and reports[own[0].rank].get("lost")):
        return _own_failure(ending, own[0])
    if launcher_killed:
        return Verdict("failed", shell_code(ending.launcher_code), f"{launcher} {_how(ending.launcher_code)}")
    outside = sorted(
        (r["signalled"], rank) for rank, r in reports.items() if "outside_signal" in r and "signalled" in r
    )
    vanished = [rank for rank, report in reports.items() if report and "ended" not in report]
    if vanished:
        headline = f"{_who(vanished[0], reports[vanished[0]])} vanished: it or its host was killed"
        return Verdict("failed", 137, _text(headline, [], ending.board.log(vanished[0])))
    if outside:
        rank = outside[0][1]
        number = signal.Signals["SIG" + reports[rank]["outside_signal"]]
        return Verdict(
            "failed", 128 + number, f"{_who(rank, reports[rank])} got {number.name} from outside mimtrain"
        )
    if found:
        return _behind_victims(ending, found[0])
    workers = [report for rank, report in reports.items() if rank != "scheduler"]
    finished = all(report.get("code") == 0 and "signalled" not in report for report in workers)
    if finished or not (ending.launcher_code or any(workers)):
        return Verdict("succeeded", 0, "succeeded")
    lines = plain_lines(ending.launcher_output)
    lines = [
        line for line in (last_traceback(lines) or [lines])[-1] if not line.startswith((" ", "Traceback"))
    ]
    cause = recognise("\n".join(lines), package)
    if cause and cause.name == "slurm-refusal":
        headline = f"Slurm refuses this request: {lines[-1].rpartition(': ')[2]}"
        return Verdict("failed", 2, _text(headline, [], next_step=cause.next_step), cause)
    headline = f"{launcher or 'the keeper'} {_how(ending.launcher_code)}" + " before any rank started" * (
        not any(workers)
    )
    text = _text(headline, _excerpt(lines[-10:]), next_step=cause.next_step if cause else "")
    return Verdict("failed", shell_code(ending.launcher_code) or 1, text, cause)
