"""An ordinary script with no torch: it counts steps, saves each, and logs a score of 10 x lr + seed."""

import argparse
import json
import os
import time
import zipfile
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--output-dir", default="out")
parser.add_argument("--resume")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--lr", default="1")
parser.add_argument("--steps", type=int, default=3)
parser.add_argument("--seconds", type=float, default=0)
parser.add_argument("--crash-after", type=int, nargs="*", default=[])
args = parser.parse_args()

folder = Path(args.output_dir)
folder.mkdir(parents=True, exist_ok=True)
is_first = os.environ.get("RANK", "0") == "0"
step = int(zipfile.ZipFile(args.resume).read("step")) if args.resume else 0
started = time.time()
print(f"from step {step}")
while step < args.steps:
    time.sleep(args.seconds / args.steps)
    step += 1
    if is_first:
        with zipfile.ZipFile(folder / f"step_{step}.pth", "w") as checkpoint:
            checkpoint.writestr("step", str(step))
        with open(folder / "log.jsonl", "a") as log:
            print(json.dumps({"step": step, "loss": 1 / step}), file=log)
        if step in args.crash_after:
            raise RuntimeError("crashed")
score = 10 * float(args.lr) + args.seed
if is_first:
    with open(folder / "log.jsonl", "a") as log:
        print(json.dumps({"step": step, "val_score": score}), file=log)
    (folder / "span").write_text(json.dumps([os.environ["CUDA_VISIBLE_DEVICES"], started, time.time()]))
