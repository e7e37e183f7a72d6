"""A run as `show` gives it, as JSON or as text."""

from __future__ import annotations

import shlex
import time

from ..model.states import State
from ..model.verdict import Verdict
from ..records.choosing import best_checkpoints, latest_checkpoint
from ..records.metrics import run_metrics
from ..records.observer import Observer
from ..records.outputs import Holdings
from ..records.run import Run
from .curve import curves_text
from .listing import state_text, summary, took
from .tables import columns, printable, ranking_text


def _cluster_job(run: Run) -> str | None:
    if run.batch_job() or not run.attempts:
        return run.batch_job()
    return run.attempts[-1].slurm_job


def checkpoints_of(run: Run) -> dict[str, str | None]:
    holdings = Holdings(run) if run.attempts else None
    latest = latest_checkpoint(holdings) if holdings else None
    best = best_checkpoints(holdings) if holdings else []
    return {
        "latest_checkpoint": str(latest) if latest else None,
        "best_checkpoint": str(best[0]) if len(best) == 1 else None,
    }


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
    found.update(checkpoints_of(run))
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
        "label": run.label,
        "state": state_text(status),
        "command": _command(run),
        "created": time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run.record.created)),
        "took": took(run, status),
        "attempts": len(run.attempts) if len(run.attempts) > 1 else None,
        "resumed": last.resumed_from if last else None,
        "Slurm job": _cluster_job(run),
        "start": last.start if last else None,
        "changed": ", ".join(last.changed[:10]) if last else None,
        "GPUs": "; ".join(f"{gpus} on {host}" for host, gpus in last.gpus.items() if gpus) if last else None,
        "commit": "; ".join(f"{state} in {top}" for top, state in run.record.checkouts.items())
        or run.record.git_commit,
        "work dir": run.work_dir,
        **{name.replace("_", " "): path for name, path in checkpoints_of(run).items()},
        "record": run.location,
    }
    return columns((name, value) for name, value in facts.items() if value)


def _trials_text(sweep: Run, observer: Observer) -> list[str]:
    from ..sweep.ranking import results

    found = results(sweep, observer)
    rows: list[list[object]] = [["TRIAL", "STATE", "VALUE", "SEED", *found.keys]]
    for trial in found.trials:
        rows.append([trial.id, trial.state, trial.value, trial.seed, *map(trial.point.get, found.keys)])
    failed = [trial for trial in sweep.trials() if trial.state.is_failure]
    reasons = {
        trial.record.error or trial.record.verdict.partition("\n")[0]: trial.id for trial in reversed(failed)
    }
    why = [printable(f"{trial} failed: {reason}") for reason, trial in list(reasons.items())[:5]]
    return [columns(rows), "\n".join(why), ranking_text(found)]


def _metrics_text(run: Run) -> list[str]:
    metrics = run_metrics(run)
    rows = [[name, values["last"], values["best"]] for name, values in metrics.summary().items()]
    if not rows:
        return []
    return [
        columns([["METRIC (from output)" if metrics.is_printed else "METRIC", "LAST", "BEST"], *rows]),
        curves_text("loss", {"": metrics.loss.points}),
    ]
