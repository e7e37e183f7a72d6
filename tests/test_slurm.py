"""srun, sbatch and arrays, on a real two-node cluster."""

import re
import signal
import time

import pytest
from lab import checksums, probes, until

pytestmark = pytest.mark.usefixtures("slurm")
TWO_NODES = ["-p", "p", "-G", "2", "-g", "1"]


def job_state(lab):
    return lab.call("squeue", "-h", "-o", "%T").stdout.strip()


@pytest.fixture
def full(lab):
    """Keeps every GPU busy until the test ends."""
    job = lab.call("sbatch", "--parsable", "-N2", "--gres=gpu:4", "--wrap=sleep 300").stdout.strip()
    until(lambda: job_state(lab) == "RUNNING")
    yield job
    lab.call("scancel", job)


@pytest.mark.parametrize(
    ("options", "nodes", "gpus_each"),
    [([], 1, 1), (["-G0"], 1, 0), (["-G1", "-g2"], 1, 1), (["-G6"], 2, 3), (["-G8", "-c1"], 2, 4)],
)
def test_no_idle_gpu_is_held(lab, toy, options, nodes, gpus_each):
    found = [probe["env"] for probe in lab.probe("train", "toy", "c", "-l", "slurm", *options)]
    assert len(found) == nodes * max(1, gpus_each)
    for env in found:
        assert (env["SLURM_JOB_NUM_NODES"], env["SLURM_JOB_NAME"]) == (str(nodes), "c")
        assert len(re.findall(r"\d", env["CUDA_VISIBLE_DEVICES"])) == gpus_each


def test_srun_alone_on_path_is_enough(lab, toy):
    (lab.site / "srun").symlink_to(lab.call("which", "srun").stdout.strip())
    assert len(lab.probe("train", "toy", "c", *TWO_NODES, env={"PATH": str(lab.site)})) == 2


def test_inside_an_allocation(lab, toy):
    command = [lab.python, "-m", "mimtrain", "train", "toy", "c", "-l", "slurm", "-G", "2"]
    assert len(probes(lab.call("salloc", "-n2", "-c2", "--gres=gpu:2", *command).stdout)) == 2


@pytest.mark.torch
def test_under_the_users_own_srun_each_mimtrain_is_one_rank(lab):
    command = [lab.python, "-m", "mimtrain", "train", lab.script("collective.py")]
    output = lab.call("srun", "-N2", *command).stdout
    assert sorted(re.findall(r"total 3 on (\S+)", output)) == ["127.0.0.11", "127.0.0.12"]


@pytest.mark.parametrize("detach", [[], ["--detach"]])
@pytest.mark.parametrize("options", [["-p", "absent"], ["-G", "24", "-g", "4"], ["--gpu-type", "a100"]])
def test_what_can_never_be_granted_is_refused_at_once(lab, toy, options, detach):
    message = lab.refusal("train", "toy", "c", "-l", "slurm", *options, *detach)
    assert re.search("(?i)Slurm refuses.*(partition|node|resource)", message)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_pending_job_goes_with_mimtrain(lab, toy, full, number):
    front = lab.launch("train", "toy", "c", "-p", "p")
    until(lambda: len(lab.queue()) == 2 and lab.json("runs")[0]["state"] == "pending")
    front.send_signal(number)
    front.wait(20)
    until(lambda: lab.queue() == [full], 10)


def test_pending_batch_jobs_show_their_reason_with_one_squeue_call(lab, toy, full):
    ids = [
        lab.run("train", "toy", "c", "-p", "p", "--detach", f"--work-dir={n}").stdout.strip() for n in "ab"
    ]
    squeue = lab.call("which", "squeue").stdout.strip()
    lab.write("bin/squeue", f'#!/bin/sh\necho >> calls\nexec {squeue} "$@"').chmod(0o755)
    until(lambda: all(run["reason"] for run in lab.json("runs")))
    assert "pending (" in lab.run("runs", env={"PATH": f"{lab / 'bin'}:{lab.env['PATH']}"}).stdout
    assert (lab / "calls").read_text() == "\n"
    for run in ids:
        lab.run("stop", run)
    assert [run["state"] for run in lab.json("runs")] == ["stopped"] * 2


def test_a_batch_job_keeps_text_as_text(lab, toy):
    lab.folder = lab.write("it's %j $HOME \\ #1/file").parent
    name, words = 'a "b" #c $(id)', ["$(touch x)", "a\nb", "'", "%j"]
    options = ["-p", "p", "--detach", "--job-name", name, "--time", "10", "--mem", "100M"]
    run = lab.run("train", "toy", "c", *options, "--", *words).stdout.strip()
    probe = probes(lab.run("logs", "-f", run).stdout)[0]
    assert (probe["argv"][1:], probe["env"]["SLURM_JOB_NAME"]) == (words, name)
    assert lab.ended()["state"] == "succeeded"
    script = lab.run("train", "toy", "c", *options, "--dry-run", "--", *words).stdout
    lab.call("sbatch", "--wait", input=script)
    assert lab.json("show")["id"] != run
    probe = probes(lab.run("logs").stdout)[0]
    assert (probe["argv"][1:], probe["env"]["SLURM_JOB_NAME"]) == (words, name)


