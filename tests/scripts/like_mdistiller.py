"""The contract of mdistiller's fork: --cfg, a repeat's id, and KEY VALUE pairs to the end of the line."""

import argparse
from pathlib import Path

import torch
from mdistiller import NAME

parser = argparse.ArgumentParser(NAME)
parser.add_argument("--cfg", required=True)
parser.add_argument("--group", action="store_true")
parser.add_argument("--id", type=int)
parser.add_argument("--seed", type=int)
parser.add_argument("opts", nargs=argparse.REMAINDER)
args = parser.parse_args()
config = dict(zip(args.opts[::2], args.opts[1::2]))
assert args.group
assert args.seed == args.id
model = torch.nn.Linear(1, 1)
model(torch.ones(1)).backward()
torch.optim.SGD(model.parameters(), float(config["SOLVER.LR"])).step()
folder = Path(config["LOG.PREFIX"], "kd")
folder.mkdir(parents=True)
(folder / "worklog.txt").write_text(f"-----\nepoch: 1\ntrain_loss: 1.5\ntest_acc: {50 + args.id}\n-----\n")
