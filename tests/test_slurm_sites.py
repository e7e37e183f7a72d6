"""What real sites ask of Slurm, on the real cluster."""

import os
import signal
from pathlib import Path

import pytest
from lab import probes, until

pytestmark = pytest.mark.usefixtures("slurm", "toy")
TRAIN = ["train", "toy", "c"]


def wrap(lab, program, line):
    """Runs a line of shell before each call of one of Slurm's commands."""
    real = lab.call("which", program).stdout.strip()
    lab.write(f"bin/{program}", f'#!/bin/sh\n{line}\nexec {real} "$@"').chmod(0o755)
    lab.env["PATH"] = f"{lab / 'bin'}:{lab.env['PATH']}"


def test_allocation_flags_reach_sbatch_and_not_the_step(lab):
    lab.write("mimtrain.toml", "srun_args = '--exclusive'\ntime = '9'")
    lab.run(*TRAIN, "-p", "p", "--detach")
    assert lab.ended()["state"] == "succeeded"
    site = ["--srun-args", "-A vision -t 7 --comment=x --label"]
    script = lab.run(*TRAIN, "-p", "p", "--detach", *site, "--dry-run").stdout
    assert "#SBATCH --time=7\n#SBATCH --account=vision\n" in script and "#SBATCH --label" not in script
    lab.run("gridsearch", "toy", "c", "--repeats=1", "-p", "p", *site)
    job = lab.json("show", lab.json("show")["trials"][0]["id"])["slurm_job"]
    fields = lab.call("scontrol", "show", "job", job).stdout.split()
    assert {"Account=vision", "TimeLimit=00:07:00", "Comment=x"} <= set(fields)


@pytest.mark.parametrize("detach", [[], ["--detach"]])
@pytest.mark.parametrize("flag", ["--cpus-per-gpu=2", "--overcommit", "--gpus-per-task=1"])
def test_a_site_flag_replaces_ours(lab, flag, detach):
    lab.run(*TRAIN, "-p", "p", "-G2", f"--srun-args={flag}", *detach)
    assert lab.ended()["state"] == "succeeded"
    envs = [probes(lab.run("logs", "--rank", rank).stdout)[0]["env"] for rank in (0, 1)]
    assert len({env["CUDA_VISIBLE_DEVICES"].split(",")[int(env["LOCAL_RANK"])] for env in envs}) == 2


def test_under_the_users_own_binding_local_rank_names_a_device(lab):
    output = lab.call("srun", "-N1", "-n2", "--gpus-per-task=1", lab.python, "-m", "mimtrain", *TRAIN).stdout
    assert [probe["env"]["LOCAL_RANK"] for probe in probes(output)] == ["0", "0"]


@pytest.mark.parametrize(("kind", "gpus", "nodes"), [("new", 2, "2"), ("old", 3, "1"), ("old", 4, "2")])
def test_the_layout_respects_the_gpu_type(lab, kind, gpus, nodes):
    found = lab.probe(*TRAIN, "-p", "p", "--gpu-type", kind, "-G", gpus)
    assert [probe["env"]["SLURM_JOB_NUM_NODES"] for probe in found] == [nodes] * gpus


@pytest.mark.parametrize(("options", "ranks"), [([], 4), (["-G4"], 4), (["-G2"], 2)])
def test_inside_an_allocation_the_layout_is_its_own(lab, options, ranks):
    command = [lab.python, "-m", "mimtrain", *TRAIN, "-l", "slurm", *options]
    output = lab.call("salloc", "-N2", "--ntasks-per-node=2", "--gres=gpu:2", *command).stdout
    assert len(probes(output)) == ranks


def test_a_partition_typed_inside_a_small_job_starts_a_new_one(lab):
    output = lab.call(
        "srun", "-p", "p", "-c1", lab.python, "-m", "mimtrain", *TRAIN, "-p", "high", "-G2"
    ).stdout
    assert [probe["env"]["SLURM_JOB_PARTITION"] for probe in probes(output)] == ["high"] * 2


@pytest.mark.parametrize("detach", [[], ["--detach"]])
def test_a_drained_node_is_waited_for(lab, detach):
    lab.call("scontrol", "update", "node=127.0.0.12", "state=drain", "reason=test")
    try:
        assert "Slurm refuses" in lab.refusal(*TRAIN, "-p", "p", "-G3", "-g1", *detach)
        front = lab.launch(*TRAIN, "-p", "p", "-G2", "-g1", *detach)
        until(lab.queue)
    finally:
        lab.call("scontrol", "update", "node=127.0.0.12", "state=resume")
    assert front.wait(100) == 0
    assert lab.ended()["state"] == "succeeded"


@pytest.mark.parametrize("patience", [120, 0])
def test_a_submission_that_timed_out_is_adopted_or_withdrawn(lab, cluster, patience):
    controller = int(Path(cluster).with_name("slurmctld.proc").read_text().split()[0])
    wrap(lab, "sbatch", f'case "$*" in *--parsable*) [ -e once ] || kill -STOP {controller}; : > once;; esac')
    source = f"""import mimtrain, mimtrain.launchers.slurm.client as client
client.PATIENCE = {patience}
exit(0 if mimtrain.train("toy", "c", partition="p", detach=True)[0] else 2)"""
    front = lab.start(lab.python, "-c", source)
    try:
        until(lambda: "does not answer" in lab.output() and (patience or front.poll()))
    finally:
        os.kill(controller, signal.SIGCONT)
    assert front.wait(100) == (0 if patience else 2)
    until(lambda: "COMPLETED" in lab.call("scontrol", "show", "job").stdout and not lab.queue())
    assert (lab.ended()["state"], len(lab.json("show")["attempts"])) == (
        ("succeeded", 1) if patience else ("failed", 0)
    )


def test_following_and_stopping_ask_slurm_twice_a_minute(lab):
    run = lab.run("train", lab.script("faulty.py"), "-p", "p", "--detach", "--", "save").stdout.strip()
    lab.await_ranks(1)
    wrap(lab, "squeue", "echo >> calls")
    follower = lab.launch("logs", "-f", run)
    until(lambda: "is up" in lab.output("out"))
    lab.run("stop")
    assert follower.wait(60) == 0
    assert len((lab / "calls").read_text()) <= 6  # each of them as it starts


def test_a_partition_in_the_settings_is_not_for_tools_or_named_devices(lab):
    lab.write("mimtrain.toml", "partition = 'p'")
    lab.env["CUDA_VISIBLE_DEVICES"] = "0"
    assert "srun" in lab.run(*TRAIN, "--dry-run").stdout
    assert "srun" not in lab.run(*TRAIN, "--devices=0", "--dry-run").stdout
    assert "srun" not in lab.run("run", "toy", "train", "--dry-run").stdout
