"""Trains a small classifier, with OpenMMLab's conventions and nothing but torch."""

from __future__ import annotations

import argparse
import json
import os
import time
from pathlib import Path

import engine
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Train the demo")
    parser.add_argument("config", help="the config file")
    parser.add_argument("--work-dir", help="where logs and checkpoints go")
    parser.add_argument("--resume", nargs="?", const="auto", help="a checkpoint; alone, the latest one")
    parser.add_argument("--cfg-options", nargs="+", default=[], help="overrides, as key=value")
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    config = engine.load_config(args.config, args.cfg_options)
    schedule, seed = config["train_cfg"], config["randomness"]["seed"]
    work_dir = Path(args.work_dir or config.get("work_dir") or f"work_dirs/{Path(args.config).stem}")
    pointer = work_dir / "last_checkpoint"
    rank, ranks, device = engine.start_ranks(args.launcher)

    torch.manual_seed(seed)
    model = engine.build_model(**config["model"]).to(device)
    optimizer = torch.optim.SGD(model.parameters(), **config["optimizer"])
    epoch = step = 0
    resume = args.resume if args.resume != "auto" else pointer.exists() and pointer.read_text()
    if resume or config.get("load_from"):
        saved = torch.load(resume or config["load_from"], map_location=device)
        model.load_state_dict(saved["state_dict"])
        if resume:
            optimizer.load_state_dict(saved["optimizer"])
            epoch, step = saved["epoch"], saved["step"]
            print(f"resumed from epoch {epoch}, step {step}")
    shared = DistributedDataParallel(model) if dist.is_initialized() else model
    points, labels = engine.spirals(config["data"]["train"], 0, device)
    scalars = work_dir / f"{time.strftime('%Y%m%d_%H%M%S')}_{os.getpid()}" / "vis_data" / "scalars.json"

    def log(**values: float) -> None:
        if rank == 0:
            scalars.parent.mkdir(parents=True, exist_ok=True)
            with scalars.open("a") as file:
                file.write(json.dumps(values) + "\n")

    while epoch < schedule["max_epochs"]:
        epoch += 1
        order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(1000 * seed + epoch))
        losses = []
        for batch in order[: len(order) // ranks * ranks][rank::ranks].split(config["data"]["batch_size"]):
            loss = torch.nn.functional.cross_entropy(shared(points[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            losses.append(loss.item())
            time.sleep(schedule["step_seconds"])
            if step % schedule["log_interval"] == 0:
                log(loss=losses[-1], epoch=epoch, step=step)
        if rank == 0:
            top1 = engine.accuracy(model, config["data"]["val"], device)
            log(**{"accuracy/top1": top1, "step": epoch})
            checkpoint = work_dir / f"epoch_{epoch}.pth"
            state = {"state_dict": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save({**state, "epoch": epoch, "step": step}, checkpoint)
            pointer.write_text(str(checkpoint.absolute()))
            print(f"epoch {epoch}  step {step}  loss {sum(losses) / len(losses):.4f}  accuracy {top1:.1f}")

    checksum = sum(parameter.double().sum().item() for parameter in model.parameters())
    print(f"rank {rank} of {ranks} finished, weight checksum {checksum:.10f}")
    if dist.is_initialized():
        del shared  # or gloo's threads can outlive the interpreter, and abort it
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
