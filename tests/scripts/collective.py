"""All-reduces over gloo. The last rank then does what its argument names, and the others go on."""

import datetime
import os
import sys
import time

import torch
import torch.distributed as dist

fault = sys.argv[1] if sys.argv[1:] else ""
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))
group = dist.new_group(timeout=datetime.timedelta(seconds=3)) if fault == "stuck" else None
rank, ranks = dist.get_rank(), dist.get_world_size()
total = torch.tensor(rank + 1.0)
dist.all_reduce(total)
print(f"total {total.item():g} on {os.environ.get('SLURMD_NODENAME')} port {os.environ['MASTER_PORT']}")
if rank == ranks - 1:
    if fault == "raise":
        raise ValueError("the real cause")
    if fault == "slow":
        try:
            raise ValueError("the real cause")
        finally:
            dist.destroy_process_group()  # its peers fail now, long before its traceback
            time.sleep(2)
    if fault == "leave":
        os._exit(0)
    if fault == "kill":
        os.kill(os.getpid(), 9)
    if fault == "stuck":
        time.sleep(600)
dist.all_reduce(total, group=group)
dist.destroy_process_group()
