"""Two ranks all-reduce for ever, until rank 1 does what FAULT names."""

import ctypes
import os
import signal
import sys
import time

import torch
import torch.distributed as dist


def hang():
    time.sleep(600)


def save(*_):
    time.sleep(40)
    torch.save([next(batches) for _ in range(50)], f"saved-{rank}")
    sys.exit()


dist.init_process_group("gloo")
rank = dist.get_rank()
fault = os.environ["FAULT"]
if fault == "save":
    batches = iter(torch.utils.data.DataLoader(range(10**6), num_workers=2))
    next(batches)
    signal.signal(signal.SIGTERM, save)
print("UP", flush=True)
dist.barrier()
if fault in ("", "save") or (fault, rank) == ("hang", 1):
    hang()
if rank == 1:
    if fault in ("exit", "leave"):
        sys.exit(3 if fault == "exit" else 0)
    if fault == "segfault":
        ctypes.string_at(0)
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    try:
        raise ValueError("the real cause")
    finally:
        if fault == "slow":
            dist.destroy_process_group()
            time.sleep(3)
while True:
    dist.all_reduce(torch.ones(1))
