"""A run uses the code and config that were on disk when its command was given."""

import json
import os
import time

import pytest
from lab import checksums, until

SCRIPT = """
import argparse, json, multiprocessing, os, pathlib, subprocess, sys
import early
def child():
    import late
    print("child", late.VALUE, flush=True)
if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--config")
    config = pathlib.Path(parser.parse_args().config)
    open("fifo").read()
    import late
    data = (pathlib.Path(__file__).parent / "data/rows.json").read_text()
    print("old script", early.VALUE, late.VALUE, config.read_text(), data, late.__file__, flush=True)
    worker = multiprocessing.get_context("spawn").Process(target=child)
    worker.start(), worker.join()
    subprocess.run([sys.executable, "-c", "import late; print('tool', late.VALUE)"], env=dict(os.environ))
    late.fail()
"""


def write_version(lab, version):
    lab.write("train.py", SCRIPT.replace("old", version))
    lab.write("early.py", f"VALUE = {version!r}")
    lab.write("late.py", f"VALUE = {version!r}\ndef fail(): raise KeyError({version!r})")
    lab.write("c.yaml", version)
    lab.write("data/rows.json", f"{version}-data")


@pytest.mark.parametrize("start", ["--cold", "--max-restarts=0", "--launcher=spawn"])
@pytest.mark.parametrize("edited", ["while it waits", "while it runs"])
def test_an_edit_is_not_seen(lab, start, edited):
    write_version(lab, "old")
    os.mkfifo(lab / "fifo"), os.mkfifo(lab / "gate")
    first = lab.run("train", lab.write("first.py", "open('gate').read()"), "--detach").stdout.strip()
    options = ["--after", first] if edited == "while it waits" else []
    run = lab.run("train", ".", "c.yaml", start, *options, "--keep-warm=0.01", "--detach").stdout.strip()
    until(lambda: lab.json("show", run)["attempts"] or options)
    write_version(lab, "new")
    (lab / "early.py").unlink()
    (lab / "gate").write_text(""), (lab / "fifo").write_text("")
    verdict = lab.ended(run)["verdict"]
    lines = lab.run("logs", run).stdout.splitlines()
    assert lines[:3] == [f"old script old old old new-data {lab / 'late.py'}", "child old", "tool old"]
    assert f'File "{lab / "late.py"}", line 2' in verdict and "KeyError: 'old'" in verdict


def test_an_edit_is_not_seen_through_a_librarys_link(lab):
    lab.write("settings.yaml", "old")
    (lab.site / "linked.yaml").symlink_to(lab / "settings.yaml")
    (lab.site / "folder").symlink_to(lab.folder)
    reads = [f"open('{lab.site / name}').read()" for name in ("linked.yaml", "folder/settings.yaml")]
    lab.write("train.py", f"open('fifo').read()\nprint({', '.join(reads)})")
    os.mkfifo(lab / "fifo")
    run = lab.run("train", ".", "--detach").stdout.strip()
    lab.write("settings.yaml", "new")
    (lab / "fifo").write_text("")
    lab.ended(run)
    assert lab.run("logs", run).stdout == "old old\n"


def stored(lab):
    return b"".join(path.read_bytes() for path in lab.folder.glob(".mimtrain/runs/.store/*"))


def test_what_is_stored_and_freed(lab):
    lab.write("train.py", "'source'")
    for name in (".env", "secrets.yaml", "data/a.yaml", "venv/lib/a.py", "rows.json", "outputs/1/c.yaml"):
        lab.write(name, "not source")
    lab.write("venv/pyvenv.cfg")
    lab.write("pkg/data/loader.py", "'module'")
    lab.run("train", "."), lab.run("train", ".")
    assert (stored(lab).count(b"'source'"), b"'module'" in stored(lab), b"not source" in stored(lab)) == (
        1,
        True,
        False,
    )
    lab.write("train.py", "'edited'")
    lab.run("train", ".")
    for run in lab.json("runs")[1:]:
        lab.run("clean", run["id"])
    assert b"'source'" not in stored(lab) and b"'edited'" in stored(lab)


def test_a_file_that_the_run_itself_writes_is_read_as_written(lab):
    lab.write("state.yaml", "old")
    lab.write(
        "train.py",
        "import os\nopen('t', 'w').write('new')\nos.replace('t', 'state.yaml')\n"
        "print(open('state.yaml').read())",
    )
    assert lab.run("train", ".").stdout == "new\n"


def test_what_could_not_be_frozen_and_has_changed_stops_the_attempt(lab):
    lab.write("large.py", "#" * 3_000_000)
    lab.write(
        "train.py", "import os\nos.system('echo >> large.py')\ntry: import large\nexcept Exception: pass"
    )
    assert "large.py has changed" in lab.run("train", ".", "--max-restarts=1", code=1).stderr
    lab.run("train", ".", "--no-snapshot")


def test_resume_takes_todays_code_unless_frozen(lab):
    source = lab.script("stepper.py", "train.py").read_text()
    lab.run("train", ".", "--steps=4", "--crash-after", "1", "2", code=1)
    lab.write("train.py", source.replace("from step", "edited, from step"))
    assert lab.run("resume", "--frozen", code=1).stdout == "from step 1\n"
    lab.write(lab.site / "extra-2.0.dist-info/METADATA")
    done = lab.run("resume")
    assert done.stdout == "edited, from step 2\n"
    assert "attempt: train.py" in done.stderr and "extra (none) -> 2.0" in done.stderr
    assert lab.json("show")["attempts"][-1]["changed"] == ["train.py"]


