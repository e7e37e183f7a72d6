"""One-line remarks for the user. Whoever called the library decides where they go."""

from __future__ import annotations

from contextlib import contextmanager
from contextvars import ContextVar
from typing import Callable, Iterator

_listener: ContextVar[Callable[[str], object] | None] = ContextVar("listener", default=None)


def note(text: str) -> None:
    listener = _listener.get()
    if listener:
        listener(text)


@contextmanager
def listening(listener: Callable[[str], object] | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
