"""runs, show, logs, stop, clean, and the metrics behind them."""

import json
import math
import random
import shutil
import subprocess

import psutil
import pytest
from lab import TESTS, until

from mimtrain.host import identify_process
from mimtrain.records.metrics import Metrics
from mimtrain.records.scalars import Log, read_rows


def test_a_record_has_its_provenance_and_none_of_the_callers_environment(lab):
    lab.call("git", "init")
    lab.call("git", "-c", "user.name=a", "-c", "user.email=a@b", "commit", "--allow-empty", "-m", "a")
    lab.run("train", lab.script("stepper.py"), env={"TOKEN": "hunter2", "PYTHONPATH": "/hunter2"})
    shown = lab.json("show")
    assert shown["git_commit"] == lab.call("git", "rev-parse", "HEAD").stdout.strip()
    assert shown["metrics"]["loss"] == {"last": 1 / 3, "best": 1 / 3}
    assert {"python", "mimtrain"} <= set(shown["versions"])
    assert not [p for p in (lab / ".mimtrain").rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]
    assert ".mimtrain" not in lab.call("git", "status", "--short").stdout
    assert any("\u2800" < character <= "\u28ff" for character in lab.run("show").stdout)


def test_detach_follow_stop_and_clean(lab):
    lab.env["MIMTRAIN_RUNS_DIR"] = "records"
    lab.run("train", lab.script("stepper.py"))
    run = lab.run("train", lab.script("faulty.py"), "--detach", "--", "save").stdout.strip()
    follower = lab.launch("logs", "-f", run[:-1])
    until(lambda: "is up" in lab.output("out"))
    assert [item["state"] for item in lab.json("runs")] == ["running", "succeeded"]
    assert "removed 1 record(s); kept 1" in lab.run("clean", "--yes").stderr
    lab.run("stop")
    assert follower.wait(10) == 0
    assert lab.output("out").endswith("saving\n")
    lab.run("clean")
    assert list((lab / "records").iterdir()) == []
    assert (lab / "out/step_3.pth").exists()


@pytest.mark.parametrize("text", ["", '{"format": 1, "id', "[]", '{"format": 1}', '{"format": 99}', "\0\0"])
def test_a_torn_or_foreign_record_is_reported_and_skipped(lab, text):
    lab.write("train.py")
    lab.run("train", ".")
    lab.write(".mimtrain/runs/999999/run.json", text)
    done = lab.run("runs", "--json")
    assert len(json.loads(done.stdout)) == 1
    assert "999999" in done.stderr
    assert lab.json("show")["state"] == "succeeded"


def test_a_reused_pid_is_not_a_running_supervisor(lab):
    lab.write("train.py")
    lab.run("train", ".")
    path = next(lab.folder.glob(".mimtrain/runs/*/run.json"))
    record = json.loads(path.read_text())
    bystander = lab.start("sleep", "60")
    owner = {**record["owner"], "pid": bystander.pid, "born": 1.0}
    path.write_text(json.dumps({**record, "state": "running", "owner": owner}))
    assert lab.json("runs")[0]["state"] == "lost"
    lab.run("stop")
    assert bystander.poll() is None
    bystander.kill()


def test_a_format_1_record_opens_and_resumes(lab):
    shutil.copytree(TESTS / "format-1/runs", lab / ".mimtrain/runs")
    shutil.copytree(TESTS / "format-1/out", lab / "out")
    lab.script("stepper.py", "train.py")
    shown = lab.json("show")
    assert (shown["state"], shown["exit_code"], shown["metrics"]["loss"]["last"]) == ("failed", 1, 0.5)
    assert "RuntimeError: crashed" in lab.run("logs").stdout
    assert lab.run("resume").stdout == "from step 2\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"loss": 2}\n{"acc": 9}\n{"loss": 1}\n{"acc": 7}\n{"lo'),
        ("a.log.json", '{"seed": 1}\n{"mode": "train", "loss": 1}\n{"mode": "val", "acc": 9}\n{"acc": 7}'),
        ("a.csv", "\ufeffloss,acc\r\n2,\r\n,9\r\n1,\r\n,7\r\n"),
        ("a.txt", "---\nloss: 1\n---\nacc: 9\n---\nacc: 7\n---\n"),
    ],
)
def test_scalar_formats(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    metrics = Metrics(read_rows(Log(tmp_path / name)))
    assert metrics.summary() == {"loss": {"last": 1, "best": 1}, "acc": {"last": 7, "best": 9}}
    assert metrics.main() == "acc"


@pytest.mark.parametrize("seed", range(5))
def test_a_long_scalar_log_with_torn_lines_and_nan(tmp_path, seed):
    rng = random.Random(seed)
    losses = [rng.choice([math.nan, *[rng.random()] * 50]) for _ in range(rng.randrange(3000, 9000))] + [0.5]
    noise = ['{"acc": 1}\n', '{"loss": -1, "st\n', "\n", *[""] * 300]
    rows = [json.dumps({"loss": loss, "step": step}) for step, loss in enumerate(losses, 1)]
    (tmp_path / "a.json").write_text("".join(f"{rng.choice(noise)}{row}\n" for row in rows))
    metrics = Metrics(read_rows(Log(tmp_path / "a.json")))
    assert metrics.summary()["loss"] == {"last": 0.5, "best": min(filter(math.isfinite, losses))}
    assert metrics.step == len(losses)
    assert 200 < len(metrics.loss.points) < 600
    assert all(losses[step - 1] == loss for step, loss in metrics.loss.points)


def test_a_process_is_known_by_the_same_birth_as_psutil_stored(lab):
    odd = lab / "a) Z \udcff"
    odd.symlink_to(shutil.which("cat"))
    process = subprocess.Popen(["cat"], executable=odd, stdin=subprocess.PIPE)
    born = psutil.Process(process.pid).create_time() - psutil.boot_time()
    assert identify_process(process.pid).born == pytest.approx(born, abs=0.02)
    process.stdin.close()
    until(lambda: identify_process(process.pid) is None)  # as a zombie
    process.wait()
    assert identify_process(process.pid) is None
