"""The interface of a cluster's queue, which runs mimtrain itself as a batch job."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Iterator, Mapping, NamedTuple, Protocol, Sequence

if TYPE_CHECKING:
    from ..diagnosis.evidence import Evidence
    from ..model.options import Request
    from ..model.verdict import Verdict


class Batch(NamedTuple):
    """A job that runs `supervisor`, a run's folder and `arguments`, in `cwd`."""

    flags: Sequence[str]
    cwd: str
    supervisor: Sequence[str]
    arguments: Sequence[str] = ()


class Queue(Protocol):
    title: str  # as messages name it

    def script(self, batch: Batch, folder: Path) -> str:
        """What `submit` would send."""

    def submit(self, batch: Batch, folder: Path) -> str:
        """Returns the job's id."""

    def submit_many(
        self, batch: Batch, folders: Sequence[Path], most_at_once: int | None
    ) -> Iterator[tuple[str, Mapping[Path, str]]]:
        """For each submission that it takes: its id, and the id of each folder's task."""

    def after_flags(self, jobs: Sequence[str]) -> list[str]:
        """For a job that starts once these have succeeded, and is cancelled if they do not."""

    def cluster_of(self, job: str) -> str:
        """The one that an id names. Empty for the one that this machine submits to."""

    def jobs(self, cluster: str) -> Mapping[str, Verdict] | None:
        """Where this user's jobs stand, by id. None if the cluster does not answer."""

    def cluster(self) -> str | None:
        """The name of the one that this machine submits to. None if it does not answer."""

    def cancel(self, jobs: Sequence[str]) -> bool: ...

    def cancel_command(self, jobs: Sequence[str]) -> Sequence[str]: ...

    # The rest is for a mimtrain inside a batch job.

    def own_job(self) -> str | None: ...

    def warning_seconds(self, request: Request) -> float:
        """How long before its time limit the job gets SIGUSR1."""

    def interruption(self, evidence: Evidence, verdict: Verdict) -> Verdict | None:
        """If the cluster ended the attempt, by a time limit, a preemption or a cancellation: which."""

    def requeue(self) -> bool:
        """Last of all, since the cluster answers by ending this process."""
