"""What a job costs its neighbours while nothing happens."""

from __future__ import annotations

import time
from pathlib import Path

from harness import Bench, alone

WINDOW = 30
IDLE = "import os, time\nos.write(1, b'UP\\n')\ntime.sleep(900)"


def _ranks(bench: Bench, count: int) -> list[object]:
    (bench.folder / "idle.py").write_text(IDLE)
    return ["mimtrain", "train", "idle.py", f"--nproc={count}", "--cold"]


def processor(bench: Bench) -> None:
    def seconds() -> float:
        # Finer than the clock ticks of psutil, which would round 500 processes down.
        paths = [
            f"/proc/{each.pid}/task/{thread.id}/schedstat" for each in processes for thread in each.threads()
        ]
        return sum(int(Path(path).read_text().split()[0]) for path in paths) / 1e9

    with bench.running(*_ranks(bench, 256), "-l", "spawn"):
        bench.await_output("UP", 256)
        processes = bench.processes()
        before = seconds()
        time.sleep(WINDOW)
        alone("256 idle ranks", [100 * (seconds() - before) / WINDOW], "% of a core")


def opens(bench: Bench) -> None:
    two_hosts = ["--hosts=127.0.0.11,127.0.0.12", "--mpirun=mpirun.mpich", "--mpi-args=-launcher fork"]
    for title, options, per in [
        ("on one host", ["-l", "spawn"], 1),
        ("for each rank, across hosts", two_hosts, 8),
    ]:
        with bench.running(
            "strace", "-fttt", "-e", "trace=openat", "-o", "calls", *_ranks(bench, 8), *options
        ):
            bench.await_output("UP", 8)
            start = time.time() + 3
            time.sleep(WINDOW + 4)
        lines = [
            line.split() for line in (bench.folder / "calls").read_text().splitlines() if "openat(" in line
        ]
        count = sum(start < float(words[1]) < start + WINDOW for words in lines)
        alone(f"files that 8 idle ranks open, {title}", [count / WINDOW / per], "a second")
