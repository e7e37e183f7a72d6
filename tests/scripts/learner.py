"""Its loss falls towards a floor that is lowest at lr 0.01."""

import argparse
import json
import math
import os
import time

parser = argparse.ArgumentParser()
parser.add_argument("--work-dir")
parser.add_argument("--resume")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--lr", type=float)
parser.add_argument("--depth", type=int, default=2)
parser.add_argument("--opt", default="sgd")
parser.add_argument("--step-seconds", type=float, default=0)
args = parser.parse_args()
os.makedirs(args.work_dir, exist_ok=True)
floor = abs(math.log10(args.lr) + 2) + args.seed / 1000
for step in range(int(args.resume.rpartition("_")[2][:-3]) + 1 if args.resume else 1, 10):
    time.sleep(args.step_seconds)
    with open(f"{args.work_dir}/log.jsonl", "a") as log, open(
        f"{args.work_dir}/step_{step}.pt", "w"
    ) as saved:
        saved.write("weights")
        print(json.dumps({"step": step, "val_loss": floor + 1 / step}), file=log)
