"""The fault table of docs/failures.md: two gloo ranks, and a fault in rank 1 or in the launcher."""

from __future__ import annotations

import re
import signal
import time
from contextlib import suppress

import psutil
from harness import TORCHRUN, Bench, row

PATIENCE = 15
RANK_FAULTS = {
    "raise": "Rank 1 raises",
    "slow": "Rank 1 raises, and is slow to clean up",
    "exit": "Rank 1 exits 3",
    "leave": "Rank 1 exits 0 early",
    "segfault": "Rank 1 segfaults",
    "kill": "Rank 1 is killed",
    "hang": "Rank 1 hangs",
}
BLAMED = r"failed: rank (\d)|(?s:Root Cause.*?rank +: (\d))|  rank (\d) \(most.*\n.*in hang"


def _outcome(bench: Bench, command: list[object], fault: str, number: int = 0) -> str:
    bench.remove("saved-*")
    with bench.running(*command, env={"FAULT": fault}) as front:
        bench.await_output("UP", 2)
        if number:
            front.send_signal(number)
        code = "still waiting"
        with suppress(psutil.TimeoutExpired):
            code = int(front.wait(PATIENCE + 45 * (fault == "save")))
            code = f"exit {128 - code if code < 0 else code}"
            time.sleep(5 + 40 * (fault == "save" and bool(bench.processes())))
        left = len(bench.processes())
    output = bench.output()
    if fault == "save":
        return f"{len(list(bench.folder.glob('saved-*')))} of 2 saved"
    if number:
        return f"{left} left running"
    blamed = re.search(BLAMED, output)
    lines = len(output.splitlines())
    return f"rank {blamed[blamed.lastindex]}, {code}, {lines} lines" if blamed else code


def table(bench: Bench) -> None:
    package = bench.folder / "toy"
    (package / ".mim/tools").mkdir(parents=True)
    (package / "__init__.py").touch()
    (bench.folder / "faulty.py").rename(package / ".mim/tools/train.py")
    (bench.folder / "toy-1.0.dist-info").mkdir()
    (bench.folder / "toy-1.0.dist-info/METADATA").write_text(
        "Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n"
    )
    (bench.folder / "toy-1.0.dist-info/top_level.txt").write_text("toy\n")
    bench.env["PYTHONPATH"] = str(bench.folder)
    launch = ["train", "toy", "trial.py", "--gpus", 2, "--launcher", "pytorch"]
    commands = [
        ["mimtrain", *launch],
        [*TORCHRUN, "--nproc_per_node=2", package / ".mim/tools/train.py"],
        ["mim", *launch],
    ]
    print()
    row("Fault", "mimtrain", "torchrun", "mim")
    row(*["---"] * 4)
    for fault, title in RANK_FAULTS.items():
        ours = commands[0] + ["--stall-timeout=5"] * (fault == "hang")
        row(title, *(_outcome(bench, command, fault) for command in [ours, *commands[1:]]))
    row("SIGKILL to the launcher", *(_outcome(bench, command, "", signal.SIGKILL) for command in commands))
    title = "SIGTERM, and a 40 s save with DataLoader workers"
    row(title, *(_outcome(bench, command, "save", signal.SIGTERM) for command in commands))
