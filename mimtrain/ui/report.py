"""Runs as `runs` and `show` give them: one result, as JSON or as text."""

from __future__ import annotations

import os
import shlex
import shutil
import time
from typing import Any

from ..records.metrics import run_metrics
from ..records.state import Observer
from ..records.store import Run
from ..sweep.ranking import results
from .tables import columns, printable, ranking_text


def summary(run: Run, observer: Observer) -> dict[str, Any]:
    status = observer.status(run)
    data = run.data
    return {
        "id": run.id,
        "state": status.state,
        "exit_code": status.exit_code,
        "reason": status.detail if status.state == "pending" else None,
        **{key: data.get(key) for key in ("verb", "package", "config", "launcher", "created", "ended")},
        "attempts": len(run.attempts),
        "trials": len(data.get("trials", ())) if run.is_sweep else None,
    }


def _duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{seconds:02}s"


def _state(item: dict[str, Any]) -> str:
    detail = item["reason"] or (item["state"] == "failed" and item["exit_code"])
    return f"{item['state']} ({detail})" if detail else str(item["state"])


def _took(item: dict[str, Any]) -> str:
    end = time.time() if item["state"] in ("pending", "running") else item["ended"]
    return _duration(end - item["created"]) if end else ""


def runs_text(items: list[dict[str, Any]]) -> str:
    rows = [["ID", "STATE", "TIME", "WHAT"]]
    for item in items:
        verb = f"sweep of {item['trials']}:" if item["trials"] is not None else item["verb"]
        what = f"{verb} {item['package']} {os.path.basename(item['config'] or '')}"
        rows.append([item["id"], _state(item), _took(item), what])
    return columns(rows)


def details(run: Run) -> dict[str, Any]:
    observer = Observer()
    found = {
        **run.data,
        **summary(run, observer),
        "verdict": observer.status(run).detail,
        "attempts": run.attempts,
    }
    found.update(folder=run.location, work_dir=run.work_dir and str(run.work_dir))
    found["slurm_job"] = run.submission.read().get("job") or (run.attempts or [{}])[-1].get("slurm_job")
    found["command"] = shlex.join(["mimtrain", *run.request().words()])
    if run.is_sweep:
        return {**found, **results(run, observer)}
    metrics = run_metrics(run)
    found["start"] = run.attempts[-1].get("start") if run.attempts else None
    return {**found, "metrics": metrics.summary(), "step": metrics.step, "loss_curve": metrics.curve}


def _curve(points: list[tuple[float, float]]) -> str:
    import plotille

    width = min(shutil.get_terminal_size().columns, 100) - 14
    steps, losses = zip(*points)
    low, high = min(losses), max(losses)
    if min(steps) == max(steps):
        return ""
    margin = (high - low) / 100 or abs(high) / 100 or 1
    canvas = plotille.Canvas(width, 8, min(steps), low - margin, max(steps) * 1.001, high + margin)
    for (step, loss), (next_step, next_loss) in zip(points, points[1:]):
        if next_step >= step:  # a resumed attempt goes back to its checkpoint
            canvas.line(step, loss, next_step, next_loss)
    labels = [f"{high:.4g}", *[""] * 6, f"{low:.4g}"]
    lines = [f"{label:>10} |{line}" for label, line in zip(labels, canvas.plot().splitlines())]
    first, last = printable(min(steps)), printable(max(steps))
    return "\n".join(["loss".rjust(10), *lines, " " * 12 + first + last.rjust(width - len(first))])


def details_text(found: dict[str, Any]) -> str:
    attempts = found["attempts"]
    facts = {
        "run": found["id"],
        "state": _state(found),
        "command": found["command"],
        "created": time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(found["created"])),
        "took": _took(found),
        "attempts": len(attempts) if len(attempts) > 1 else None,
        "resumed": attempts[-1].get("resumed_from") if attempts else None,
        "Slurm job": found["slurm_job"],
        "start": found.get("start"),
        "work dir": found["work_dir"],
        "record": found["folder"],
    }
    parts = [columns(pair for pair in facts.items() if pair[1])]
    if found["state"] not in ("succeeded", "pending", "running"):
        parts.append(found["verdict"])
    if found["verb"] == "gridsearch":
        rows = [
            [trial["id"], trial["state"], trial["value"], trial["seed"], *trial["point"].values()]
            for trial in found["trials"]
        ]
        keys = list(found["trials"][0]["point"]) if rows else []
        parts += [columns([["TRIAL", "STATE", "VALUE", "SEED", *keys], *rows]), ranking_text(found)]
    elif found["metrics"]:
        rows = [[name, values["last"], values["best"]] for name, values in found["metrics"].items()]
        parts += [
            columns([["METRIC", "LAST", "BEST"], *rows]),
            found["loss_curve"] and _curve(found["loss_curve"]),
        ]
    return "\n\n".join(filter(None, parts))
