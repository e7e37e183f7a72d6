"""Safe defaults, and machines that are not like ours."""

import errno
import os
import re
import shutil
import stat
import time

import pexpect
import pytest
from conftest import require

from mimtrain.codebase.install import Torch, plan_install
from mimtrain.rank.files import patiently

LISTENERS = """
import psutil, torch.distributed as dist
dist.init_process_group("gloo")
ours = {process.pid for process in [psutil.Process(), *psutil.Process().parents()[:4]]}
print(*{each.laddr.ip for each in psutil.net_connections() if each.status == "LISTEN" and each.pid in ours})
dist.barrier()
"""


@pytest.mark.torch
@pytest.mark.parametrize("cold", [[], ["--cold"]])
def test_a_one_node_job_listens_on_loopback_only(lab, cold):
    lab.write("train.py", LISTENERS)
    assert lab.run("train", ".", "--nproc=2", *cold).stdout.split() == ["127.0.0.1"] * 2


@pytest.mark.parametrize("flaw", ["owner", "mode"])
def test_a_strangers_file_above_the_launch_folder_is_not_obeyed(lab, flaw):
    require(flaw == "mode" or os.geteuid() == 0, "only root can give a file away")
    lab.write("train.py")
    path = lab.write("../mimtrain.toml", "partition = 'theirs'")
    assert "theirs" in lab.run("train", ".", "--dry-run").stdout
    os.chown(path, 65534, -1) if flaw == "owner" else path.chmod(0o666)
    done = lab.run("train", ".", "--dry-run")
    assert "theirs" not in done.stdout and "is ignored" in done.stderr


@pytest.mark.parametrize(
    "args",
    [["train", ".", "c.yaml", "--dry-run"], ["list"], pytest.param(["doctor", "."], marks=pytest.mark.torch)],
)
def test_looking_runs_nothing_from_the_current_folder(lab, args):
    for name in ("yaml.py", "difflib.py", "torch.py", "mine/__init__.py", "click.py"):
        lab.write(name, f"open({str(lab / 'ran')!r}, 'w')")
    lab.write("train.py", "import mine\nimport json\nparser.add_argument('--config')")
    lab.write("c.yaml", "a: 1")
    lab.write("helper", f"#!/bin/sh\ntouch {lab / 'ran'}").chmod(0o755)
    lab.write("mimtrain.toml", "launcher = 'mpi'\nmpirun = './helper'\ncheckpoint_loader = 'mine.a/b'")
    assert "Traceback" not in lab.run(*args, code=None).stderr
    assert not (lab / "ran").exists()


def test_a_record_is_closed_to_others(lab):
    lab.write("train.py")
    lab.run("train", ".", "--token=secret", preexec_fn=lambda: os.umask(0o022))
    assert [stat.S_IMODE(each.stat().st_mode) for each in lab.folder.glob(".mimtrain/runs/*")] == [0o750] * 2


def doubling(line):
    return "".join(line.format(this=f"a{level}", last=f"a{level - 1}") for level in range(1, 40))


ODD = {
    "bomb.yaml": "defaults: []\na0: &a0 {x: 1}\n" + doubling("{this}: &{this} {{p: *{last}, q: *{last}}}\n"),
    "merge.yaml": "a0: &a0 {x: 1}\n" + doubling("{this}: &{this} {{<<: [*{last}, *{last}]}}\n"),
    "cycle.yaml": "defaults: []\na: &a {b: *a}",
    "bomb.py": "a0 = dict(x=1)\n" + doubling("{this} = dict(p={last}, q={last})\n") + "print(1)",
    **{
        f"deep.{suffix}": start + "[" * 50000 + "]" * 50000
        for suffix, start in [("yaml", ""), ("json", ""), ("toml", "a=")]
    },
    "long.py": "a = " + "+".join(["1"] * 100000),
    "a39.py": "_base_ = ['a38.py', 'a38.py']",
}


@pytest.mark.parametrize("name", ODD)
def test_an_odd_config_passes_unread_or_is_refused(lab, toy, name):
    lab.write("a0.py")
    for level in range(1, 39):
        lab.write(f"a{level}.py", f"_base_ = {[f'a{level - 1}.py'] * 2}")
    args = [lab.write(name, ODD[name]), "--cfg-options", "z=1", "--dry-run"]
    done = lab.run("train", "toy", *args, timeout=30, code=None)
    assert done.returncode == 0 or "nesting depth" in done.stderr


@pytest.fixture
def unshare():
    return require(shutil.which("unshare") and os.geteuid() == 0 and "unshare", "unshare needs root")