def test_a_sweep_never_ranks_old_code_against_new_unasked(lab):
    lab.write("train.py", "import helper\n" + lab.script("stepper.py").read_text() + "print(helper.VALUE)")
    lab.write("helper.py", "VALUE = 'old'")
    sweep = ["gridsearch", ".", "-S"]
    lab.run(*sweep, "--lr 1")
    lab.write("plot.py", "unrelated")
    lab.run(*sweep, "--lr 1 2")
    lab.write("helper.py", "VALUE = 'new'")
    message = lab.refusal(*sweep, "--lr 1 2 3")
    assert "helper.py changed" in message and "--frozen" in message and "--work-dir" in message
    found = lab.json(*sweep, "--lr 1 2 3", "--frozen")
    assert lab.run("logs", found["best"]["id"]).stdout.endswith("old\n")


@pytest.mark.torch
def test_a_rerun_has_the_same_weights_after_the_checkout_has_changed(lab):
    lab.run("configs", "demo", "tiny", "--copy", "c.py")
    first = lab.run("train", "demo", "c.py", "--label=base", "--cfg-options", "model.width=8").stdout
    lab.write("c.py", (lab / "c.py").read_text().replace("lr=0.1", "lr=0.5"))
    assert checksums(lab.run("rerun", "base").stdout) == checksums(first)
    assert lab.json("show")["work_dir"] == str(lab / "work_dirs/c_2")
    assert checksums(lab.run("rerun", "base", "--cfg-options", "optimizer.lr=0.2").stdout) != checksums(first)
    assert "+optimizer = dict(lr=0.5" in lab.run("diff", "base").stdout
    assert f"accuracy {lab.run('test', 'base').stdout.split()[-1]}" in first
    assert "epoch_2.pth" in lab.run("test", "base", "-C", "epoch_2").stderr
    assert "epoch_5.pth" in lab.refusal("test", "base", "-C", "best")


@pytest.mark.torch
@pytest.mark.parametrize("where", ["here", "slurm"])
def test_a_test_can_be_queued_before_any_checkpoint_exists(lab, request, where):
    options = ["--detach"]
    if where == "slurm":
        request.getfixturevalue("slurm")
        options += ["-p", "p"]
    good = lab.run(
        "train", "demo", "tiny", *options, "--cfg-options", "train_cfg.step_seconds=0.05"
    ).stdout.strip()
    test = lab.run("test", good, "--after", good, *options).stdout.strip()
    bad = lab.run(
        "train",
        lab.write("bad.py", "open('fifo').read(); 1 / 0"),
        *options,
        preexec_fn=lambda: os.mkfifo(lab / "fifo"),
    )
    never = lab.run("train", "demo", "slow", "--after", bad.stdout.strip(), *options).stdout.strip()
    assert lab.json("show", never)["state"] == "pending"
    (lab / "fifo").write_text("")
    assert (lab.ended(test, seconds=120)["state"], lab.ended(never)["state"]) == ("succeeded", "stopped")
    assert not lab.json("show", never)["attempts"]


REAL = {
    "mmpretrain": (
        ["mmpretrain", "tiny_mmpretrain.py", "--cfg-options", "randomness.seed=0"],
        "tiny_mmpretrain.py",
    ),
    "stacks": (["composed.py"], "conf/model/slow.yaml"),
}
HOOK = """
import os, time
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
@HOOKS.register_module()
class Reporter(Hook):
    def after_train_iter(self, runner, *_, **__): time.sleep(float(os.environ.get("STEP_SECONDS", 0)))
    def after_train(self, runner):
        print("checksum", sum(p.double().sum().item() for p in runner.model.parameters()))
"""


@pytest.mark.torch
@pytest.mark.parametrize("codebase", REAL)
def test_edits_while_a_real_job_waits_and_before_its_requeue(lab, use, slurm, codebase):
    use(codebase)
    args, config = REAL[codebase]
    if codebase == "mmpretrain":
        lab.write("module.py", HOOK)
        extra = "\ncustom_imports = dict(imports=['module'])\ncustom_hooks = [dict(type='Reporter')]\n"
        lab.write(
            config, (lab / config).read_text() + extra + "train_dataloader['sampler']['shuffle'] = False\n"
        )
    args = ["train", *args, "-p", "p", "-G0"]
    calm = checksums(lab.run(*args).stdout)
    run = lab.run(*args, "--detach", "--sbatch-args=--hold", env={"STEP_SECONDS": "1"}).stdout.strip()
    (job,) = lab.queue()

    def edit():
        lab.write(config, (lab / config).read_text().replace("0.0", "0.9") + "\n]broken")
        lab.write("module.py", "raise SystemExit('the edit was seen')")

    edit()
    lab.call("scontrol", "release", job)
    until(lambda: lab.json("show", run)["latest_checkpoint"], 200)
    lab.call("scontrol", "requeue", job)
    until(lambda: lab.call("squeue", "-h", "-o", "%T").stdout == "PENDING\n", 200)
    edit()
    time.sleep(2)  # a node rejects a job in the second in which it ended there
    lab.call("scontrol", "update", f"job={job}", "StartTime=now")
    shown = lab.ended(run, seconds=200)
    assert (shown["state"], len(shown["attempts"])) == ("succeeded", 2), json.dumps(shown["verdict"])
    assert checksums(lab.run("logs", run).stdout) == calm != []
