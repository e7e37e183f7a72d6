"""What a command does with a codebase. Other code asks for a trait, and never compares names."""

from __future__ import annotations

from enum import Enum


class Verb(str, Enum):
    TRAIN = "train"
    TEST = "test"
    RUN = "run"
    GRIDSEARCH = "gridsearch"
    TUNE = "tune"

    def __str__(self) -> str:
        return str(self.value)

    @property
    def trains(self) -> bool:
        """Whether it starts the training script, and so owns a work dir."""
        return self in (Verb.TRAIN, Verb.GRIDSEARCH, Verb.TUNE)

    @property
    def is_sweep(self) -> bool:
        return self in (Verb.GRIDSEARCH, Verb.TUNE)

    @property
    def samples_points(self) -> bool:
        return self is Verb.TUNE

    @property
    def can_resume(self) -> bool:
        return self is Verb.TRAIN

    @property
    def needs_checkpoint(self) -> bool:
        return self is Verb.TEST

    @property
    def names_tool(self) -> bool:
        """Whether the word after PACKAGE is a tool, and not a config."""
        return self is Verb.RUN