def test_submitting_from_inside_a_job(lab, toy):
    lab.call("srun", "-c1", lab.python, "-m", "mimtrain", "train", "toy", "c", *TWO_NODES, "--detach")
    assert lab.ended()["state"] == "succeeded"


@pytest.mark.parametrize("detach", [[], ["--detach"]])
def test_a_cancelled_job_saves_and_is_never_a_success(lab, detach):
    front = lab.launch("train", lab.script("faulty.py"), *TWO_NODES, *detach, "--", "save")
    lab.await_ranks(2)
    lab.call("scancel", *lab.queue())
    assert front.wait(30) == (0 if detach else 143)
    shown = lab.ended()
    assert (shown["state"], "was cancelled" in shown["verdict"]) == ("stopped", True)
    until(lambda: len(list(lab.folder.glob("saved-*"))) == 2, 5)


def test_a_preempted_foreground_job(lab):
    front = lab.launch("train", lab.script("faulty.py"), *TWO_NODES, "--", "save")
    lab.await_ranks(2)
    lab.call("srun", "-p", "high", "-N2", "--exclusive", "true")
    assert front.wait(30) == 143
    assert "was preempted" in lab.output()


def test_a_foreground_job_at_its_time_limit(lab):
    front = lab.launch("train", lab.script("faulty.py"), *TWO_NODES, "--time=5", "--", "save")
    lab.await_ranks(2)
    lab.call("scontrol", "update", f"job={lab.queue()[0]}", "EndTime=now+1")
    assert front.wait(90) == 143
    assert "reached its time limit" in lab.output()


def hurry(lab, job):
    """A requeued job would wait for two minutes."""
    until(lambda: job_state(lab) == "PENDING")
    time.sleep(2)  # a node rejects a job in the second in which it ended there
    lab.call("scontrol", "update", f"job={job}", "StartTime=now")


@pytest.mark.torch
@pytest.mark.parametrize("event", ["preemption", "time limit"])
def test_a_requeued_job_ends_with_the_weights_of_an_undisturbed_one(lab, event):
    args = ["train", "demo", "tiny", *TWO_NODES, "--cfg-options", "train_cfg.max_epochs=12"]
    undisturbed = checksums(lab.run(*args, "--work-dir=calm").stdout)[0]
    lab.run(*args, "train_cfg.step_seconds=0.04", "--detach", "--time=5")
    until((lab / "work_dirs/tiny/epoch_2.pth").exists)
    job = lab.queue()[0]
    if event == "preemption":
        lab.call("srun", "-p", "high", "-N2", "--exclusive", "true")
    else:
        lab.call("scancel", "--batch", "--signal=USR1", job)
    hurry(lab, job)
    shown = lab.ended(seconds=120)
    assert [attempt["cause"] for attempt in shown["attempts"]] == [
        {"preemption": "preempted", "time limit": "time-limit"}[event],
        None,
    ]
    log = lab.run("logs").stdout
    assert "resumed from epoch" in log
    assert checksums(log) == [undisturbed]


def test_a_job_that_saves_nothing_is_not_requeued_for_ever(lab):
    lab.run("train", lab.script("faulty.py"), "-p", "p", "--detach", "--", "wait")
    job = lab.queue()[0]
    for attempt in (1, 2):
        until((lab / "pid-0").exists)
        (lab / "pid-0").unlink()
        lab.call("scancel", "--batch", "--signal=USR1", job)
        if attempt == 1:
            hurry(lab, job)
    assert "without saving a checkpoint" in lab.ended()["verdict"]


@pytest.mark.parametrize("detach", [[], ["--detach"]])
def test_a_sweep_is_a_throttled_array(lab, detach):
    lab.script("stepper.py", "train.py")
    args = ["gridsearch", ".", "-S", "--lr 1 2", "--repeats=2", "-p", "p", "-j2", "--work-dir=W"]
    lab.run(*args, *detach)
    assert [point["mean"] for point in lab.ended()["points"]] == [20.5, 10.5]
    until((lab / "W/results.csv").exists)
    assert "ArrayTaskThrottle=2" in lab.call("scontrol", "show", "job").stdout
    until(lambda: not lab.queue())
    assert "4 already done" in lab.run(*args).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_array_goes_with_mimtrain(lab, number):
    lab.script("stepper.py", "train.py")
    front = lab.launch("gridsearch", ".", "--repeats=4", "-p", "p", "-j1", "--seconds=100")
    until(lambda: "started" in lab.output())
    front.send_signal(number)
    front.wait(30)
    until(lambda: not lab.queue(), 15)
    assert lab.json("runs")[0]["state"] == "stopped"
