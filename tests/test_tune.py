"""tune, and pruning."""

import pytest
from lab import until

from mimtrain.errors import Refusal
from mimtrain.sweep.halving import falls_behind, rungs_of, time_to_next_look
from mimtrain.sweep.space import Range, parse_range

TUNE = ["tune", ".", "-S", "--lr log(1e-5,1e-1) --depth int(2, 8) --opt sgd adam"]


@pytest.fixture(autouse=True)
def learner(lab):
    lab.script("learner.py", "train.py")


def points(found):
    return [trial["point"] for trial in found["trials"]]


def test_ranges():
    assert parse_range("a", ["uniform(0,", "0.1)"]) == Range("uniform", 0, 0.1)
    assert parse_range("a", ["sgd", "(1,2)"]) is None
    for wrong in ("log(0,1)", "int(1.5,2)", "uniform(2,1)", "uniform(0,inf)", "loguniform(1,2)", "int(1)"):
        with pytest.raises(Refusal):
            parse_range("a", [wrong])


def test_halving():
    assert [rungs_of(range(1, count + 1)) for count in (1, 2, 9, 100)] == [[], [1], [1, 3], [4, 12, 34]]
    assert [falls_behind(value, [1, 2, 3, 4, 5], "min") for value in (0, 1.5, 2.5)] == [False, False, True]
    assert not falls_behind(9, [1], "min") and not falls_behind(1, [1, 1], "max")


@pytest.mark.parametrize(
    ("reading", "age", "pause"), [(0.01, 0, 0.05), (0.01, 4, 0.2), (0.01, 3600, 0.5), (0.0001, 3600, 0.25)]
)
def test_a_young_trial_is_looked_at_more_often(reading, age, pause):
    assert time_to_next_look(reading, age) == pytest.approx(pause)


def test_a_search_is_seeded_and_goes_on_after_sigkill_and_with_a_larger_budget(lab):
    options = ["-j1", "--no-prune", "--step-seconds=0.02"]
    calm = lab.json(*TUNE, *options, "--trials=14", "--work-dir=calm")
    assert all(1e-5 <= float(point["lr"]) <= 0.1 and 2 <= int(point["depth"]) <= 8 for point in points(calm))
    assert calm["best"]["value"] < 0.6
    front = lab.launch(*TUNE, *options, "--trials=6")
    until(lambda: list(lab.folder.glob("work_dirs/*/point_2*/step_2.pt")))
    front.kill(), front.wait()
    assert not lab.survivors()
    found = lab.json(*TUNE, *options, "--trials=14")
    assert (points(found), found["counts"]) == (points(calm), {"succeeded": 14})


def test_the_end_has_a_command_that_trains_the_best_point(lab):
    lab.env["CUDA_VISIBLE_DEVICES"] = "0"
    printed = lab.run(*TUNE, "--trials=3", "--no-prune", "--step-seconds=0").stdout
    best = lab.json("show")["best"]
    assert "GPU time: 0m" in printed
    lab.run(*printed.partition("again: mimtrain")[2].splitlines()[0].split())
    assert lab.json("show")["metrics"]["val_loss"]["last"] == best["value"]
    assert lab.json("show")["work_dir"] != best["work_dir"]


def test_without_optuna_the_message_has_the_command(lab):
    done = lab.api(
        "import sys; sys.modules['optuna'] = None\nprint(mimtrain.tune('.', search_args='--lr log(1,2)')[1])"
    )
    assert "pip install optuna" in done.stdout


@pytest.mark.deadline
def test_points_that_fall_behind_are_pruned_with_their_repeats(lab):
    sweep = [
        "gridsearch",
        ".",
        "-S",
        "--lr 0.02 0.03 1e-5 0.01",
        "--repeats=2",
        "--prune",
        "-j2",
        "--step-seconds=0.4",
    ]
    found = lab.json(*sweep)
    assert [trial["state"] for trial in found["trials"]] == ["succeeded"] * 4 + ["pruned"] * 2 + [
        "succeeded"
    ] * 2
    assert [point["point"]["lr"] for point in found["points"]] == ["0.01", "0.02", "0.03", "1e-5"]
    assert found["points"][-1]["mean"] is None and found["points"][-1]["early_value"] > 3
    assert 1 < found["spending"]["saved"] < 2 * found["spending"]["used"] / 6
    again = lab.run(*sweep)
    assert (
        "8 already done" in again.stderr
        and "Trial time" in again.stdout
        and "saved by pruning" in again.stdout
    )
    lab.run("resume", found["trials"][4]["id"])
    assert lab.json("show", found["trials"][4]["id"])["metrics"]["val_loss"]["last"] == pytest.approx(
        3 + 1 / 9
    )


def test_a_trial_that_the_user_stops_does_not_fail_the_sweep(lab):
    front = lab.launch("gridsearch", ".", "-S", "--step-seconds 50 0", "--lr=1")
    until(lambda: "[1/2]" in lab.output())
    lab.run("stop", lab.json("show")["trials"][0]["id"])
    assert front.wait(30) == 0


def test_a_detached_search_on_slurm_needs_no_process_here(lab, slurm):
    lab.run(*TUNE, "--trials=5", "-p", "p", "-j2", "--detach", "--step-seconds=0.2")
    assert not [
        process
        for process in lab.processes()
        if "SLURM_JOB_ID" not in process.environ() and "tune" in process.cmdline()
    ]
    shown = lab.ended(seconds=200)
    assert shown["state"] == "succeeded"
    assert len({point["lr"] for point in points(shown)}) == 5
