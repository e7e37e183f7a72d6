"""When an attempt's ranks are warned, stopped and killed. A pure policy: `Attempt` carries it out."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Mapping, NamedTuple

from ..diagnosis.blame import rank_errors
from ..model.states import StopReason
from ..rank.messages import SCHEDULER, Report

QUIET_NOTICE = 600  # seconds of silence before the one notice
STRAGGLER_NOTICE = 60
PEER_PATIENCE = 60  # for a culprit to finish cleaning up once its peers have failed
BRIEF_PATIENCE = 0.5
SCHEDULER_PATIENCE = 3
AFTER_GRACE = 5  # the keepers kill when the grace ends, and the launcher is killed this much later
AFTER_KILL = 3


class Phase(Enum):
    RUNNING = auto()
    STOPPING = auto()  # the scripts have their time to save
    KILLING = auto()  # the keepers were told to kill
    ABANDONED = auto()  # the launcher was killed


class Action(Enum):
    WARN = auto()
    STOP_AS_ASKED = auto()
    STOP = auto()
    STOP_WITH_STACKS = auto()
    KILL_RANKS = auto()
    KILL_LAUNCHER = auto()
    NOTE_SILENCE = auto()
    MEASURE = auto()  # the last rank's processor time
    SHOW_STRAGGLER = auto()


class Limits(NamedTuple):
    grace: float
    stall_timeout: float = 0
    warning: float = 0  # from a warning to the time limit
    news_delay: float = 0  # the longest that output can take to show in a report


class Sight(NamedTuple):
    """What is seen at one moment."""

    reports: Mapping[str, Report]
    silent_for: float = 0
    stop: StopReason | None = None
    kill: bool = False
    warned: bool = False
    idle_for: float = 0
    process_died: bool = False  # the launcher, or a keeper that has not reported an end


@dataclass(frozen=True)
class Course:
    """What has been decided so far."""

    phase: Phase = Phase.RUNNING
    due: float = math.inf  # when the phase ends by itself
    reason: StopReason | None = None
    stalled: bool = False
    noted_silence: bool = False
    measures: bool = False
    showed_straggler: bool = False


class Step(NamedTuple):
    course: Course
    action: Action | None = None


def next_step(course: Course, sight: Sight, limits: Limits, now: float) -> Step:
    """To be asked again after each action, until there is none."""
    if sight.stop and course.reason in (None, StopReason.TIME_LIMIT):
        course = replace(course, reason=sight.stop)
        if course.phase is Phase.RUNNING:
            return _stop(course, Action.STOP_AS_ASKED, limits, now)
    if course.phase is Phase.RUNNING:
        return _while_running(course, sight, limits, now)
    if sight.kill and course.phase is Phase.STOPPING:
        return Step(
            replace(course, phase=Phase.KILLING, due=min(course.due, now + AFTER_KILL)), Action.KILL_RANKS
        )
    if now >= course.due:
        return Step(replace(course, phase=Phase.ABANDONED, due=math.inf), Action.KILL_LAUNCHER)
    return Step(course)


def _stop(course: Course, action: Action, limits: Limits, now: float) -> Step:
    return Step(replace(course, phase=Phase.STOPPING, due=now + limits.grace + AFTER_GRACE), action)


def _while_running(course: Course, sight: Sight, limits: Limits, now: float) -> Step:
    if sight.warned and not course.reason:
        due = min(course.due, now + limits.warning / 2)
        return Step(replace(course, reason=StopReason.TIME_LIMIT, due=due), Action.WARN)
    patience, action = _patience(course, sight, limits)
    due = min(course.due, now + patience)
    if now >= due:
        return _stop(course, action, limits, now)
    if due != course.due:
        course = replace(course, due=due)
    if limits.stall_timeout:
        if sight.silent_for > limits.stall_timeout + limits.news_delay:
            return _stop(replace(course, stalled=True), Action.STOP_WITH_STACKS, limits, now)
    elif sight.silent_for > QUIET_NOTICE and not course.noted_silence:
        return Step(replace(course, noted_silence=True), Action.NOTE_SILENCE)
    return _for_a_straggler(course, sight)


def _for_a_straggler(course: Course, sight: Sight) -> Step:
    left = [report for report in sight.reports.values() if not report.finished]
    is_alone = len(left) == 1 < len(sight.reports) and left[0].is_running
    if not is_alone or course.showed_straggler or course.due < math.inf or sight.silent_for < 1:
        return Step(course)
    if not course.measures:
        return Step(replace(course, measures=True), Action.MEASURE)
    if min(sight.silent_for, sight.idle_for) > STRAGGLER_NOTICE:
        return Step(replace(course, showed_straggler=True), Action.SHOW_STRAGGLER)
    return Step(course)


def _patience(course: Course, sight: Sight, limits: Limits) -> tuple[float, Action]:
    """How much longer the ranks may run, and how they are stopped then."""
    reports = sight.reports
    errors = rank_errors(reports)
    if sight.process_died or not all(error.is_victim for error in errors):
        return 0, Action.STOP
    if errors:
        if any(report.code == 0 for report in reports.values()):  # it left early, and is the culprit
            return BRIEF_PATIENCE, Action.STOP
        if any(error.lost_a_peer for error in errors):  # the culprit's traceback may be still to come
            return min(PEER_PATIENCE, limits.grace), Action.STOP_WITH_STACKS
        return BRIEF_PATIENCE, Action.STOP_WITH_STACKS
    if [rank for rank, report in reports.items() if not report.has_ended] == [SCHEDULER]:
        return SCHEDULER_PATIENCE, Action.STOP
    if course.reason and all(report.handles_warning is False for report in reports.values()):
        return 0, Action.STOP  # no script can use the warning
    return math.inf, Action.STOP
