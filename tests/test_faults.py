"""Faults by launcher, on real processes. The `lab` fixture fails any test that leaves a process or a job."""

import os
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest
from lab import until


def last_rank(launcher):
    return 1 if launcher else 0


def start(lab, launcher, fault, *more):
    """mimtrain, and the last rank's script, once every rank is up."""
    lab.script("faulty.py")
    front = lab.launch("train", "faulty.py", *launcher, *more, "--", fault)
    lab.await_ranks(last_rank(launcher) + 1)
    return front, psutil.Process(int((lab / f"pid-{last_rank(launcher)}").read_text()))


def verdict(errors):
    text = errors[errors.rindex("mimtrain: run") :]
    assert len(text.splitlines()) <= 22
    return text


def keeper_of(lab, rank):
    report = next(lab.folder.glob(f".mimtrain/runs/*/attempt-1/rank-{rank}.json")).read_text()
    return psutil.Process(int(re.search(r'"keeper": (\d+)', report)[1]))


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        ("raise", 1, "ValueError: the real cause"),
        ("exit", 3, "exited with code 3"),
        ("segfault", 139, "in crash"),
        ("kill", 137, "killed by SIGKILL"),
    ],
)
def test_a_rank_fails(lab, launcher, fault, code, words):
    errors = lab.run("train", lab.script("faulty.py"), *launcher, "--", fault, code=code).stderr
    assert re.search(rf"failed: rank {last_rank(launcher)} on \S+", verdict(errors))
    assert words in verdict(errors)
    assert os.path.exists(re.search(r"Log: (.*)", errors)[1])
    assert not lab.survivors()
    assert [(run["state"], run["exit_code"]) for run in lab.json("runs")] == [("failed", code)]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("atexit.register(print, 'summary\\n' * 40, file=sys.stderr); raise KeyError('mine')", "KeyError"),
        ("class T:\n def __init__(s): open('absent')\n def __del__(s): s.file\nT()", "FileNotFoundError"),
        ("raise RuntimeError('the data server: Connection refused')", "the data server"),
        ("print('a warning', file=sys.stderr); print('loss is nan'); sys.exit(1)", "loss is nan"),
    ],
)
def test_other_output_does_not_hide_the_cause(lab, source, words):
    lab.write(
        "train.py", f"import atexit, os, sys, time\ntime.sleep(600 * (os.environ['RANK'] == '0'))\n{source}"
    )
    text = verdict(lab.run("train", ".", "-l", "spawn", "--nproc=2", code=1).stderr)
    assert "failed: rank 1 on" in text
    assert words in text


@pytest.mark.deadline
def test_a_rank_hangs(lab, launcher):
    lab.script("faulty.py")
    errors = lab.run("train", "faulty.py", *launcher, "--stall-timeout=3", "--", "hang", code=124).stderr
    assert re.search(rf"rank {last_rank(launcher)} \(.*\n.*in odd_one_out", verdict(errors))


@pytest.mark.parametrize("how", ["INT", "TERM", "HUP", "stop"])
def test_a_stop_lets_every_script_save_before_its_children_end(lab, launcher, how):
    front, _ = start(lab, launcher, "save")
    number = getattr(signal, f"SIG{how}", signal.SIGTERM)
    if how == "stop":
        assert "stopped" in lab.run("stop").stderr
    else:
        os.killpg(front.pid, number)
    assert front.wait(30) == 128 + number
    assert [path.read_text() for path in lab.folder.glob("saved-*")] == ["15 None"] * (
        last_rank(launcher) + 1
    )
    assert lab.json("runs")[0]["state"] == "stopped"


@pytest.mark.deadline
@pytest.mark.parametrize("victim", ["mimtrain", "launcher", "keeper", "holder"])
def test_one_of_our_processes_is_killed(lab, launcher, victim):
    front, script = start(lab, launcher, "wait")
    keeper = keeper_of(lab, last_rank(launcher))
    sruns = [process for process in psutil.Process(front.pid).children(True) if process.name() == "srun"]
    targets = {"mimtrain": front, "keeper": keeper, "holder": script.parent()}
    scripts = [psutil.Process(int(path.read_text())) for path in lab.folder.glob("pid-?")]
    trees = {*scripts, *(child for each in scripts for child in each.children(True))}
    targets.get(victim, sruns[0] if sruns else keeper.parent()).kill()
    until(lambda: not trees & set(lab.processes()), 7 if sruns else 5)
    assert not lab.survivors(15)
    assert front.wait(5) != 0
    assert lab.json("runs")[0]["state"] == ("lost" if front.returncode == -9 else "failed")
    if victim in ("keeper", "holder"):
        assert f"rank {last_rank(launcher)} on" in verdict(lab.output())


def test_a_stop_before_any_rank_has_started_is_no_success(lab, launcher):
    lab.write(lab.site / "torch/__init__.py", "import time\nopen('importing', 'w')\ntime.sleep(60)")
    lab.write("train.py", "import torch")
    front = lab.launch("train", ".", *launcher)
    until((lab / "importing").exists)
    front.terminate()
    assert front.wait(20) == 143
    assert lab.json("runs")[0]["state"] == "stopped"


def test_usr1_reaches_the_scripts_and_stops_nothing(lab, launcher):
    front, _ = start(lab, launcher, "save")
    front.send_signal(signal.SIGUSR1)
    front.send_signal(signal.SIGUSR2)
    until(lambda: len(list(lab.folder.glob("saved-*"))) == last_rank(launcher) + 1)
    lab.write("finish")
    assert front.wait(30) == 0


