"""Sweeps beside mim and xargs, and as they grow."""

from __future__ import annotations

import os
import shlex

from harness import PYTHON, Bench, Sample, alone, compare
from starting import _mmpretrain_script

KEY = "optim_wrapper.optimizer.lr"


def sixteen_trials(bench: Bench) -> None:
    def afresh(command: list[object]) -> Sample:
        bench.remove("W*", ".mimtrain")
        sample = bench.run(*command)
        assert len(list(bench.folder.glob("W*/**/epoch_2.pth"))) == 16, sample.output[-3000:]
        return sample

    rates = " ".join(f"0.{step:02}" for step in range(1, 17))
    grid = ["mmpretrain", "tiny_mmpretrain.py", "--search-args", f"--{KEY} {rates}", "--work-dir", "W"]
    train = shlex.join([*PYTHON, str(_mmpretrain_script()), "tiny_mmpretrain.py"])
    cores = len(os.sched_getaffinity(0))
    xargs = f"xargs -P {cores} -I@ env OMP_NUM_THREADS=1 {train} --work-dir W/@ --cfg-options {KEY}=@"
    commands = {
        "mimtrain": ["mimtrain", "gridsearch", *grid],
        "mim": ["mim", "gridsearch", *grid],
        "xargs -P": ["sh", "-c", f"printf '%s\\n' {rates} | {xargs}"],
    }
    compare("16 short mmpretrain trials", bench.paired(commands, afresh, min(3, bench.rounds)))


def _say_trials_write_nothing(bench: Bench) -> None:
    (bench.folder / "mimtrain.toml").write_text("shared_work_dir = true\n")


def hand_over(bench: Bench) -> None:
    _say_trials_write_nothing(bench)
    for script, title in [("trial.py", "no imports"), ("torch_trial.py", "torch")]:
        command = ["mimtrain", "gridsearch", script, "--repeats=20"]
        bench.run(*command, env={"CUDA_VISIBLE_DEVICES": "0"})
        logs = bench.folder.glob(".mimtrain/runs/*/trials/*/attempt-1/rank-0.log")
        spans = sorted(list(map(float, log.read_text().split())) for log in logs)
        gaps = [later[0] - earlier[1] for earlier, later in zip(spans, spans[1:])]
        alone(f"a trial's last line to the next one's first, {title}", gaps)
        bench.remove(".mimtrain", "work_dirs")


def growth(bench: Bench) -> None:
    _say_trials_write_nothing(bench)
    for count in (100, 1000):
        sample = bench.run("mimtrain", "gridsearch", "trial.py", f"--repeats={count}")
        alone(f"cost of a trial in a sweep of {count}", [1000 * sample.seconds / count], "ms")
        bench.remove(".mimtrain", "work_dirs")
    alone(
        "dry run of 10,000 trials",
        [bench.run("mimtrain", "gridsearch", "trial.py", "--repeats=10000", "--dry-run").seconds],
    )
