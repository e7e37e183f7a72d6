"""python tests/soak.py [RUNS] [FIRST_SEED]: random faults at random moments. test_soak.py runs a few.

After each run no process may be left, and the record must tell the truth. Set SLURM_CONF to include Slurm.
"""

import os
import random
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from lab import Lab, mpirun, two_ranks, until

LAUNCHERS = ["none", "pytorch", "spawn", *filter(mpirun, ["openmpi", "mpich"])]
CRASHES = {"raise": 1, "exit": 3, "segfault": 139, "kill": 137}
SIGNALS = ["INT", "TERM", "HUP", "KILL"]


def disturb(lab, front, event, rng):
    """The states that may follow."""
    if event in SIGNALS:
        os.killpg(front.pid, signal.Signals[f"SIG{event}"])
        return {"lost", "none"} if event == "KILL" else {"stopped", "lost", "none"}
    until((lab / "pid-0").exists)
    if event == "stop":
        lab.run("stop")
        return {"stopped"}
    if event == "USR1":
        front.send_signal(signal.SIGUSR1)
    else:
        with suppress(psutil.NoSuchProcess):
            rng.choice(sorted(psutil.Process(front.pid).children(True), key=lambda child: child.pid)).kill()
        time.sleep(1)
    lab.write("finish")
    return {"succeeded"} if event == "USR1" else {"succeeded", "failed"}


def one_run(lab, rng):
    launchers = [*LAUNCHERS, "slurm"] if "SLURM_CONF" in lab.env else LAUNCHERS
    launcher, event = rng.choice(launchers), rng.choice([*CRASHES, *SIGNALS, "stop", "USR1", *["any"] * 3])
    print(launcher, event, end=" ", flush=True)
    lab.script("faulty.py")
    lab.write("train.py", rng.choice(["import faulty", "import torch, faulty"]))
    fault = event if event in CRASHES else rng.choice(["save", "wait"])
    # `import torch` swallows some KeyboardInterrupts, and such a rank runs on until its grace ends.
    front = lab.launch("train", ".", *two_ranks(launcher), "--grace=20", "--", fault)
    time.sleep(rng.expovariate(1))
    was_up = (lab / "pid-0").exists()
    allowed = {"failed"} if event in CRASHES else disturb(lab, front, event, rng)
    code = front.wait(60)
    assert not lab.survivors(), "a process is left"
    (run,) = lab.json("runs") or [{"state": "none"}]
    print(run["state"], code)
    assert run["state"] in allowed
    assert not (was_up and event != "KILL" and run["state"] in ("none", "lost"))
    assert (run["state"] == "succeeded") == (code == 0)
    assert run["state"] in ("none", "lost") or run["exit_code"] == code
    if event in CRASHES:
        assert code == CRASHES[event]
        assert f"failed: rank {int(launcher != 'none')} on" in lab.output()


def main(runs=200, first=0):
    wrong = []
    for seed in range(first, first + runs):
        with tempfile.TemporaryDirectory() as folder:
            lab = Lab(Path(folder))
            lab.env.update({name: os.environ[name] for name in {"SLURM_CONF"} & set(os.environ)})
            print(seed, end=" ")
            try:
                one_run(lab, random.Random(seed))
                assert not lab.close()
            except Exception as error:
                wrong.append(seed)
                print(f"WRONG {error!r}\n{lab.output()}\n{lab.close()}")
    print(f"{runs - len(wrong)} of {runs} runs were right; wrong seeds: {wrong}")
    return bool(wrong)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # ignored in the background, and inherited
    sys.exit(main(*map(int, sys.argv[1:])))
