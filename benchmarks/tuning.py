"""How soon `tune` reaches the best score of an unpruned random search, beside Optuna."""

from __future__ import annotations

import json
import os
import re
import statistics
import sys
from typing import Any, NamedTuple

from harness import HERE, Bench, row
from stacks import STACKS

POINTS, EPOCHS, SEEDS = 60, 27, range(5)
DEMO = HERE.parent / "mimtrain" / "demo"


class Task(NamedTuple):
    python: str
    words: list[str]
    keys: tuple[str, str]  # of the learning rate and the momentum
    by_hand: list[str]  # the words for one point, without mimtrain
    score: str  # in each epoch's line of output
    sign: int  # 1 if higher is better


class Effort(NamedTuple):
    epochs: float
    seconds: float


def _search(bench: Bench, task: Task, seed: int, *options: str) -> tuple[float, list[dict[str, Any]]]:
    """When it started, and its trials in the order of their ends."""
    bench.remove("W", ".mimtrain")
    space = f"--{task.keys[0]} log(1e-4,1) --{task.keys[1]} uniform(0,0.99)"
    words = ["tune", *task.words, "-S", space, "--trials", POINTS, "--sampler-seed", seed, "--work-dir", "W"]
    started = bench.run(task.python, "-m", "mimtrain", *words, *options, check=False).started
    trials = []
    for path in bench.folder.glob(".mimtrain/runs/*/trials/*/run.json"):
        scores = re.findall(task.score, (path.parent / "attempt-1/rank-0.log").read_text())
        trials.append({"ended": json.loads(path.read_text())["ended"], "scores": list(map(float, scores))})
    return started, sorted(trials, key=lambda trial: trial["ended"])


def _finals(task: Task, trials: list[dict[str, Any]]) -> list[float]:
    return [task.sign * each["scores"][-1] if len(each["scores"]) == EPOCHS else -1e9 for each in trials]


def _ours(bench: Bench, task: Task, seed: int, target: float) -> Effort | None:
    started, trials = _search(bench, task, seed)
    for count, final in enumerate(_finals(task, trials), 1):
        if final >= target:
            return Effort(
                sum(len(each["scores"]) for each in trials[:count]), trials[count - 1]["ended"] - started
            )
    return None


def _optunas(bench: Bench, task: Task, seed: int, target: float) -> Effort | None:
    bench.remove("W")
    given = {**task._asdict(), "seed": seed, "target": target, "trials": POINTS}
    given["jobs"] = len(os.sched_getaffinity(0))
    env = {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
    sample = bench.run(sys.executable, "optuna_driver.py", json.dumps(given), env=env)
    if "REACHED" not in sample.output:
        return None
    return Effort(sample.values("EPOCHS")[0], sample.values("REACHED")[0] - sample.started)


def _measure(bench: Bench, title: str, task: Task) -> None:
    ours, theirs = [], []
    for seed in SEEDS:
        # Another seed, or its first ten points would be the others' too.
        target = max(_finals(task, _search(bench, task, 100 + seed, "--sampler=random", "--no-prune")[1]))
        ours.append(_ours(bench, task, seed, target))
        theirs.append(_optunas(bench, task, seed, target))
        print(f"seed {seed}: {ours[-1]} against {theirs[-1]}", file=sys.stderr, flush=True)
    for measure in Effort._fields:
        cells = []
        for efforts in (ours, theirs):
            values = [getattr(each, measure) if each else float("inf") for each in efforts]
            cells.append(f"{statistics.median(values):.0f} ({', '.join(f'{each:.0f}' for each in values)})")
        row(
            f"{title}: {measure} to the best of {POINTS * EPOCHS} random epochs",
            cells[0],
            f"Optuna {cells[1]}",
        )


def demo(bench: Bench) -> None:
    words = [f"{DEMO}/configs/tiny.py", "--cfg-options", f"train_cfg.max_epochs={EPOCHS}"]
    by_hand = [
        f"{DEMO}/tools/train.py",
        *words,
        "optimizer.lr={0}",
        "optimizer.momentum={1}",
        "--work-dir={2}",
    ]
    keys = ("optimizer.lr", "optimizer.momentum")
    _measure(bench, "demo", Task(sys.executable, ["demo", *words], keys, by_hand, r"accuracy (\S+)", 1))


def lightning(bench: Bench) -> None:
    words = ["spirals.py", "fit", f"--trainer.max_epochs={EPOCHS}"]
    by_hand = [*words, "--model.lr={0}", "--model.momentum={1}", "--trainer.default_root_dir={2}"]
    keys = ("model.lr", "model.momentum")
    _measure(bench, "Lightning", Task(STACKS, words, keys, by_hand, r"validated to (nan|[\d.e+-]+)", -1))
