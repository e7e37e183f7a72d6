"""Scores a checkpoint of the demo."""

import argparse

import engine
import torch


def main() -> None:
    parser = argparse.ArgumentParser(description="Test the demo")
    parser.add_argument("config", help="the config file")
    parser.add_argument("checkpoint", help="the checkpoint file")
    parser.add_argument("--cfg-options", nargs="+", default=[], help="overrides, as key=value")
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    args = parser.parse_args()
    config = engine.load_config(args.config, args.cfg_options)
    rank, _, device = engine.start_ranks(args.launcher)
    model = engine.build_model(**config["model"]).to(device)
    model.load_state_dict(torch.load(args.checkpoint, map_location=device)["state_dict"])
    if rank == 0:
        print(f"accuracy/top1 {engine.accuracy(model, config['data']['val'], device):.1f}")


if __name__ == "__main__":
    main()
