"""The one error that users see: a cause and a next step."""

from __future__ import annotations

import errno
from typing import Iterable


class Refusal(Exception):
    def __init__(self, cause: str, next_step: str = "") -> None:
        super().__init__(f"{cause}\n{next_step}".strip())
        self.cause = cause
        self.next_step = next_step


def as_refusal(error: Refusal | OSError) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if error.errno in (errno.EMFILE, errno.EAGAIN):
        limit = "-n" if error.errno == errno.EMFILE else "-u"
        return Refusal(f"A limit was reached: {error}.", f"Raise `ulimit {limit}`, or use fewer ranks.")
    return Refusal(str(error), "Check that the path exists and that you may use it.")


def did_you_mean(word: str, known: Iterable[str], otherwise: str = "", cutoff: float = 0.6) -> str:
    import difflib

    near = difflib.get_close_matches(word, sorted(set(known)), n=3, cutoff=cutoff)
    return f"Did you mean {' or '.join(near)}? {otherwise}".strip() if near else otherwise