@pytest.mark.torch
def test_a_user_with_no_name_or_home(lab, unshare):
    env = dict.fromkeys(["HOME", "USER", "LOGNAME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"])
    command = [unshare, "--map-user=54321", "--map-group=54321", lab.python, "-m", "mimtrain"]
    lab.call(
        *command, "train", lab.script("collective.py"), "--nproc=2", env={**env, "TMPDIR": str(lab.site)}
    )
    assert not (lab / "~").exists()


@pytest.mark.torch
def test_a_host_whose_name_does_not_resolve(lab, unshare):
    lab.script("collective.py")
    setup = "hostname no-such-box; ip link set lo up; ip addr add 127.0.0.2/8 dev lo"
    done = lab.call(
        unshare, "-un", "sh", "-c", f"{setup}; {lab.python} -m mimtrain train collective.py --nproc 2"
    )
    assert done.stdout.count("total 3") == 2


@pytest.mark.parametrize("limit", range(8, 30, 3))
def test_a_low_limit_on_files_gives_a_run_or_its_cause(lab, limit):
    lab.write("train.py", "import json")
    done = lab.call(
        "sh", "-c", f"ulimit -n {limit}; {lab.python} -m mimtrain train . -l spawn --nproc 3", code=None
    )
    assert "Traceback" not in done.stderr
    assert done.returncode == 0 or "ulimit -n" in done.stderr


@pytest.mark.torch
def test_a_distributed_breakpoint_answers_at_a_terminal(lab):
    lab.write(
        "train.py",
        "import torch.distributed as d\nd.init_process_group('gloo')\nd.breakpoint(1)\nd.barrier()",
    )
    args = ["-m", "mimtrain", "train", ".", "--nproc=2"]
    terminal = pexpect.spawn(lab.python, args, cwd=lab.folder, env=lab.env, timeout=120)
    terminal.expect_exact("(Pdb) ")
    terminal.sendline("p 6 * 7")
    terminal.expect("42")
    terminal.sendline("c")
    terminal.expect("succeeded")
    terminal.expect(pexpect.EOF)


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_hostfile_lines_and_variables_reach_open_mpi(lab, toy, mpi):
    lab.write("hosts", "a slots = 2 max_slots=8 port=22\nme@b cpu=1 // old\nc\n^c\n")
    options = ["--hostfile=hosts", "--mpirun", mpi, "--dry-run"]
    command = lab.run("train", "toy", "c", *options, env={"NCCL_DEBUG": "INFO"}).stdout
    assert "a slots=2 port=22\nme@b slots=1\n" in command
    assert {"NCCL_DEBUG", "PATH"} <= set(re.findall(r"-x (\S+)", command))


def test_an_old_torch_keeps_numpy_below_2():
    assert "numpy<2" in str(plan_install("mmpretrain", Torch("2.2.1", None)))
    assert "numpy<2" not in str(plan_install("mmpretrain", Torch("2.3.0", None)))


def test_suggestions_come_before_pip(lab):
    lab.install("toybox", "toybox")
    assert "Did you mean toybox" in lab.refusal("train", "toybix", "--yes")
    assert "--devices takes a list" in lab.refusal("train", "toybox", "c", "--gpus", "0,1")
    assert "Did you mean --gpus" in lab.refusal("train", "demo", "tiny", "--gpu", "1")
    shutil.move(lab.site, lab / "other/lib/python3.9/site-packages")
    message = lab.refusal("train", "toybox", env={"VIRTUAL_ENV": str(lab / "other")})
    assert "is in the active environment" in message and "pip" not in message.replace(str(lab.folder), "")


def test_one_failed_read_drops_nothing():
    errors = [OSError(errno.ESTALE, "stale")]

    def read():
        if errors:
            raise errors.pop()
        return "whole"

    assert patiently(read) == "whole"


@pytest.mark.deadline
def test_a_silent_replay_is_not_a_stall(lab):
    lab.write(
        "train.py", "import time\nprint('Advance dataloader 9 steps')\nwhile time.process_time() < 5: pass"
    )
    lab.run("train", ".", "--stall-timeout=2", "--dialect=openmmlab")
    lab.run("train", ".", "--stall-timeout=2", code=124)


@pytest.mark.deadline
def test_an_idle_job_opens_few_files(lab):
    strace = require(shutil.which("strace"), "strace is not installed")
    lab.write("train.py", "import time\ntime.sleep(8)")
    command = [lab.python, "-m", "mimtrain", "train", ".", "-l", "spawn", "--nproc=8", "--cold"]
    lab.call(strace, "-f", "-ttt", "-e", "trace=openat", "-o", "calls", *command)
    moments = [float(line.split()[1]) for line in (lab / "calls").read_text().splitlines()]
    assert len([moment for moment in moments if 3 < time.time() - moment < 6]) < 30
