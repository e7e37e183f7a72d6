"""What supervision costs, and how soon a crash is answered."""

from __future__ import annotations

import subprocess
import time
from contextlib import suppress

import psutil
from harness import TORCHRUN, Bench, alone, compare, row


def output(bench: Bench) -> None:
    for ranks, megabytes in [(1, 200), (1, 2000), (2, 2000)]:
        peaks = {"keep": 0, "train": 0}
        started = time.monotonic()
        command = ["mimtrain", "train", "chatter.py", "-l", "spawn", f"--nproc={ranks}", "--"]
        with bench.running(*command, megabytes // ranks, stdout=subprocess.DEVNULL) as front:
            while front.poll() is None:
                with suppress(psutil.Error):
                    for process in [front, *front.children()]:
                        for role in set(peaks) & set(process.cmdline()):
                            peaks[role] = max(peaks[role], process.memory_info().rss / 1e6)
                time.sleep(0.05)
            speed = megabytes / (time.monotonic() - started)
        memory = f"keeper {peaks['keep']:.1f} MB, supervisor {peaks['train']:.1f} MB"
        row(f"{megabytes} MB of output, {ranks} rank(s)", f"{speed:.0f} MB/s; {memory}", "")
        if (ranks, megabytes) == (1, 2000):
            sample = bench.run("mimtrain", "logs", stdout=subprocess.DEVNULL)
            alone("`logs` of that 2 GB", [sample.seconds])
        bench.remove(".mimtrain")


def large_work_dir(bench: Bench) -> None:
    for number in range(200_000):
        if number % 1000 == 0:
            (bench.folder / f"large/{number // 1000}").mkdir(parents=True)
        (bench.folder / f"large/{number // 1000}/{number}.png").touch()
    train = ["mimtrain", "train", "scalars.py", "--lines=1", "--output-dir"]
    samples = bench.paired({"large": [*train, "large"], "small": [*train, "small"]})
    alone(
        "what 200,000 files in the work dir add", [a.seconds - b.seconds for a, b in zip(*samples.values())]
    )


def verdict(bench: Bench) -> None:
    def after_crash() -> float:
        bench.remove("crashed")
        sample = bench.run("mimtrain", "train", "ddp.py", "--nproc=4", "--crash-once", check=False)
        assert "failed: rank 3" in sample.output, sample.output
        return sample.ended - sample.values("CRASH")[0]

    alone("crash to verdict and exit, 4 ranks", [after_crash() for _ in range(bench.rounds)])


def restart(bench: Bench) -> None:
    def to_next_step(command: list[object]) -> float | None:
        bench.remove("crashed")
        sample = bench.run(*command, "--crash-once", check=False, timeout=30)
        return None if sample.code else max(sample.values("FIRST_STEP")) - sample.values("CRASH")[0]

    torchrun = [*TORCHRUN, "--nproc_per_node=4", "--max-restarts=1"]
    own_store = ["env", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1", *torchrun, "--standalone"]
    commands = {
        "mimtrain": ["mimtrain", "train", "ddp.py", "--nproc=4", "--max-restarts=1"],
        "torchrun": [*torchrun, "ddp.py"],
        "torchrun with a new store": [*own_store, "ddp.py"],
    }
    samples = bench.paired(commands, to_next_step)
    ours, *others = (f"{sum(map(bool, found))} of {len(found)}" for found in samples.values())
    row("restarts that reconnected, 4 ranks", ours, ", ".join(map(" ".join, zip([*samples][1:], others))))
    compare("crash to next step", {name: found for name, found in samples.items() if all(found)}, float)