def test_nohup(lab, launcher):
    lab.script("faulty.py")
    front = lab.start(
        "nohup", sys.executable, "-m", "mimtrain", "train", "faulty.py", *launcher, "--", "wait"
    )
    lab.await_ranks(last_rank(launcher) + 1)
    os.killpg(front.pid, signal.SIGHUP)
    time.sleep(0.7)
    lab.write("finish")
    assert front.wait(30) == 0


def test_the_grace_ends_the_wait(lab, launcher):
    front, _ = start(lab, launcher, "ignore", "--grace=1")
    front.terminate()
    assert front.wait(20) == 143
    assert "was killed" in lab.output()


def test_a_second_ctrl_c_ends_the_wait(lab, launcher):
    front, _ = start(lab, launcher, "ignore")
    front.terminate()
    until(lambda: "stopping" in lab.output())
    front.send_signal(signal.SIGINT)
    assert front.wait(20) == 143


@pytest.mark.torch
@pytest.mark.parametrize("launcher", ["pytorch", "spawn", "openmpi", "mpich", "slurm"], indirect=True)
@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        ("slow", 1, "ValueError: the real cause"),
        ("leave", 1, "exited with code 0 while other ranks still needed it"),
        ("kill", 137, "killed by SIGKILL"),
    ],
)
def test_a_rank_that_only_lost_its_peer_is_not_blamed(lab, launcher, fault, code, words):
    errors = lab.run("train", lab.script("collective.py"), *launcher, "--", fault, code=None)
    assert "failed: rank 1 on" in verdict(errors.stderr)
    assert words in verdict(errors.stderr)
    assert errors.returncode == code


@pytest.mark.torch
def test_a_gloo_timeout_blames_the_rank_that_never_came(lab):
    errors = lab.run("train", lab.script("collective.py"), "--nproc=3", "--", "stuck", code=1).stderr
    assert re.search("rank 2 on .* stopped answering", verdict(errors))


@pytest.mark.torch
@pytest.mark.parametrize("launcher", ["pytorch", "spawn"], indirect=True)
def test_training_outlives_the_fork_server(lab, launcher):
    lab.write("warm.py", "import torch\nimport faulty")
    lab.script("faulty.py")
    front = lab.launch("train", "warm.py", *launcher, "--", "wait")
    lab.await_ranks(2)
    next(child for child in psutil.Process(front.pid).children() if "serve" in child.cmdline()).kill()
    time.sleep(0.5)
    lab.write("finish")
    assert front.wait(30) == 0
    assert lab.json("show")["start"].startswith("warm")


@pytest.mark.torch
def test_dataloader_workers_outlive_a_long_save(lab):
    lab.write(
        "train.py",
        """
        import os, signal, time, torch
        if __name__ == "__main__":
            stop = []
            signal.signal(signal.SIGTERM, lambda *_: stop.append(1))
            batches = iter(torch.utils.data.DataLoader(range(10**6), num_workers=2))
            next(batches)
            open("up-" + os.environ["RANK"], "w")
            while not stop:
                time.sleep(0.05)
            time.sleep(35)  # torchrun would kill it after 30
            torch.save([next(batches) for _ in range(50)], os.environ["RANK"] + ".pth")
        """,
    )
    front = lab.launch("train", ".", "--nproc=2")
    until(lambda: len(list(lab.folder.glob("up-*"))) == 2)
    os.killpg(front.pid, signal.SIGINT)
    assert front.wait(60) == 130
    assert len(list(lab.folder.glob("*.pth"))) == 2


def test_a_rank_that_swallows_ctrl_c_is_killed_when_its_grace_ends(lab, launcher):
    lab.write(
        "train.py",
        """
        import os, time
        try:
            open("pid-" + os.environ.get("RANK", "0"), "w")
            time.sleep(600)
        except KeyboardInterrupt:
            open("swallowed", "w")
        time.sleep(600)
        """,
    )
    front = lab.launch("train", ".", *launcher, "--grace=3")
    until((lab / "pid-0").exists)
    os.killpg(front.pid, signal.SIGINT)
    assert front.wait(60) == 130
    assert (lab / "swallowed").exists()
    assert lab.json("show")["state"] == "stopped"


def test_a_closed_stdout_does_not_end_training(lab, launcher):
    lab.write("train.py", "for step in range(50000): print(step)\nopen('done', 'w')")
    front = lab.launch("train", ".", *launcher, stdout=subprocess.PIPE)
    front.stdout.readline()
    front.stdout.close()
    assert front.wait(60) == 0
    assert lab.run("logs").stdout.split() == list(map(str, range(50000)))


def test_an_interrupted_api_call_cleans_up_and_interrupts_its_caller(lab):
    lab.script("faulty.py")
    source = "import mimtrain; mimtrain.train('faulty.py', other_args=['save']); open('went-on', 'w')"
    caller = lab.start(sys.executable, "-c", source)
    until((lab / "pid-0").exists)
    caller.send_signal(signal.SIGINT)
    assert caller.wait(20) != 0
    assert "KeyboardInterrupt" in lab.output()
    assert (lab / "saved-0").exists()
    assert not (lab / "went-on").exists()


def test_a_record_that_cannot_be_written_does_not_end_training(lab):
    lab.write("train.py", "print('trained')")
    lab.write("file")
    done = lab.run("train", ".", env={"MIMTRAIN_RUNS_DIR": "file/runs", "TMPDIR": str(lab.site)})
    assert done.stdout == "trained\n"
    assert "cannot be written" in done.stderr


def test_a_log_that_fills_its_disk_does_not_end_training(lab):
    lab.write("train.py", "for _ in range(3000): print('x' * 999)")
    limited = ["prlimit", "--fsize=200000", sys.executable, "-m", "mimtrain"]
    assert len(lab.call(*limited, "train", ".").stdout) == 3_000_000
    assert lab.json("runs")[0]["state"] == "succeeded"
