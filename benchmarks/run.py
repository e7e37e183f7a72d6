"""python benchmarks/run.py [GROUP or CASE ...]: see docs/benchmarks.md."""

from __future__ import annotations

import argparse
import inspect
import tempfile
from pathlib import Path

import faults
import freezing
import front_end
import idling
import public
import queueing
import stacks
import starting
import supervising
import sweeping
import tuning
from harness import CODEBASES, PYTHON, Bench, row

CASES = {
    f"{group.__name__}.{name}": case
    for group in (
        starting,
        stacks,
        public,
        supervising,
        idling,
        sweeping,
        tuning,
        queueing,
        freezing,
        front_end,
        faults,
    )
    for name, case in vars(group).items()
    if inspect.isfunction(case) and case.__module__ == group.__name__ and not name.startswith("_")
}


def main() -> None:
    parser = argparse.ArgumentParser(epilog="Cases: " + ", ".join(CASES))
    parser.add_argument("names", nargs="*", help="groups or cases; default: all")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    chosen = [name for name in CASES if not args.names or set(args.names) & {name, *name.split(".")}]
    if not chosen:
        parser.error("no such case; -h lists them")
    row("Measure", "mimtrain", "Others (theirs / ours)")
    row("---", "---", "---")
    for name in chosen:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder), args.rounds)
            bench.run(*PYTHON, CODEBASES / "make_data.py")
            CASES[name](bench)


if __name__ == "__main__":
    main()
