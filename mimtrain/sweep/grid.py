"""From --search-args and --repeats to a job for each trial."""

from __future__ import annotations

import hashlib
import itertools
import json
import math
import re
from dataclasses import replace
from typing import Mapping, Sequence

from ..codebase.arguments import unknown_spelling
from ..errors import Refusal
from ..model.options import Request
from ..model.trial import Trial
from ..model.verbs import Verb
from ..notes import listening, note
from ..plan.job import Job, prepare
from ..records.metric_names import split_goal
from . import space
from .axes import EXAMPLE, check_axis, parse_axes
from .sampling import require_optuna

MOST_TRIALS = 10_000
LONGEST_NAME = 80


def make_trials(job: Job) -> dict[str, Job]:
    """By a key that is the same for the same training, so that a rerun repeats nothing."""
    axes = parse_axes(job.request.search_args)
    _check_size(axes, job.request)
    _check_metric(job)
    config_key = next(filter(job.program.is_config_flag, axes), "")
    by_config = {name: _with_config(job, name) for name in axes.get(config_key, ())} or {"": job}
    for each in by_config.values():
        for key in axes:
            check_axis(each, key, axes)
    has_folders = _has_own_folders(job)
    seeds = _seeds(job, axes)
    shared = hashlib.sha256(json.dumps([job.program.script.text, job.args, job.place.ranks]).encode())
    digests = {name: each.config_digest for name, each in by_config.items()}
    trainings = {name: _as_training(each) for name, each in by_config.items()}
    trials = {}
    for point, number in _points(job.request, axes, config_key):
        config = point.get(config_key, "")
        identity = (
            sorted(point.items())
            if number is None
            else [axes, job.request.sampler, job.request.sampler_seed, number]
        )
        for repeat, seed in enumerate(seeds):
            digest = shared.copy()
            digest.update(json.dumps([digests[config], identity, seed, repeat]).encode())
            key = digest.hexdigest()[:10]
            trial = Trial(
                point=point,
                seed=seed,
                repeat=None,
                work_dir=None,
                config_digest=digests[config],
                number=number,
            )
            if job.request.repeats:
                trial.repeat = repeat
            if has_folders:
                trial.work_dir = f"{job.request.work_dir}/{_folder_name(trial)}-{key}"
            trials[key] = replace(trainings[config], trial=trial)
    return trials


def _points(
    request: Request, axes: Mapping[str, Sequence[str]], config_key: str
) -> list[tuple[dict[str, str], int | None]]:
    """A grid's points, or the numbers of those that are yet to be sampled."""
    if not request.verb.samples_points:
        return [(dict(zip(axes, chosen)), None) for chosen in itertools.product(*axes.values())]
    if config_key or not axes:
        raise Refusal("tune searches flags and config keys, and needs at least one.", space.EXAMPLE)
    for key, values in axes.items():
        space.parse_range(key, values)
    require_optuna()
    return [({}, number) for number in range(request.trials)]


def _check_size(axes: Mapping[str, Sequence[str]], request: Request) -> None:
    if not axes and not request.repeats:
        raise Refusal("There is nothing to search.", f"Pass --repeats N, or a grid. {EXAMPLE}")
    if request.prune and request.no_prune:
        raise Refusal("--prune and --no-prune contradict each other.", "Give one of them.")
    points = request.trials if request.verb.samples_points else math.prod(map(len, axes.values()))
    count = points * (request.repeats or 1)
    if count > MOST_TRIALS:
        raise Refusal(
            f"That is {count:,} trials, and the limit is {MOST_TRIALS:,}.", "Search fewer values at once."
        )


def _check_metric(job: Job) -> None:
    if not job.request.metric:
        return
    name, goal = split_goal(job.request.metric)
    if not goal and not dict(map(split_goal, job.program.dialect.metrics)).get(name):
        raise Refusal(f"Is a lower or a higher {name} better?", f"Pass --metric {name}:min or {name}:max.")


def _with_config(job: Job, config: str) -> Job:
    with listening(None):
        return prepare(replace(job.request, config=config, args=job.request.args if job.config else job.args))


def _as_training(job: Job) -> Job:
    """Without what concerns the sweep as a whole."""
    request = replace(
        job.request,
        verb=Verb.TRAIN,
        search_args=(),
        repeats=None,
        metric=None,
        work_dir=None,
        detach=False,
        label=None,
    )
    prunes = (job.request.prune or job.request.verb.samples_points) and not job.request.no_prune
    return replace(job, request=replace(request, prune=prunes))


def _has_own_folders(job: Job) -> bool:
    """Whether each trial can be given a work dir."""
    if job.arguments().can_set("work_dir"):
        return True
    dialect = job.program.dialect
    if not dialect.rank_folder and not dialect.shared_work_dir:
        unknown = unknown_spelling(job.program, "work_dir")
        raise Refusal(
            f"{unknown.cause} Trials could overwrite each other's files.",
            f"{unknown.next_step}. If each run makes a folder of its own, or writes nothing: "
            "shared_work_dir = true",
        )
    return False


def most_at_once(job: Job) -> int | None:
    """Trials that name their own folders take turns: two that began in one second could choose the same."""
    if job.request.max_jobs or job.arguments().can_set("work_dir"):
        return job.request.max_jobs
    return None if job.program.dialect.rank_folder else 1


def _seeds(job: Job, axes: Mapping[str, Sequence[str]]) -> list[int | None]:
    dialect, arguments, repeats = job.program.dialect, job.arguments(), job.request.repeats
    if not repeats:
        return [None]
    if dialect.seed.strip("-=") in axes or dialect.seed_key in axes:
        raise Refusal(
            "--repeats gives each run a seed, and --search-args searches the seed too.", "Use one of them."
        )
    if not arguments.can_set("seed"):
        unknown = unknown_spelling(job.program, "seed")
        note(f"{unknown.cause} The repeats get none. {unknown.next_step}")
        return [None] * repeats
    first = arguments.given("seed")
    if not first and dialect.seed_key:
        first = str(job.contents.get(dialect.seed_key))
    start = int(first) if first and first.isdecimal() else 0
    return list(range(start, start + repeats))


def _folder_name(trial: Trial) -> str:
    parts = [f"{key.rpartition('.')[2]}={value}" for key, value in trial.point.items()]
    if trial.number is not None:
        parts.append(f"point={trial.number}")
    if trial.seed is not None:
        parts.append(f"seed={trial.seed}")
    return re.sub(r"[^\w.+-]+", "_", "-".join(parts), flags=re.ASCII)[:LONGEST_NAME] or "trial"
