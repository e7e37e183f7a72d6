"""A used work dir, who may claim it, and whose its files are."""

import json
import os
import shutil
import signal
import subprocess

import pexpect
import pytest
from conftest import require
from lab import until


@pytest.fixture(autouse=True)
def stepper(lab):
    lab.script("stepper.py", "train.py")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.pth")}


def kill_after(lab, checkpoint, *args):
    front = lab.launch("train", ".", "--steps=50", "--seconds=5", *args)
    until((lab / checkpoint).exists)
    front.kill()
    front.wait()
    assert not lab.survivors()


def test_a_used_default_folder_gets_a_sibling(lab):
    lab.run("train", ".")
    before = contents(lab / "out")
    for sibling in ("out_2", "out_3"):
        assert f"this run writes to {sibling}" in lab.run("train", ".", "--steps=1").stderr
    assert contents(lab / "out") == before
    assert lab.json("show", "out_2")["work_dir"] == str(lab / "out_2")


def test_a_used_named_folder_is_refused_until_reuse_is_asked_for(lab):
    lab.run("train", ".", "--output-dir=W")
    message = lab.refusal("train", ".", "--output-dir=W")
    assert "mimtrain resume" in message and "--reuse-work-dir" in message
    lab.run("train", ".", "--output-dir=W", "--resume=W/step_3.pth", "--steps=4")
    lab.run("train", ".", "--output-dir=W", "--lr=7", "--steps=1", env={"MIMTRAIN_REUSE_WORK_DIR": "1"})
    assert lab.json("show")["metrics"]["loss"] == {"last": 1, "best": 1}  # the old lines are not its own


def test_a_folder_that_cannot_be_redirected_is_refused(lab):
    lab.write("train.py", "import os; os.makedirs('out', exist_ok=True); open('out/a.pt', 'w').write('a')")
    lab.write("mimtrain.toml", "default_work_dir = 'out'")
    lab.run("train", ".")
    assert "--reuse-work-dir" in lab.refusal("train", ".")
    lab.write("mimtrain.toml", "default_work_dir = 'out'\nshared_work_dir = true")
    lab.run("train", ".")


@pytest.mark.parametrize(
    "check", ["os.makedirs('W')", "os.makedirs('W'); time.sleep(1); assert not os.listdir('W')"]
)
def test_the_work_dir_is_the_scripts_to_make(lab, check):
    lab.write("train.py", f"import os, time\n{check}")
    lab.write("mimtrain.toml", "default_work_dir = 'W'")
    lab.run("train", ".", "--stall-timeout=2")


def test_a_run_inside_anothers_folder_is_neither_taken_nor_in_the_way(lab):
    lab.run("train", ".", "--crash-after", "1", code=1)
    lab.run("train", ".", "--output-dir=out/b", "--steps=9")
    assert lab.run("resume", "out").stdout == "from step 1\n"


def test_order_comes_from_the_step_and_not_the_clock(lab):
    lab.run("train", ".", "--steps=12", "--crash-after", "10", code=1)
    os.utime(lab / "out/step_9.pth", (4e9, 4e9))
    os.utime(lab / "out/step_10.pth", (1, 1))
    assert lab.run("resume").stdout == "from step 10\n"


def test_a_killed_run_resumes_from_a_copy(lab):
    kill_after(lab, "out/step_3.pth")
    subprocess.run(["cp", "-r", lab.folder, lab.site / "copy"], check=True)
    shutil.rmtree(lab.folder)
    lab.folder = lab.site / "copy"
    assert int(lab.run("resume", "--seconds=0").stdout.split()[-1]) >= 3


@pytest.mark.parametrize("how", ["ended", "killed"])
def test_what_something_else_has_saved_since_is_not_overwritten(lab, how):
    if how == "killed":
        kill_after(lab, "out/step_2.pth")
    else:
        lab.run("train", ".", "--steps=2")
    lab.call(lab.python, "train.py", "--steps=60")
    before = contents(lab / "out")
    assert "has since saved" in lab.refusal("resume")
    assert contents(lab / "out") == before


def test_no_attempt_starts_beside_one_that_is_still_saving(lab):
    source = (lab / "train.py").read_text()
    handler = "import signal\nsignal.signal(signal.SIGTERM, lambda *_: [open('fifo').read(), os._exit(0)])\n"
    lab.write("train.py", source.replace("parser = ", handler + "parser = "))
    os.mkfifo(lab / "fifo")
    front = lab.launch("train", ".", "--steps=50", "--seconds=5")
    until((lab / "out/step_2.pth").exists)
    front.kill()
    front.wait()
    assert "still stopping" in lab.refusal("resume")
    (lab / "fifo").write_text("")
    assert not lab.survivors()
    lab.run("resume", "--seconds=0")


