"""Hugging Face, accelerate, Lightning, Hydra and dataclass parsers: the real libraries, with no dialect."""

import csv
import json
import re
import time

import pytest
import yaml
from lab import checksums, until

pytestmark = pytest.mark.torch
FLAGS = "--max_steps 8 --save_steps 2 --logging_steps 2 --eval_strategy steps --per_device_train_batch_size 4"
# How each is started, and the key of its learning rate.
STACKS = {
    "trainer": (["hf.py", *FLAGS.split()], "learning_rate"),
    "trainer with a file": (["hf.py", "hf.yaml"], "learning_rate"),
    "accelerate": (["accelerated.py"], "lr"),
    "lightning": (["lit.py", "fit.yaml"], "model.lr"),
    "hydra": (["composed.py", "model=fast"], "model.lr"),
}


@pytest.fixture(autouse=True)
def stacks(use):
    use("stacks")


def first_steps(output):
    return re.findall(r"FIRST_STEP (\d+)", output)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("stack", STACKS)
def test_a_killed_run_ends_with_the_weights_of_an_undisturbed_one(lab, stack, ranks):
    args = ["train", *STACKS[stack][0], f"--nproc={ranks}"]
    calm = lab.run(*args)
    assert len(checksums(calm.stdout)) == ranks and len(set(checksums(calm.stdout))) == 1
    assert "process group" not in calm.stderr.partition(" succeeded")[2]
    lab.env["CRASH_AT"] = "5"
    if ranks == 1:
        lab.run(*args, code=137)
        output = lab.run("resume").stdout
    else:
        output = lab.run(*args, "--max-restarts=1").stdout
    assert first_steps(output)[-1] == "5"
    assert checksums(output)[-ranks:] == checksums(calm.stdout)
    assert lab.json("show")["metrics"]


def logged_by(lab, stack, trial):
    """Its last validation loss, read without mimtrain."""
    folder = lab / trial["work_dir"]
    if "trainer" in stack:
        return json.loads((folder / "checkpoint-8/trainer_state.json").read_text())["log_history"][-1][
            "eval_loss"
        ]
    if stack == "hydra":
        with next(folder.rglob("metrics.csv")).open() as file:
            return [float(row["val_loss"]) for row in csv.DictReader(file) if row["val_loss"]][-1]
    if stack == "accelerate":
        return float(re.findall(r"'val_loss': (\S+)}", lab.run("logs", trial["id"]).stdout)[-1])
    assert yaml.safe_load(next(folder.rglob("hparams.yaml")).read_text())["lr"] == float(
        trial["point"]["model.lr"]
    )
    source = "from tensorboard.backend.event_processing.event_accumulator import *; import sys\n"
    source += "print(EventAccumulator(sys.argv[1]).Reload().Scalars('val_loss')[-1].value)"
    return float(lab.call(lab.python, "-c", source, next(folder.rglob("version_0"))).stdout)


@pytest.mark.parametrize("stack", STACKS)
def test_a_sweep_is_ranked_as_its_own_logs_say(lab, stack):
    args, key = STACKS[stack]
    found = lab.json("gridsearch", *args, "-S", f"--{key} 0.0001 0.03 0.003", "--repeats=1")
    assert [point["point"][key] for point in found["points"]] == ["0.03", "0.003", "0.0001"]
    assert found["from_output"] == (stack == "accelerate")
    assert found["best"]["value"] == pytest.approx(logged_by(lab, stack, found["best"]), rel=1e-5)


def test_trials_that_log_to_one_tensorboard_folder_keep_their_own_numbers(lab):
    source = """
        import argparse
        from torch.utils.tensorboard import SummaryWriter
        parser = argparse.ArgumentParser()
        parser.add_argument("--output-dir")
        parser.add_argument("--k", type=int)
        with SummaryWriter("logs") as writer:
            writer.add_scalar("accuracy", parser.parse_args().k, 1)
        """
    lab.write("train.py", source)
    lab.call(lab.python, "train.py", "--k=9")
    found = lab.json("gridsearch", "train.py", "-S", "--k 1 3 2")
    assert [point["mean"] for point in found["points"]] == [3, 2, 1]


def test_lightning_with_no_subcommand_gets_our_words_after_its_config(lab):
    found = lab.json("gridsearch", "lit_by_hand.py", "--config", "fit.yaml", "-S", "--model.lr 0.001 0.03")
    assert (found["best"]["point"], found["warning"]) == ({"model.lr": "0.03"}, None)


def test_lightnings_own_folders_move_with_each_trial(lab):
    config = yaml.safe_load((lab / "fit.yaml").read_text())
    config["trainer"]["logger"] = {"class_path": "CSVLogger", "init_args": {"save_dir": "logs"}}
    config["trainer"]["callbacks"] = [{"class_path": "ModelCheckpoint", "init_args": {"dirpath": "saved"}}]
    lab.write("fit.yaml", yaml.dump(config))
    found = lab.json("gridsearch", "lit.py", "fit", "--config=fit.yaml", "--repeats=2")
    assert len(set(found["points"][0]["values"])) == len(list(lab.folder.glob("work_dirs/*/*/*.ckpt"))) == 2
    assert not (lab / "saved").exists()


