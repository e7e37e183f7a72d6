"""Seeded histories of neighbouring runs: no checkpoint is overwritten, or taken by the wrong one."""

import os
import random
import shutil
import subprocess
import zipfile

import pytest
from lab import until

# Each checkpoint holds its writer's tag. The script itself notes every theft and every overwrite.
SCRIPT = """
import argparse, os, sys, time, zipfile
parser = argparse.ArgumentParser()
parser.add_argument("--output-dir", default="out")
parser.add_argument("--resume")
parser.add_argument("--tag")
parser.add_argument("--skew", type=float, default=0)
parser.add_argument("--ending")
args = parser.parse_args()
def wrong(text):
    print(text, file=open(os.environ["WRONGS"], "a"))
step = 0
if args.resume:
    tag, step = zipfile.ZipFile(args.resume).read("a").decode().split()
    if tag != args.tag:
        wrong(f"{args.tag} took {args.resume} of {tag}")
os.makedirs(args.output_dir, exist_ok=True)
for step in (int(step) + 1, int(step) + 2):
    path = f"{args.output_dir}/step_{step}.pth"
    if os.path.exists(path):
        wrong(f"{args.tag} overwrote {path}")
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("a", f"{args.tag} {step}")
    os.utime(path, (time.time() + args.skew / step,) * 2)
print("saved", flush=True)
if args.ending == "hang":
    time.sleep(100)
sys.exit(args.ending == "crash")
"""


class History:
    def __init__(self, lab, seed):
        self.lab = lab
        self.rng = random.Random(seed)
        self.tags = 0
        self.resumed = 0

    def start(self, *args):
        ending = self.rng.choice(["end", "crash", "hang"])
        front = self.lab.launch(*args, f"--ending={ending}", f"--skew={self.rng.choice([0, 9e4, -9e4])}")
        if ending == "hang":
            until(lambda: "saved" in self.lab.output("out") or front.poll() is not None)
            front.kill()
        code = front.wait()
        assert not self.lab.survivors()
        assert "Traceback" not in self.lab.output()
        return code

    def train(self):
        self.tags += 1
        place = self.rng.choice([[], ["--output-dir=out"], ["--output-dir=out/b"]])
        self.start("train", ".", f"--tag={self.tags}", *place)

    def resume(self):
        runs = self.lab.json("runs")
        if runs:
            assert self.start("resume", self.rng.choice(runs)["id"]) != 2, self.lab.output()
            self.resumed += 1

    def copy(self):
        old, new = self.lab.folder, self.lab.folder.with_name(self.lab.folder.name + "+")
        subprocess.run(["cp", self.rng.choice(["-r", "-a"]), old, new], check=True)
        shutil.rmtree(old)
        self.lab.folder = new

    def clean(self):
        runs = self.lab.json("runs")
        self.lab.run("clean", *self.rng.choice([[], *([run["id"]] for run in runs)]))

    def skew(self):
        if "lost" in [run["state"] for run in self.lab.json("runs")]:
            return  # a change to what a killed run had no time to note is another's, and rightly refused
        for path in self.lab.folder.rglob("*.pth"):
            os.utime(path, (self.rng.uniform(0, 4e9),) * 2)

    def saved(self):
        paths = self.lab.folder.rglob("*.pth")
        return {(path.relative_to(self.lab.folder), zipfile.ZipFile(path).read("a")) for path in paths}


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_SEEDS", 5))))
def test_no_checkpoint_is_lost_or_mixed_up(lab, seed):
    lab.write("train.py", SCRIPT)
    lab.env["WRONGS"] = str(lab.write(lab.site / "wrongs"))
    history = History(lab, seed)
    steps = [history.train, history.resume] * 2 + [history.copy, history.clean, history.skew]
    for step in [history.train, *history.rng.choices(steps, k=12), history.train, history.resume]:
        before = history.saved()
        step()
        assert before <= history.saved()
        assert (lab.site / "wrongs").read_text() == ""
    assert history.resumed
