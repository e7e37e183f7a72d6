"""What a sweep adds to the user's request for one trial."""

from __future__ import annotations

from typing import Mapping

from ..rank.message import Message


class Trial(Message):
    point: Mapping[str, str]
    seed: int | None = None
    repeat: int | None = None
    work_dir: str | None = None  # None for a script that cannot be given one
    config_digest: str = ""
    number: int | None = None  # of a point that is sampled. `point` is empty until the trial's turn comes.

    def label(self) -> str:
        """Such as `lr=0.1 seed=2`."""
        words = [f"{key}={value}" for key, value in self.point.items()]
        if self.seed is not None:
            words.append(f"seed={self.seed}")
        elif self.repeat is not None:
            words.append(f"repeat={self.repeat}")
        return " ".join(words)
