"""A small DDP job that also runs as one plain process."""

import argparse
import os
import statistics
import time

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=3)
parser.add_argument("--width", type=int, default=32)
parser.add_argument("--hold", action="store_true", help="wait after the first step")
parser.add_argument("--crash-once", action="store_true")
args = parser.parse_args()

model = torch.nn.Sequential(*(torch.nn.Linear(args.width, args.width) for _ in range(4)))
rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
if ranks > 1:
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
moments = []
for step in range(args.steps):
    optimizer.zero_grad()
    model(torch.randn(128, args.width)).square().mean().backward()
    optimizer.step()
    moments.append(time.time())
    print(f"{'step' if step else 'FIRST_STEP'} {step} at {moments[-1]}\n", end="", flush=True)
    if args.hold:
        time.sleep(600)
    if args.crash_once and rank == ranks - 1 and not os.path.exists("crashed"):
        open("crashed", "w").close()
        print(f"CRASH {time.time()}\n", end="", flush=True)
        raise RuntimeError("on purpose")
print(f"STEP_SECONDS {statistics.median(b - a for a, b in zip(moments, moments[1:])):.9f}\n", end="")
if ranks > 1:
    del model
    dist.barrier()
    dist.destroy_process_group()