@pytest.mark.parametrize(
    "command", [["resume"], ["gridsearch", ".", "--repeats=1"], ["train", ".", "--output-dir=W"]]
)
def test_of_four_commands_at_once_one_starts(lab, command):
    lab.run("train", ".", "--crash-after", "1", code=1)
    lab.write(
        "train.py", (lab / "train.py").read_text() + "open('starts', 'a').write('x'); open('fifo').read()"
    )
    os.mkfifo(lab / "fifo")
    fronts = [lab.launch(*command) for _ in range(4)]
    until(lambda: [front.poll() for front in fronts].count(2) == 3)
    (lab / "fifo").write_text("")
    assert sorted(front.wait() for front in fronts) == [0, 2, 2, 2]
    assert (lab / "starts").read_text() == "x"


def test_a_claim_holds_from_another_home_and_folder_and_without_the_record(lab):
    front = lab.launch("train", ".", "--steps=300", "--seconds=30", "--output-dir=W")
    until((lab / "W/step_1.pth").exists)
    shutil.rmtree(lab / ".mimtrain")
    other = {"HOME": "/proc/none", "XDG_STATE_HOME": None, "MIMTRAIN_REUSE_WORK_DIR": "1"}
    args = ["train", lab / "train.py", "--output-dir", lab / "W"]
    assert "is still using" in lab.refusal(*args, env=other, cwd=lab.site)
    front.terminate()
    assert front.wait() == 143


def test_a_deleted_record_does_not_turn_a_success_into_a_kill(lab):
    front = lab.launch("train", ".", "--steps=10", "--seconds=2")
    until((lab / "out/step_1.pth").exists)
    shutil.rmtree(lab / ".mimtrain")
    assert front.wait() == 0


def test_clean_asks_and_keeps_what_can_be_resumed(lab):
    lab.run("train", ".")
    lab.run("train", ".", "--steps=0", "--output-dir=empty")
    assert "removed 1 record(s); kept 1 whose checkpoints" in lab.run("clean").stderr
    for answer, left in [("n", 1), ("y", 0)]:
        terminal = pexpect.spawn(lab.python, ["-m", "mimtrain", "clean"], cwd=lab.folder, env=lab.env)
        terminal.expect("succeeded.*Remove these 1")
        terminal.sendline(answer)
        terminal.expect(pexpect.EOF)
        assert len(lab.json("runs")) == left
    assert "writes to out_2" in lab.run("train", ".").stderr


@pytest.mark.parametrize("job", [{"job": "7"}, {"job": "7", "user": 54321}])
def test_a_job_that_cannot_be_asked_about_has_not_ended(lab, job):
    lab.run("train", ".")
    (folder,) = lab.folder.glob(".mimtrain/runs/2*")
    record = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps({**record, "state": "pending", "launcher": "slurm"}))
    (folder / "job.json").write_text(json.dumps(job) + "\n")
    lab.write("bin/squeue", f"#!/bin/sh\nexit {int('user' not in job)}").chmod(0o755)
    lab.env["PATH"] = str(lab / "bin")
    assert lab.json("show")["state"] == "unknown"
    assert "may not have ended" in lab.refusal("resume")
    assert "removed 0" in lab.run("clean", "--yes").stderr


def test_bare_stop_takes_the_latest_live_run(lab):
    run = lab.run("train", ".", "--seconds=100", "--detach").stdout.strip()
    lab.run("train", ".", "--output-dir=W")
    assert f"run {run} stopped" in lab.run("stop").stderr


def test_a_suspended_run_has_not_stalled(lab):
    lab.write("train.py", "import os, time\nwhile not os.path.exists('go'): print(); time.sleep(0.1)")
    args = ["-c", f"set -m; {lab.python} -m mimtrain train . --stall-timeout=3; sleep 6; touch go; fg"]
    terminal = pexpect.spawn("bash", args, cwd=lab.folder, env=lab.env)
    terminal.expect(r"run \S+(\r\n){3}")
    terminal.sendcontrol("z")
    terminal.expect("succeeded")
    terminal.kill(signal.SIGTERM)


def test_a_work_dir_is_walked_at_most_four_times(lab):
    strace = require(shutil.which("strace"), "strace is not installed")
    lab.write("out/pictures/deep/a.png")
    lab.call(strace, "-f", "-e", "trace=openat", "-o", "calls", lab.python, "-m", "mimtrain", "train", ".")
    assert 1 <= (lab / "calls").read_text().count('pictures/deep"') <= 4
