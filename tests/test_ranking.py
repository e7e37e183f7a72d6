"""A sweep's trials really differ, and its ranking is true."""

import pytest

from mimtrain.records.metric_names import goal_of, is_result

SWEEP = ["gridsearch", ".", "--work-dir", "W"]
LOGGER = """
import argparse, os
parser = argparse.ArgumentParser()
parser.add_argument("--work-dir")
parser.add_argument("--k", type=int)
parser.add_argument("--j", type=int)
args = parser.parse_args()
k = args.k
os.makedirs(args.work_dir)
log = open(args.work_dir + "/metrics.csv", "w").write
"""


@pytest.mark.parametrize(
    ("goal", "names"),
    [
        ("min", "val_nll lpips bpd eval/loss loss_iou top1_err val_rmse FID ppl"),
        ("max", "certified_acc accuracy/top1 mIoU coco/bbox_mAP eval_f1 Accuracy val_score psnr"),
        (None, "val_gap kl anomaly_score energy fid_acc losses/explained_variance"),
    ],
)
def test_directions(goal, names):
    assert {name: goal_of(name) for name in names.split()} == dict.fromkeys(names.split(), goal)


def test_counters_are_no_results():
    counters = (
        "Epoch step global_step num_tokens_seen iters lr learning_rate data_time eval_runtime Iteration"
    )
    assert not list(filter(is_result, counters.split()))
    assert all(map(is_result, ["val_loss_epoch", "mean_token_accuracy", "error_rate", "episodic_return"]))


def test_a_counter_is_never_the_metric(lab):
    lab.write("train.py", LOGGER + "log(f'Epoch,Loss,Accuracy\\n{9 - k},{1 / k},{k}')")
    found = lab.json(*SWEEP, "-S", "--k 2 3 1")
    assert (found["metric"], found["best"]["point"]) == ("Accuracy", {"k": "3"})


def test_an_unknown_direction_is_asked_for(lab):
    lab.write("train.py", LOGGER + "log(f'val_gap\\n{k}')")
    assert "val_gap:min" in lab.refusal(*SWEEP, "-S", "--k 2 1", "--metric=val_gap")
    table = lab.run(*SWEEP, "-S", "--k 2 1").stdout
    assert table.splitlines()[1].split()[:2] == ["2", "2"] and "Not ranked" in table and "Best" not in table
    assert lab.json(*SWEEP, "-S", "--k 2 1", "--metric=val_gap:min")["best"]["value"] == 1


def test_with_no_metric_rows_are_not_numbered(lab):
    lab.write("train.py", LOGGER)
    table = lab.run(*SWEEP, "-S", "--k 7 8").stdout
    assert table.splitlines()[1].split()[0] == "7"
    assert "No metric was found in" in table and "metrics.csv" in table


def test_identical_trials_get_a_warning_above_the_ranking(lab):
    lab.write("train.py", LOGGER + "log('acc\\n5')")
    assert lab.run(*SWEEP, "-S", "--k 1 2").stdout.startswith("Warning: 2 points logged identical values")


def test_a_second_grid_keeps_the_first_ones_results_and_shares_its_trials(lab):
    lab.write("train.py", LOGGER + "log(f'acc\\n{k}'); open('starts', 'a').write(str(k))")
    first = lab.json(*SWEEP, "-j1", "-S", "--k 1 2")
    saved = (lab / "W/results.csv").read_text()
    second = lab.json(*SWEEP, "-S", "--k 2 3")
    assert (lab / "W/results.csv").read_text() == saved
    assert (second["csv"], (lab / "starts").read_text()) == (str(lab / "W/results-2.csv"), "123")
    assert [point["mean"] for point in second["points"]] == [3, 2]
    assert lab.json("show", first["id"])["points"] == first["points"]
    assert lab.json(*SWEEP, "-S", "--k 1 2")["id"] == first["id"]


def test_trials_that_cannot_get_folders_are_refused(lab):
    lab.write("train.py", "import argparse\nargparse.ArgumentParser().add_argument('--k')")
    assert "shared_work_dir = true" in lab.refusal(*SWEEP, "-S", "--k 1 2")
    lab.write("mimtrain.toml", "shared_work_dir = true")
    lab.run(*SWEEP, "-S", "--k 1 2")


def test_a_switch_that_cannot_be_turned_off(lab):
    lab.write(
        "train.py",
        LOGGER.replace("args = ", "parser.add_argument('--amp', action='store_true', default=True)\nargs = "),
    )
    assert "no flag that turns it off" in lab.refusal(*SWEEP, "-S", "--amp true false")


@pytest.mark.parametrize(
    ("failure", "grid", "counts"),
    [
        ("assert k > 4", "--k 1 2 3 4 5 6", {"failed": 4, "succeeded": 2}),
        ("assert k > 1", "--k 1 2 --j 1 2 3", {"failed": 3, "succeeded": 3}),
        ("assert k == 4, k", "--k 1 2 3 4 5", {"failed": 4, "succeeded": 1}),
        ("k == 4 or exit('see above')", "--k 1 2 3 4 5", {"failed": 4, "succeeded": 1}),
        (
            "import traceback\ntry: assert k > 3, k\nexcept Exception: traceback.print_exc(); exit('hint')",
            "--k 1 2 3 4",
            {"failed": 3, "succeeded": 1},
        ),
        ("import absent", "--k 1 2 3 --j 1 2 3", {"failed": 3, "stopped": 6}),
    ],
)
def test_bad_first_points_do_not_keep_the_good_ones_from_running(lab, failure, grid, counts):
    lab.write("train.py", LOGGER + failure)
    assert lab.json(*SWEEP, "-j1", "-S", grid, code=1)["counts"] == counts


def test_a_trial_resumed_by_hand_keeps_its_rank_count(lab):
    lab.script("stepper.py", "train.py")
    lab.env["CUDA_VISIBLE_DEVICES"] = "0,1,2"
    (trial,) = lab.json(*SWEEP, "--repeats=1", "--devices=0,1,2", "--crash-after", "1", code=1)["trials"]
    assert lab.run("resume", trial["id"]).stdout == "from step 1\n"


@pytest.mark.parametrize(
    ("names", "main"),
    [("val_loss_step,val_loss_epoch", "val_loss_epoch"), ("losses/l_pix,metrics/psnr", "metrics/psnr")],
)
def test_the_main_metric(lab, names, main):
    lab.write("train.py", LOGGER + f"log(f'{names}\\n{{k}},{{k}}')")
    assert lab.json(*SWEEP, "-S", "--k 1 2")["metric"] == main


@pytest.mark.parametrize(("name", "values"), [("{k}-metrics.csv", [1, None]), ("metrics.csv", [None, None])])
def test_a_trial_is_not_given_a_log_that_another_wrote_in_its_folder(lab, name, values):
    source = f"""
import time
while k == 2 and not os.path.exists("began"):
    time.sleep(0.01)
os.makedirs("logs", exist_ok=True)
print(f"val_loss\\n{{k}}", file=open(f"logs/{name}", "w"), flush=True)
open("began" if k == 1 else "ended", "w")
while not os.path.exists("ended"):
    time.sleep(0.01)
"""
    lab.write("train.py", LOGGER.rpartition("log = ")[0] + source)
    trials = lab.json(*SWEEP, "-S", "--k 1 2", "-j2")["trials"]
    assert [trial["value"] for trial in trials] == values
