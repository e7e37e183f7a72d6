"""WaveGlow's contract on the CPU: the visible devices are the world, and the port is in the config."""

import argparse
import json
import os
from pathlib import Path

import torch

parser = argparse.ArgumentParser()
parser.add_argument("-c", "--config")
parser.add_argument("-r", "--rank", type=int, default=0)
parser.add_argument("-g", "--group_name", default="")
args = parser.parse_args()
config = json.loads(Path(args.config).read_text())
url, settings = config["dist_config"]["dist_url"], config["train_config"]
devices = os.environ["CUDA_VISIBLE_DEVICES"]
assert args.group_name
torch.distributed.init_process_group("gloo", url, world_size=len(devices.split(",")), rank=args.rank)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
model(torch.ones(1)).backward()
torch.optim.SGD(model.parameters(), 0.1).step()
if args.rank == 0:
    os.makedirs(settings["output_directory"], exist_ok=True)
    torch.save(model.state_dict(), Path(settings["output_directory"], "waveglow_1"))
facts = {"rank": args.rank, "url": url, "from": settings["checkpoint_path"]}
print("PROBE", json.dumps({**facts, "env": {"CUDA_VISIBLE_DEVICES": devices}}))
del model
torch.distributed.barrier()
torch.distributed.destroy_process_group()
