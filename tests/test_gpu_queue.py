"""Commands share a machine's GPUs, which are pretend ones here."""

import os
import random

import pytest
from lab import until

from mimtrain.supervise.turns import Ticket, ahead_of, choose

# It notes its devices, and holds them until a file named as its --name exists.
SCRIPT = """
import argparse, os, time
parser = argparse.ArgumentParser()
parser.add_argument("--name")
parser.add_argument("--work-dir")
name = parser.parse_args().name
print(name, os.environ["CUDA_VISIBLE_DEVICES"], file=open("starts", "a"), flush=True)
while not os.path.exists(name):
    time.sleep(0.05)
"""


@pytest.fixture(autouse=True)
def machine(lab):
    lab.write("train.py", SCRIPT), lab.write("starts")
    lab.env["CUDA_VISIBLE_DEVICES"] = "0,1,2"


def start(lab, name, *options):
    run = lab.run("train", ".", "-l", "none", f"--name={name}", "--detach", *options).stdout.strip()
    until(lambda: name in starts(lab) or lab.json("show", run)["reason"])
    return run


def starts(lab):
    return dict(line.split() for line in (lab / "starts").read_text().splitlines())


def test_a_detached_run_is_in_the_queue_when_its_command_returns(lab):
    start(lab, "a", "-G3")
    source = """
        for _ in range(3):
            mimtrain.train(".", gpus=1, detach=True, queue=True, other_args=["--name=later"])
        """
    lab.api(source)
    waiting = reversed(lab.json("runs")[:3])
    assert [lab.json("show", run["id"])["reason"][:7] for run in waiting] == ["place 1", "place 2", "place 3"]
    lab.run("stop", "--all")


def test_runs_spread_out_and_then_share(lab):
    lab.write(
        "bin/nvidia-smi", '#!/bin/sh\ncase $1 in *apps*) echo "U, 7, /bin/other";; *) echo "0, U";; esac'
    ).chmod(0o755)
    lab.env["PATH"] = f"{lab / 'bin'}:{lab.env['PATH']}"
    first = start(lab, "a", "-G1")
    start(lab, "b")
    assert starts(lab) == {"a": "1", "b": "2,0,1"}
    assert [each["held_by"].split()[0] for each in lab.json("gpus")["devices"]][:2] == ["other", first]
    lab.write("c")
    assert (
        f"sharing GPU 1 with run {first}; --queue" in lab.run("train", ".", "--name=c", "--devices=1").stderr
    )
    until(lambda: "GPU 1" in lab.run("runs").stdout)
    lab.run("stop", "--all")
    assert {run["state"] for run in lab.json("runs")} == {"stopped", "succeeded"}


def test_a_large_job_is_not_overtaken_and_a_killed_run_frees_its_lease(lab):
    first = start(lab, "a", "-G2")
    start(lab, "large", "-G3", "--queue")
    small = start(lab, "small", "-G1", "--queue")
    assert lab.json("show", small)["reason"] == "place 2, needs 1 GPU, 1 free"
    assert [each["gpus"] for each in lab.json("gpus")["waiting"]] == [3, 1]
    os.kill(lab.json("show", first)["owner"]["pid"], 9)
    until(lambda: "large" in starts(lab))
    assert "small" not in starts(lab)
    lab.write("large"), lab.write("small")
    assert lab.ended(small)["state"] == "succeeded"


def test_a_lease_lasts_while_a_killed_runs_script_is_saving(lab):
    lab.write("train.py", "import signal\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)" + SCRIPT)
    os.kill(lab.json("show", start(lab, "a", "-G3"))["owner"]["pid"], 9)
    until(lambda: "stopping" in lab.json("show")["verdict"])
    assert all(each["held_by"] for each in lab.json("gpus")["devices"])
    lab.write("a")
    until(lambda: not any(each["held_by"] for each in lab.json("gpus")["devices"]))


def test_a_sweep_takes_gpus_as_they_come_free_and_yields_its_turn(lab):
    start(lab, "a", "-G2")
    sweep = lab.launch("gridsearch", ".", "-S", "--name t1 t2 t3 t4")
    until(lambda: "t1" in starts(lab) and lab.json("gpus")["waiting"])
    start(lab, "between", "-G1", "--queue")
    lab.write("a")
    until(lambda: len(starts(lab)) == 4)
    assert (starts(lab)["t1"], set(starts(lab))) == ("2", {"a", "t1", "t2", "between"})
    for name in ("t1", "t2", "t3", "t4", "between"):
        lab.write(name)
    assert sweep.wait(60) == 0
    assert "sharing" not in lab.output()


LOCKS = """
import fcntl, os
locks = [open(f"lock-{device}", "w") for device in os.environ["CUDA_VISIBLE_DEVICES"].split(",")]
for lock in locks:
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
"""


def test_twenty_commands_race_and_some_are_killed(lab):
    """The kernel's locks are the judge: a script that is given a device in use fails."""
    rng = random.Random(0)
    lab.write("train.py", LOCKS + SCRIPT)
    lab.env["CUDA_VISIBLE_DEVICES"] = "0,1,2,3"
    words = ["train", ".", "-l", "none", "--queue"]
    live = {f"n{i}": lab.launch(*words, f"--name=n{i}", f"-G{rng.randint(1, 3)}") for i in range(20)}

    def has_settled():
        shown = lab.json("gpus")
        free = [each for each in shown["devices"] if not each["held_by"]]
        started = {name: devices for name, devices in starts(lab).items() if name in live}
        is_whole = len(started) + len(shown["waiting"]) == len(live)
        is_exact = len(free) == 4 - sum(len(devices.split(",")) for devices in started.values())
        return is_whole and is_exact and not (shown["waiting"] and shown["waiting"][0]["gpus"] <= len(free))

    while until(has_settled, 120) and live:
        if rng.random() < 0.4:
            victim = live.pop(rng.choice(sorted(live)))
            victim.kill(), victim.wait()
        else:
            name = rng.choice(sorted(set(live) & set(starts(lab))))
            lab.write(name)
            assert live.pop(name).wait(60) == 0
    assert "failed" not in {run["state"] for run in lab.json("runs")}


@pytest.mark.parametrize("seed", range(20))
def test_no_device_is_given_twice_and_nobody_starves(seed):
    rng, pool = random.Random(seed), list("0123")
    waiting = [Ticket(moment, str(moment), "", rng.randint(1, 4), []) for moment in range(30)]
    running, order = [], []
    while waiting:
        for ticket in rng.sample(waiting, len(waiting)):
            used = [device for devices in running for device in devices]
            if not ahead_of(ticket, waiting) and len(pool) - len(used) >= ticket.wanted:
                running.append(choose(pool, ticket.wanted, used, ()))
                assert not set(running[-1]) & set(used)
                waiting.remove(ticket), order.append(ticket.moment)
        running.pop(rng.randrange(len(running)))
    assert order == list(range(30))
