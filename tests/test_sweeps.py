"""gridsearch."""

import csv
import itertools
import json
import re
import shutil
import signal

import pexpect
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import TESTS, until

from mimtrain.codebase.config_file import read_config
from mimtrain.sweep.axes import parse_axes
from mimtrain.sweep.pool import Pool

SWEEP = ["gridsearch", ".", "--work-dir", "W"]


@pytest.fixture(autouse=True)
def stepper(request):
    if "lab" in request.fixturenames:
        request.getfixturevalue("lab").script("stepper.py", "train.py")


@given(st.integers(1, 6), st.integers(1, 6), st.integers(1, 3), st.lists(st.integers(0, 99), max_size=60))
def test_the_pool_never_over_lends_and_never_idles(count, each, share, endings):
    devices, each = list("abcdef"[:count]), min(each, count)
    pool, held = Pool(devices, each, share, None), []
    for ending in [0, *endings]:
        held += iter(pool.lease, None)
        loads = [sum(device in lease for lease in held) for device in devices]
        assert all(len(set(lease)) == each for lease in held)
        assert max(loads) <= share
        assert sum(load < share for load in loads) < each
        pool.give_back(held.pop(ending % len(held)))


@given(
    st.dictionaries(
        st.from_regex(r"[a-z][a-z_.]*", fullmatch=True),
        st.lists(st.text().filter(lambda word: word[:1] != "-"), min_size=1, unique=True),
    )
)
def test_a_grid_reads_back(axes):
    assert parse_axes([word for key, values in axes.items() for word in (f"--{key}", *values)]) == axes


def test_points_are_ranked_and_failures_are_never_averaged_in(lab):
    found = lab.json(*SWEEP, "-S", "--lr 1 =cmd() 3", "--repeats=2", "--seed=5", code=1)
    assert found["metric"] == "val_score"
    assert [(p["point"]["lr"], p["mean"], p["failed"]) for p in found["points"]] == [
        ("3", 35.5, 0),
        ("1", 15.5, 0),
        ("=cmd()", None, 2),
    ]
    assert found["points"][0]["std"] == pytest.approx(0.5**0.5)
    assert (found["best"]["seed"], found["best"]["value"]) == (6, 36)
    with open(found["csv"], newline="") as file:
        assert [row["lr"] for row in csv.DictReader(file)] == ["3", "1", "'=cmd()"]
    assert [run["trials"] for run in lab.json("runs")] == [6]
    assert "35.5 ± 0.707" in lab.run("show").stdout
    assert lab.json("show", found["best"]["id"])["metrics"]["val_score"]["last"] == 36


def test_a_chosen_metric_through_the_api(lab):
    source = "print(mimtrain.gridsearch('.', search_args='--lr 1 2', metric='val_score:min')[1])"
    assert lab.api(source).stdout.splitlines()[2].split()[:3] == ["1", "1", "10"]


@pytest.mark.deadline
def test_two_gpus_and_five_trials_of_unequal_length(lab):
    lab.run(*SWEEP, "-S", "--seconds 6 0.3 0.31 0.32 0.33", env={"CUDA_VISIBLE_DEVICES": "4,6"})
    spans = sorted(json.loads(path.read_text()) for path in lab.folder.glob("W/*/span"))
    assert [span[0] for span in spans] == ["4", "6", "6", "6", "6"]
    for one, other in itertools.combinations(spans[1:], 2):
        assert one[2] < other[1]


@pytest.mark.deadline
def test_runs_share_a_gpu_on_purpose(lab):
    lab.run(
        *SWEEP,
        "--repeats=2",
        "--devices=3",
        "--runs-per-gpu=2",
        "--seconds=2",
        env={"CUDA_VISIBLE_DEVICES": None},
    )
    one, other = sorted(json.loads(path.read_text()) for path in lab.folder.glob("W/*/span"))
    assert one[0] == other[0] == "3"
    assert other[1] < one[2]


def test_the_first_few_failing_alike_stop_the_sweep(lab):
    done = lab.run(*SWEEP, "--repeats=30", "-j1", "--crash-after", "1", code=1)
    assert "RuntimeError: crashed" in done.stderr.partition("all failed alike")[2]
    assert lab.json("show")["counts"] == {"failed": 3, "stopped": 27}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_again_does_only_the_rest(lab, number):
    options = ["-j1", "--steps=10", "--seconds=1.5", "-S"]
    front = lab.launch(*SWEEP, *options, "--lr 1 2")
    until(lambda: list(lab.folder.glob("W/lr_2*/step_2.pth")))
    front.send_signal(number)
    front.wait(20)
    assert not lab.survivors()
    found = lab.json(*SWEEP, *options, "--lr 1 2 3")
    logs = [lab.run("logs", trial["id"]).stdout for trial in found["trials"]]
    assert [log.count("from step") for log in logs] == [1, 2, 1]
    assert logs[1].count("from step 0") == 1
    assert len(lab.json("runs")) == 1


