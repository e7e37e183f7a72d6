"""Optuna with its own successive halving, driving a script as subprocesses until it reaches a score."""

import json
import re
import subprocess
import sys
import time

import optuna

task = json.loads(sys.argv[1])
epochs = []


def objective(trial):
    point = trial.suggest_float("lr", 1e-4, 1, log=True), trial.suggest_float("momentum", 0, 0.99)
    command = [task["python"], *(word.format(*point, f"W/{trial.number}") for word in task["by_hand"])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        for step, found in enumerate(
            filter(None, (re.search(task["score"], line) for line in process.stdout)), 1
        ):
            score = task["sign"] * float(found[1])
            epochs.append(score)
            trial.report(score, step)
            if trial.should_prune():
                process.kill()
                raise optuna.TrialPruned
    if score >= task["target"]:
        print(f"EPOCHS {len(epochs)}\nREACHED {time.time()}", flush=True)
        study.stop()
    return score


study = optuna.create_study(
    direction="maximize",
    sampler=optuna.samplers.TPESampler(seed=task["seed"]),
    pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3),
)
study.optimize(objective, n_trials=task["trials"], n_jobs=task["jobs"])
