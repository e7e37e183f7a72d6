"""Runs as `runs` and `show` give them, as JSON or as text."""

from __future__ import annotations

import os
import shlex
import time
from typing import Iterable

from ..model.states import State
from ..model.verdict import Verdict
from ..records.metrics import run_metrics
from ..records.observer import Observer
from ..records.run import Run
from .curve import curve_text
from .tables import columns, ranking_text


def summary(run: Run, status: Verdict) -> dict[str, object]:
    record = run.record
    return {
        "id": run.id,
        "state": status.state,
        "exit_code": status.code,
        "reason": status.headline if status.state in (State.PENDING, State.UNKNOWN) else None,
        "verb": record.verb,
        "package": record.package,
        "config": record.config,
        "launcher": record.launcher,
        "created": record.created,
        "ended": record.ended,
        "attempts": len(run.attempts),
        "trials": len(record.trials) if run.is_sweep else None,
    }


def _state(status: Verdict) -> str:
    if status.state in (State.PENDING, State.UNKNOWN) and status.headline:
        return f"{status.state} ({status.headline})"
    if status.state is State.FAILED and status.code:
        return f"{status.state} ({status.code})"
    return str(status.state)


def _took(run: Run, status: Verdict) -> str:
    end = time.time() if status.state.is_live else run.record.ended
    if not end:
        return ""
    minutes, seconds = divmod(int(end - run.record.created), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s"


def runs_text(runs: Iterable[tuple[Run, Verdict]]) -> str:
    rows = [["ID", "STATE", "TIME", "WHAT"]]
    for run, status in runs:
        record = run.record
        verb = f"sweep of {len(record.trials)}:" if run.is_sweep else str(record.verb)
        what = f"{verb} {record.package} {os.path.basename(record.config or '')}"
        rows.append([run.id, _state(status), _took(run, status), what])
    return columns(rows)


def _cluster_job(run: Run) -> str | None:
    if run.batch_job() or not run.attempts:
        return run.batch_job()
    return run.attempts[-1].slurm_job


def _command(run: Run) -> str:
    return shlex.join(["mimtrain", *run.request().words()])


def details(run: Run) -> dict[str, object]:
    from ..sweep.ranking import results

    observer = Observer()
    status = observer.status(run)
    found = {**vars(run.record), **summary(run, status)}
    found.update(verdict=status.text(), attempts=run.attempts, folder=run.location, command=_command(run))
    found.update(work_dir=str(run.work_dir) if run.work_dir else None, slurm_job=_cluster_job(run))
    if run.is_sweep:
        return {**found, **vars(results(run, observer))}
    metrics = run_metrics(run)
    found["metrics_from_output"] = metrics.is_printed
    found["start"] = run.attempts[-1].start if run.attempts else None
    return {**found, "metrics": metrics.summary(), "step": metrics.step, "loss_curve": metrics.loss.points}


def details_text(run: Run) -> str:
    observer = Observer()
    status = observer.status(run)
    parts = [_facts(run, status)]
    if status.state is not State.SUCCEEDED and not status.state.is_live:
        parts.append(status.text())
    parts += _trials_text(run, observer) if run.is_sweep else _metrics_text(run)
    return "\n\n".join(filter(None, parts))


def _facts(run: Run, status: Verdict) -> str:
    last = run.attempts[-1] if run.attempts else None
    facts = {
        "run": run.id,
        "state": _state(status),
        "command": _command(run),
        "created": time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run.record.created)),
        "took": _took(run, status),
        "attempts": len(run.attempts) if len(run.attempts) > 1 else None,
        "resumed": last.resumed_from if last else None,
        "Slurm job": _cluster_job(run),
        "start": last.start if last else None,
        "work dir": run.work_dir,
        "record": run.location,
    }
    return columns((name, value) for name, value in facts.items() if value)


def _trials_text(sweep: Run, observer: Observer) -> list[str]:
    from ..sweep.ranking import results

    found = results(sweep, observer)
    rows: list[list[object]] = [["TRIAL", "STATE", "VALUE", "SEED", *found.keys]]
    for trial in found.trials:
        rows.append([trial.id, trial.state, trial.value, trial.seed, *map(trial.point.get, found.keys)])
    return [columns(rows), ranking_text(found)]


def _metrics_text(run: Run) -> list[str]:
    metrics = run_metrics(run)
    rows = [[name, values["last"], values["best"]] for name, values in metrics.summary().items()]
    if not rows:
        return []
    return [
        columns([["METRIC (from output)" if metrics.is_printed else "METRIC", "LAST", "BEST"], *rows]),
        curve_text(metrics.loss.points),
    ]