def test_overrides_merge_and_a_changed_config_is_a_new_trial(lab, toy):
    lab.write("base.py", "b = dict(rate=1)")
    lab.write("c.py", "_base_ = ['base.py']")
    args = ["gridsearch", "toy", "c.py", "-S", "--b.rate 2", "--cfg-options", "a=1"]
    assert "--cfg-options a=1 b.rate=2\n" in lab.run(*args, "--dry-run").stdout
    lab.run(*args)
    assert "1 already done" in lab.run(*args).stderr
    lab.write("base.py", "b = dict(rate=1, other=2)")
    assert "already done" not in lab.run(*args).stderr
    assert "Did you mean b.rate" in lab.refusal("gridsearch", "toy", "c.py", "-S", "--b.rtae 1 2")


def test_too_many_trials(lab):
    assert "limit is 10,000" in lab.refusal(*SWEEP, "-S", "--lr 1 2", "--repeats=5001")
    assert not (lab / "W").exists()


def test_a_detached_sweep(lab):
    lab.run(*SWEEP, "--repeats=2", "--detach")
    assert lab.ended()["counts"] == {"succeeded": 2}


def test_a_terminal_gets_a_live_table(lab):
    args = ["-m", "mimtrain", *SWEEP, "--repeats=2", "--steps=30", "--seconds=3"]
    terminal = pexpect.spawn(lab.python, args, cwd=lab.folder, env={**lab.env, "TERM": "xterm"})
    terminal.expect(r"seed=0 +- +running +\d+ +loss")
    terminal.expect("Best trial")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0


SCORER = """
import argparse, json, os, sys
parser = argparse.ArgumentParser()
parser.add_argument("--config", default="a.json")
parser.add_argument("--output-dir")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--sizes", nargs="+", type=int, default=[])
args = parser.parse_args()
os.makedirs(args.output_dir)
score = json.load(open(args.config))["scores"][args.seed] + sum(args.sizes)
with open(f"{args.output_dir}/log.jsonl", "w") as log:
    print(json.dumps({"train_acc": -score, "val_acc": score}), file=log)
"""


def means(found):
    return [point["mean"] for point in found["points"]]


def test_configs_can_be_searched_and_a_changed_one_is_rerun(lab):
    lab.write("train.py", SCORER)
    lab.write("a.json", '{"scores": [1]}')
    lab.write("b.json", '{"scores": [2]}')
    for grid, before, after in [
        ("--config a.json b.json", [2, 1], [5, 2]),
        ("--sizes '1 2' 0", [4, 1], [8, 5]),
    ]:
        for score, expected in [(1, before), (5, after)]:
            lab.write("a.json", f'{{"scores": [{score}]}}')
            assert means(lab.json(*SWEEP, "-S", grid)) == expected


def test_a_config_edited_during_the_sweep_is_not_ranked_as_the_old_one(lab):
    lab.write("train.py", SCORER + "os.system('echo >> a.json')")
    lab.write("a.json", '{"scores": [1, 2]}')
    done = lab.run(*SWEEP, "--repeats=2", "-j1", "--no-snapshot", code=1)
    assert "The config has changed" in done.stderr
    assert means(lab.json(*SWEEP, "--repeats=2", "-j1")) == [1.5]


def test_an_imported_base_counts_as_part_of_the_config(tmp_path):
    (tmp_path / "base.py").write_text("a = 1")
    (tmp_path / "c.py").write_text("with read_base():\n    from .base import *")
    assert read_config(tmp_path / "c.py").files == [tmp_path / "c.py", tmp_path / "base.py"]


def test_a_diverged_repeat_counts_as_failed(lab):
    lab.write("train.py", SCORER)
    lab.write("a.json", '{"scores": [3, NaN]}')
    (point,) = lab.json(*SWEEP, "--repeats=2")["points"]
    assert (point["mean"], point["succeeded"], point["failed"]) == (3, 1, 1)


def test_a_trial_that_cannot_resume_is_rerun_in_a_new_folder(lab):
    lab.write("train.py", SCORER + "open(f'{args.output_dir}/model.pt', 'w')\nopen('ready')")
    lab.write("a.json", '{"scores": [1]}')
    lab.run(*SWEEP, "--repeats=1", code=1)
    lab.write("ready")
    assert means(lab.json(*SWEEP, "--repeats=1")) == [1]
    assert len(list(lab.folder.glob("W/*/model.pt"))) == 2


def test_a_switch_that_is_on_by_default_can_be_searched(lab):
    lab.write("train.py", "parser.add_argument('--amp', action=BooleanOptionalAction, default=True)")
    lab.write("mimtrain.toml", "shared_work_dir = true")
    commands = lab.run("gridsearch", ".", "-S", "--amp true false", "--dry-run").stdout.splitlines()
    assert [command.split()[-1] for command in commands] == ["--amp", "--no-amp"]


def test_a_format_1_sweep_opens_and_goes_on(lab):
    shutil.copytree(TESTS / "format-1-sweep/runs", lab / ".mimtrain/runs")
    shutil.copytree(TESTS / "format-1-sweep/W", lab / "W")
    assert lab.json("show")["counts"] == {"succeeded": 1, "failed": 1}
    found = lab.json(*SWEEP, "-S", "--crash-after 9 2", "--repeats=1")
    assert (found["id"], found["counts"]) == ("270104-185943-f268", {"succeeded": 2})
    logs = [lab.run("logs", trial["id"]).stdout for trial in found["trials"]]
    assert [re.findall(r"from step (.)", log) for log in logs] == [["0"], ["0", "2"]]
