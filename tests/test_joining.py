"""Joining the job that mimtrain was started in, and crossing a real network."""

import os
import re
import shutil
import subprocess
import uuid

import pytest
from conftest import require
from lab import probes

POD = {"RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "10.0.0.1", "MASTER_PORT": "23456"}
PET = {"PET_NNODES": "2", "PET_NODE_RANK": "1", "PET_MASTER_ADDR": "a", "PET_MASTER_PORT": "7"}


def test_a_pod_is_one_rank(lab, toy):
    (probe,) = lab.probe("train", "toy", "c", env=POD)
    assert {**POD, "LOCAL_RANK": "0"}.items() <= probe["env"].items()
    assert probe["argv"][1:] == ["--launcher", "pytorch"]


@pytest.mark.parametrize(
    ("env", "options", "expected"),
    [
        (POD, ["--nproc=3"], "2 3 1 10.0.0.1 23456"),
        ({**POD, **PET, "PET_NPROC_PER_NODE": "4"}, [], "2 4 1 a 7"),
        ({**PET, "PET_NPROC_PER_NODE": "4"}, ["--nproc=2"], "2 2 1 a 7"),
        ({"MASTER_ADDR": "b", "MASTER_PORT": "8"}, ["--nnodes=3", "--node_rank=2"], "3 1 2 b 8"),
        (
            {},
            ["--nnodes=2", "--nproc_per_node", "2", "--rdzv_endpoint=c:9", "--rdzv-backend=c10d"],
            "2 2 0 c 9",
        ),
        (POD, ["--standalone", "--nproc-per-node=2", "--master_port", "9"], "1 2 0 127.0.0.1 9"),
    ],
)
def test_a_hosts_share(lab, toy, env, options, expected):
    command = lab.run("train", "toy", "c", "--dry-run", *options, env=env).stdout
    assert (
        " ".join(re.findall(r"--(?:nnodes|nproc_per_node|node_rank|master_\w+)=(\S+)", command)) == expected
    )


@pytest.mark.parametrize(
    ("env", "options", "line"),
    [
        ({"RANK": "1", "WORLD_SIZE": "2"}, [], "joins no other job"),
        (POD, ["-l", "none"], "--launcher says otherwise"),
    ],
)
def test_variables_that_are_incomplete_or_contradicted(lab, toy, env, options, line):
    done = lab.run("train", "toy", "c", *options, env=env)
    assert line in done.stderr
    assert "RANK" not in probes(done.stdout)[0]["env"]


@pytest.mark.parametrize("flag", ["--master_port=5", "--nproc-per-node=5", "--reuse-work-dir"])
def test_a_newer_flag_of_ours_stays_with_a_script_that_declares_it(lab, flag):
    lab.write("train.py", f"parser.add_argument('{flag.partition('=')[0]}', nargs='?')")
    assert lab.run("train", ".", flag, "--dry-run").stdout.endswith(f"train.py {flag}\n")


@pytest.mark.torch
def test_one_mimtrain_on_each_node_under_srun(lab, slurm):
    command = [lab.python, "-m", "mimtrain", "train", lab.script("collective.py"), "--nproc=2"]
    assert lab.call("srun", "-N2", "-c2", *command).stdout.count("total 10") == 4


def test_one_process_in_the_users_batch_script_sees_slurms_variables(lab, toy, slurm):
    lab.call("sbatch", "--wait", "-n1", "-o", "log", f"--wrap={lab.python} -m mimtrain train toy c")
    (probe,) = probes((lab / "log").read_text())
    assert (probe["env"]["SLURM_PROCID"], probe["env"]["SLURM_LOCALID"]) == ("0", "0")


@pytest.fixture
def hosts():
    """Two network namespaces, 10.9.0.1 and 10.9.0.2, with one cable between them."""
    names = [f"mimtrain-{uuid.uuid4().hex[:8]}" for _ in range(2)]
    require(shutil.which("ip") and os.geteuid() == 0, "network namespaces need root and iproute2")
    for name in names:
        require(not subprocess.call(["ip", "netns", "add", name]), "network namespaces cannot be made")
    commands = [f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}"]
    for number, name in enumerate(names, 1):
        commands += [f"-n {name} addr add 10.9.0.{number}/24 dev cable"]
        commands += [f"-n {name} link set {device} up" for device in ("lo", "cable")]
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)
    yield [["ip", "netns", "exec", name] for name in names]
    for name in names:
        subprocess.run(["ip", "netns", "delete", name], check=True)


@pytest.mark.torch
@pytest.mark.parametrize("how", ["by hand", "pod", "pet"])
def test_a_job_crosses_a_network(lab, hosts, how):
    lab.script("collective.py")
    jobs = []
    for number, host in enumerate(hosts):
        options, env = [], {"GLOO_SOCKET_IFNAME": "cable", "MASTER_ADDR": "10.9.0.1", "MASTER_PORT": "2345"}
        if how == "by hand":
            options = ["--nnodes=2", f"--node-rank={number}"]
        elif how == "pod":
            env.update(RANK=str(number), WORLD_SIZE="2")
        else:
            env.update(PET_NNODES="2", PET_NODE_RANK=str(number))
        command = [*host, lab.python, "-m", "mimtrain", "train", "collective.py", *options]
        jobs.append(lab.start(*command, env=env, stdout=subprocess.PIPE, text=True))
    assert ["total 3" in job.communicate(timeout=200)[0] for job in jobs] == [True, True]
    assert [job.returncode for job in jobs] == [0, 0]
