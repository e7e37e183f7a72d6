"""Takes a job's snapshot, and says what has changed since an earlier one."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ..codebase.lookup import all_distributions
from ..notes import note
from ..plan.job import Job
from ..rank.inside.imports import is_installed
from ..records import provenance
from ..records.run import Run
from ..records.snapshot import Snapshot, changed_since, find_sources, listed, snapshot_of, take_snapshot


def source_roots(job: Job) -> list[Path]:
    """The launch folder, the codebase, and the checkouts that it can be seen to import from."""
    codebase, script = job.program.codebase, job.program.script
    roots = [
        job.cwd,
        codebase.root,
        *(job.cwd / entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)),
    ]
    editable = [dist for dist in all_distributions() if dist.name != "mimtrain" and dist.checkout]
    if editable:
        words = set(re.findall(r"\w+", f"{script.wider_text} {job.contents.values}"))
        roots += [dist.checkout for dist in editable if dist.checkout and words.intersection(dist.modules)]
    return [root for root in dict.fromkeys(roots) if not is_installed(str(root))]


def sources_of(job: Job, run: Run) -> dict[str, os.stat_result | None]:
    script = job.program.script
    named = job.named_files
    left_out = [
        run.store.parent,
        *([job.work_dir] if job.work_dir and job.work_dir not in script.path.parents else []),
    ]
    found = find_sources(source_roots(job), named, left_out)
    if None in found.values():
        found.update(find_sources([], [module.path for module in script.modules], []))
    return found


def freeze(job: Job, run: Run) -> None:
    """Give the run the job's snapshot if it has one, and else one of today's files."""
    earlier = snapshot_of(run)
    snapshot: Snapshot | None = job.snapshot
    if not snapshot and not job.request.no_snapshot:
        try:
            snapshot = take_snapshot(run.store, job.cwd, sources_of(job, run))
        except OSError as error:
            note(f"no snapshot could be stored ({error}), so this run will see later edits")
    if earlier and not job.snapshot and not run.is_sweep and (run.store / earlier.id).exists():
        changed = changed_since(earlier)
        if changed:
            note(f"changed since the last attempt: {listed(changed, job.cwd)}; --frozen keeps the run's own")
    run.record.snapshot = snapshot.id if snapshot else None
    run.save()


def note_attempt(run: Run) -> None:
    """Record the latest attempt's code and libraries, and say which libraries have changed."""
    number, entry = len(run.attempts), run.attempts[-1]
    packages = provenance.installed_packages()
    provenance.save_table(provenance.packages_file(run, number), packages)
    entry.snapshot = run.record.snapshot
    if number == 1:
        return
    before = provenance.read_table(provenance.packages_file(run, number - 1))
    if before and before != packages:
        note(
            "libraries changed since the last attempt: "
            + ", ".join(provenance.differences(before, packages)[:8])
        )
    ids = [run.attempts[-2].snapshot, entry.snapshot]
    if ids[0] != ids[1] and all(each and (run.store / each).exists() for each in ids):
        old, new = (Snapshot(run.store, str(each), run.cwd).digests() for each in ids)
        entry.changed = sorted(
            os.path.relpath(path, run.cwd) for path in {*old, *new} if old.get(path) != new.get(path)
        )
