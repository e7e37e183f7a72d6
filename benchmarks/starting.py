"""Time and memory to the first training step, and the steps after it."""

from __future__ import annotations

import importlib.util
import statistics
from pathlib import Path

from harness import PYTHON, TORCHRUN, Bench, Sample, compare

MIM_TRAIN = ["mim", "train", "mmpretrain"]


def _mmpretrain_script() -> Path:
    return Path(importlib.util.find_spec("mmpretrain").origin).parent / ".mim/tools/train.py"


def _launchers(script: str, ranks: int, *args: object) -> dict[str, list[object]]:
    # accelerate starts several ranks without MPI only under --multi_gpu; the script then picks gloo.
    accelerate = ["accelerate", "launch", "--multi_gpu", "--gpu_ids=all", f"--num_processes={ranks}"]
    return {
        "mimtrain": ["mimtrain", "train", script, f"--nproc={ranks}", *args],
        "torchrun": [*TORCHRUN, f"--nproc_per_node={ranks}", script, *args],
        "accelerate": [*accelerate, script, *args],
        "one plain process": [*PYTHON, script, *args],
    }


def first_step(bench: Bench) -> None:
    bench.run(*_launchers("ddp.py", 2)["mimtrain"])  # fills the file cache
    for ranks in (2, 4, 8):
        samples = bench.paired(_launchers("ddp.py", ranks))
        compare(f"first step, {ranks} ranks", samples, "first_step")
        compare(f"whole 3-step job, {ranks} ranks", samples)


def other_scripts(bench: Bench) -> None:
    api = [*PYTHON, "-c", "import mimtrain; assert mimtrain.train('ddp.py', nproc=4)[0]"]
    for title, commands in {
        "API": {**_launchers("ddp.py", 4), "mimtrain": api},
        "language model with DataLoader workers": _launchers("language_model.py", 4),
    }.items():
        samples = bench.paired({name: commands[name] for name in ("mimtrain", "torchrun")}, rounds=3)
        compare(f"first step, 4 ranks, {title}", samples, "first_step")


def mmpretrain(bench: Bench) -> None:
    script, config = _mmpretrain_script(), "tiny_mmpretrain_ddp.py"
    bench.env["PYTHONPATH"] = str(bench.folder)  # for the config's custom_imports under the others
    alone = {
        "mimtrain": ["mimtrain", "train", "mmpretrain", config],
        "plain python": [*PYTHON, script, config],
        "mim": [*MIM_TRAIN, config],
    }
    bench.run(*alone["mimtrain"])
    compare(
        "mmpretrain's first step, one process", bench.paired(alone, rounds=2 * bench.rounds), "first_step"
    )
    ranks = {
        "mimtrain": ["mimtrain", "train", "mmpretrain", config, "-G", 4],
        "torchrun": [*TORCHRUN, "--nproc_per_node=4", script, config, "--launcher=pytorch"],
        "mim": [*MIM_TRAIN, config, "-G", 4, "--launcher", "pytorch"],
    }
    compare("mmpretrain's first step, 4 ranks", bench.paired(ranks), "first_step")


def memory(bench: Bench) -> None:
    def megabytes(command: list[object]) -> float:
        with bench.running(*command):
            bench.await_output("FIRST_STEP", 8)
            return sum(process.memory_full_info().pss for process in bench.processes()) / 1e6

    commands = _launchers("ddp.py", 8, "--hold")
    samples = bench.paired({name: commands[name] for name in ("mimtrain", "torchrun")}, megabytes, rounds=3)
    compare("memory (PSS) at the first step, 8 ranks", samples, float, "MB")


def step_time(bench: Bench) -> None:
    def milliseconds(sample: Sample) -> float:
        return 1000 * statistics.median(sample.values("STEP_SECONDS"))

    bench.env["OMP_NUM_THREADS"] = "1"
    for ranks, peer in [(1, "one plain process"), (2, "torchrun")]:
        commands = _launchers("ddp.py", ranks, "--steps=300", "--width=512")
        samples = bench.paired({name: commands[name] for name in ("mimtrain", peer)}, rounds=2 * bench.rounds)
        compare(f"step time, {ranks} rank(s), a line of output each step", samples, milliseconds, "ms")