def test_a_lightning_run_is_tested_with_its_own_overrides(lab):
    lab.run("train", "lit.py", "fit.yaml", "--model.lr", "0.02")
    assert "at lr 0.02" in lab.run("test", "lit.py", "fit.yaml").stdout
    assert lab.json("show")["metrics"]["test_loss"]


def test_hydras_groups_and_added_keys_are_swept(lab):
    found = lab.json(
        "gridsearch", "composed.py", "-S", "--model slow fast --+note a=b", "+trainer.min_epochs=1"
    )
    assert found["best"]["point"] == {"model": "fast", "+note": "a=b"}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["composed.py", "model=absent"], "hydra-config"),
        (["composed.py", "absent=1"], "hydra-override"),
        (["hf.py", "--absent", "1"], "unused-arguments"),
        (["lit.py", "--absent", "1"], "bad-flag"),
    ],
)
def test_a_usual_mistake_is_named_and_not_retried(lab, args, cause):
    lab.run("train", *args, "--max-restarts=1", "--cold", code=None)
    assert [attempt["cause"] for attempt in lab.json("show")["attempts"]] == [cause]


@pytest.mark.parametrize(
    "parse",
    [
        "import tyro\nargs = tyro.cli(Args)",
        "import draccus\nargs = draccus.parse(Args)",
        "import simple_parsing\nargs = simple_parsing.parse(Args)",
    ],
)
def test_dataclass_parsers(lab, use, parse):
    if "draccus" in parse:
        use("draccus")
    fields = "@dataclass\nclass Inner:\n    rate: float = 0\n"
    fields += "@dataclass\nclass Args:\n    optim: Inner = field(default_factory=Inner)\n"
    fields += "    output_dir: str = 'out'\n    seed: int = 0\n"
    lab.write(
        "train.py", f"from dataclasses import *\n{fields}{parse}\nprint('acc:', args.optim.rate + args.seed)"
    )
    key = "rate" if "simple" in parse else "optim.rate"
    found = lab.json("gridsearch", ".", "-S", f"--{key} 10 20", "--repeats=2")
    assert [point["mean"] for point in found["points"]] == [20.5, 10.5]


def test_accelerates_config_gives_the_ranks_what_its_launcher_would(lab):
    usual = {"compute_environment": "LOCAL_MACHINE", "mixed_precision": "bf16", "num_processes": 2}
    lab.write("a.yaml", yaml.dump({**usual, "distributed_type": "MULTI_CPU", "use_cpu": True}))
    assert (
        lab.run("train", "accelerated.py", "--accelerate-config=a.yaml").stdout.count("precision bf16") == 2
    )
    lab.write("a.yaml", yaml.dump({**usual, "distributed_type": "FSDP", "fsdp_config": {"fsdp_version": 2}}))
    lab.write(
        "env.py",
        "import os\nours = [each for each in os.environ.items() if each[0].startswith(('FSDP', 'ACCEL'))]\n"
        "if os.environ['RANK'] == '0': print(sorted(ours))",
    )
    theirs = lab.call(
        lab.python,
        "-m",
        "accelerate.commands.launch",
        "--config_file=a.yaml",
        "--main_process_port=0",
        "env.py",
    )
    assert lab.run("train", "env.py", "--accelerate-config=a.yaml").stdout == theirs.stdout != "[]\n"
    lab.write(
        "a.yaml", yaml.dump({**usual, "distributed_type": "DEEPSPEED", "deepspeed_config": {"zero_stage": 2}})
    )
    assert (
        "ACCELERATE_DEEPSPEED_ZERO_STAGE=2"
        in lab.run("train", "env.py", "--accelerate-config=a.yaml", "--dry-run").stdout
    )


def test_lightning_is_preempted_and_requeued(lab, slurm):
    args = ["train", "lit.py", "fit.yaml", "-p", "p", "-G0", "--nproc=2", "--nnodes=2"]
    calm = checksums(lab.run(*args).stdout)[0]
    lab.run(*args, "--detach", "--trainer.default_root_dir=W", env={"STEP_SECONDS": "1.5"})
    until(lambda: list(lab.folder.glob("W/**/*.ckpt")), 200)
    (job,) = lab.queue()
    lab.call("srun", "-p", "high", "-N2", "--exclusive", "true")
    until(lambda: lab.call("squeue", "-h", "-o", "%T").stdout == "PENDING\n")
    time.sleep(2)  # a node rejects a job in the second in which it ended there
    lab.call("scontrol", "update", f"job={job}", "StartTime=now")
    shown = lab.ended(seconds=200)
    assert (shown["state"], len(shown["attempts"])) == ("succeeded", 2)
    assert checksums(lab.run("logs").stdout) == [calm]


@pytest.mark.parametrize(
    "source", ["import lit", "import ignite.distributed as d\nprint(d.get_world_size(), d.sync())"]
)
def test_one_process_in_the_users_batch_script(lab, slurm, source):
    lab.write("train.py", source)
    args = "lit.py fit.yaml" if "lit" in source else "train.py"
    lab.call("sbatch", "--wait", "-n1", "-o", "log", f"--wrap={lab.python} -m mimtrain train {args}")
    assert lab.json("show")["state"] == "succeeded"
