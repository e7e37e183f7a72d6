import argparse
import json
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--output-dir", type=Path)
parser.add_argument("--lines", type=int)
args = parser.parse_args()
args.output_dir.mkdir(exist_ok=True)
with (args.output_dir / "log.jsonl").open("w") as log:
    for step in range(1, args.lines + 1):
        print(json.dumps({"lr": 0.1, "loss": 1 / step, "time": 0.25, "epoch": 1, "step": step}), file=log)
