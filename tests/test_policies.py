"""When to stop, whom to blame and whether to retry: tables of plain values, with no process."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mimtrain.diagnosis.evidence import Evidence
from mimtrain.diagnosis.judge import judge
from mimtrain.errors import Refusal
from mimtrain.model.causes import known_causes
from mimtrain.model.states import State, StopReason
from mimtrain.model.verdict import Verdict
from mimtrain.rank.messages import Instructions, OnFailure, Report, ServerAddress
from mimtrain.rank.slots import AttemptFolder
from mimtrain.supervise import retrying
from mimtrain.supervise.retrying import Allowance, Facts, Retry
from mimtrain.supervise.stopping import Action, Course, Limits, Phase, Sight, next_step

LIMITS = Limits(grace=100, warning=40)
RUNNING = Report(keeper=1, pid=2)


def ended(code, at=10, error="", **more):
    traceback = f'Traceback (most recent call last):\n  File "t.py", line 1, in <module>\n{error}'
    return Report(
        keeper=1, pid=2, code=code, ended=at, traceback_at=at, stderr=traceback if error else "", **more
    )


RAISED = ended(1, 11, "ValueError: mine")
LOST_PEER = ended(1, 10, "RuntimeError: gloo: Connection closed by peer")
TOLD_TO_END = ended(-15, 12, signalled=11.5)


def ranks(*reports):
    return {str(rank): report for rank, report in enumerate(reports)}


def actions(sight, limits=LIMITS, seconds=700):
    """What is done, and when, if the sight never changes."""
    course, done = Course(), []
    for now in range(seconds):
        while True:
            course, action = next_step(course, sight, limits, now)
            if not action:
                break
            done.append((now, action))
    return done


@pytest.mark.parametrize(
    ("sight", "expected"),
    [
        (Sight(ranks(RUNNING, ended(0))), []),
        (Sight(ranks(RUNNING), silent_for=601), [(0, Action.NOTE_SILENCE)]),
        (Sight(ranks(RUNNING, RAISED)), [(0, Action.STOP), (105, Action.KILL_LAUNCHER)]),
        (Sight(ranks(RUNNING), process_died=True), [(0, Action.STOP), (105, Action.KILL_LAUNCHER)]),
        (Sight(ranks(RUNNING, LOST_PEER)), [(60, Action.STOP_WITH_STACKS), (165, Action.KILL_LAUNCHER)]),
        (Sight(ranks(RUNNING, LOST_PEER, ended(0))), [(1, Action.STOP), (106, Action.KILL_LAUNCHER)]),
        (Sight({"0": ended(0), "scheduler": RUNNING}), [(3, Action.STOP), (108, Action.KILL_LAUNCHER)]),
        (
            Sight(ranks(RUNNING), stop=StopReason.INT),
            [(0, Action.STOP_AS_ASKED), (105, Action.KILL_LAUNCHER)],
        ),
        (
            Sight(ranks(RUNNING), stop=StopReason.INT, kill=True),
            [(0, Action.STOP_AS_ASKED), (0, Action.KILL_RANKS), (3, Action.KILL_LAUNCHER)],
        ),
        (
            Sight(ranks(RUNNING), warned=True),
            [(0, Action.WARN), (20, Action.STOP), (125, Action.KILL_LAUNCHER)],
        ),
        (
            Sight(ranks(Report(keeper=1, handles_warning=False)), warned=True),
            [(0, Action.WARN), (0, Action.STOP), (105, Action.KILL_LAUNCHER)],
        ),
    ],
)
def test_stopping(sight, expected):
    assert actions(sight) == expected


@pytest.mark.parametrize(("silent_for", "expected"), [(6.5, []), (7.5, [(0, Action.STOP_WITH_STACKS)])])
def test_a_stall_allows_for_slow_news(silent_for, expected):
    limits = Limits(grace=100, stall_timeout=5, news_delay=2)
    assert actions(Sight(ranks(RUNNING), silent_for), limits, seconds=5) == expected


SIGHTS = st.builds(
    Sight,
    reports=st.lists(st.sampled_from([RUNNING, RAISED, LOST_PEER, ended(0)]), min_size=1, max_size=3).map(
        lambda reports: ranks(*reports)
    ),
    silent_for=st.sampled_from([0, 999]),
    stop=st.sampled_from([None, StopReason.INT, StopReason.REQUEST]),
    kill=st.booleans(),
    warned=st.booleans(),
    process_died=st.booleans(),
)


@given(st.lists(st.tuples(SIGHTS, st.integers(0, 80)), max_size=10))
def test_an_attempt_never_goes_back_and_takes_no_action_twice(moments):
    course, now, done = Course(), 0, []
    for sight, pause in moments:
        now += pause
        action = True
        while action:
            before = course.phase
            course, action = next_step(course, sight, LIMITS, now)
            assert list(Phase).index(course.phase) >= list(Phase).index(before)
            assert action not in done
            if action:
                done.append(action)


@pytest.mark.parametrize(
    ("reports", "more", "code", "headline"),
    [
        (ranks(ended(0), ended(0)), {}, 0, "succeeded"),
        (ranks(TOLD_TO_END, RAISED), {}, 1, "rank 1 exited with code 1"),
        (ranks(LOST_PEER, RAISED), {}, 1, "rank 1 exited with code 1"),
        (ranks(ended(3, 9), RAISED), {}, 3, "rank 0 exited with code 3"),
        (ranks(LOST_PEER, ended(-9, 9)), {}, 137, "rank 1 was killed by SIGKILL"),
        (ranks(LOST_PEER, ended(0, 9)), {}, 1, "rank 1 exited with code 0 while other ranks still needed it"),
        (ranks(LOST_PEER, RUNNING), {}, 137, "rank 1 vanished: it or its host was killed"),
        (
            ranks(ended(0, signalled=9, outside_signal="TERM")),
            {},
            143,
            "rank 0 got SIGTERM from outside mimtrain",
        ),
        (ranks(TOLD_TO_END), {"stop": StopReason.INT}, 130, "stopped by Ctrl-C"),
        (ranks(RAISED), {"stop": StopReason.TIME_LIMIT}, 1, "rank 0 exited with code 1"),
        (ranks(TOLD_TO_END), {"stalled_for": 5}, 124, "no rank has written for 5 s"),
        (ranks(TOLD_TO_END), {"launcher": "srun", "launcher_code": -9}, 137, "srun was killed by SIGKILL"),
        (
            ranks(Report()),
            {"launcher": "srun", "launcher_code": 1},
            1,
            "srun exited with code 1 before any rank started",
        ),
    ],
)
def test_blame(reports, more, code, headline):
    verdict = judge(Evidence(AttemptFolder("/nowhere"), reports, **more), "toy")
    assert (verdict.code, verdict.headline) == (code, headline)


def failed(cause=None):
    return Verdict(State.FAILED, 1, cause=known_causes()[cause] if cause else None)


@pytest.mark.parametrize(
    ("verdict", "left", "expected"),
    [
        (failed(), Allowance(3, 0), None),
        (failed(), Allowance(3, 1), Retry.RESTART),
        (failed("gpu-memory"), Allowance(0, 1), Retry.RESTART),
        (failed("bad-flag"), Allowance(3, 1), None),
        (failed("port-in-use"), Allowance(1, 0), None),
        (Verdict(State.STOPPED, 143), Allowance(3, 1), None),
        (Verdict(State.SUCCEEDED, 0), Allowance(3, 1), None),
    ],
)
def test_retrying(verdict, left, expected):
    assert retrying.choose_retry(verdict, Facts(), left) is expected


@pytest.mark.parametrize(
    ("cause", "facts", "left", "expected"),
    [
        ("port-in-use", Facts(lost_our_port=True), Allowance(1, 0), Retry.NEW_PORT),
        ("port-in-use", Facts(lost_our_port=True), Allowance(0, 0), None),
        ("port-in-use", Facts(made_progress=True, lost_our_port=True), Allowance(1, 0), None),
        ("missing-data", Facts(), Allowance(0, 1), None),
        ("missing-data", Facts(made_progress=True), Allowance(0, 1), Retry.RESTART),
    ],
)
def test_retrying_by_what_the_attempt_did(cause, facts, left, expected):
    assert retrying.choose_retry(failed(cause), facts, left) is expected


@pytest.mark.parametrize(
    ("interruption", "idle_causes", "expected"),
    [
        (failed("time-limit"), [], State.PENDING),
        (failed("time-limit"), ["time-limit"], State.PENDING),
        (failed("time-limit"), ["time-limit", "preempted", "time-limit"], State.FAILED),
        (failed("preempted"), ["preempted"] * 5, State.PENDING),
        (Verdict(State.STOPPED, 143), [], State.STOPPED),
    ],
)
def test_requeueing(interruption, idle_causes, expected):
    assert retrying.after_interruption(interruption, idle_causes).state is expected


def test_requeues_that_save_nothing_come_to_an_end():
    retrying.check_makes_progress(11, max_restarts=2)
    with pytest.raises(Refusal, match="without saving"):
        retrying.check_makes_progress(12, max_restarts=2)


def test_an_ending_is_never_rewritten():
    endings = [State.SUCCEEDED, State.FAILED, State.STOPPED, State.LOST]
    assert not any(old.may_become(new) for old, new in itertools.product(endings, [*endings, State.RUNNING]))
    assert all(old.may_become(State.PENDING) for old in endings)


def test_a_message_reads_back_with_its_types_and_keeps_unknown_fields():
    sent = Instructions(on_failure=OnFailure.WAIT, server=ServerAddress(name="a", token="b"), later=1)
    got = Instructions.decode(sent.encode())
    assert got == sent
    assert (got.on_failure, got.server.token, got.grace) == (OnFailure.WAIT, "b", 120)


@pytest.mark.parametrize(("idle_for", "shown"), [(61, [(0, Action.SHOW_STRAGGLER)]), (5, [])])
def test_a_last_rank_that_is_silent_and_idle_is_shown_and_not_stopped(idle_for, shown):
    sight = Sight(ranks(RUNNING, ended(0)), silent_for=61, idle_for=idle_for)
    assert actions(sight) == [(0, Action.MEASURE), *shown]


def test_a_replay_that_outlasts_the_time_limit_is_not_told_to_save_more_often():
    verdict = retrying.after_interruption(failed("time-limit"), ["time-limit"] * 2, catching_up=True)
    assert "replaying" in verdict.next_step
