"""What a trial does beyond any run, wherever it is supervised."""

from __future__ import annotations

from dataclasses import replace

from ..model.states import State
from ..model.trial import Trial
from ..model.verdict import Verdict
from ..plan.job import Job
from ..plan.settings_table import settings_table
from ..records import provenance
from ..records.run import Run
from ..supervise.supervisor import Supervisor
from .pruning import Pruner
from .sampling import sampled_point


def with_point(job: Job, run: Run) -> Job:
    """A sampled point is chosen as late as can be, when the most is known."""
    if run.trial.number is None or run.trial.point:
        return job
    job = replace(job, trial=Trial.from_json({**vars(run.trial), "point": sampled_point(run)}))
    run.record.trial = job.trial
    run.save()
    provenance.save_table(provenance.settings_file(run), settings_table(job))
    return job


def supervise_trial(supervisor: Supervisor) -> Verdict:
    if not supervisor.job.request.prune:
        return supervisor.supervise()
    pruner = Pruner(supervisor.run)
    pruner.look()  # another repeat of its point may have fallen already
    supervisor.on_look = pruner.look
    verdict = supervisor.supervise()
    if verdict.state is State.SUCCEEDED:
        pruner.finish()
    return verdict
