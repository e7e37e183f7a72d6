"""A library's fork hooks may import its own parts, which would load it twice while it is hidden.

So they are held back from the server's forks, and run once in each process that is shown the library.
"""

from __future__ import annotations

import os
import sys
from contextlib import contextmanager, suppress

from ..rank.inside.imports import is_standard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterator


class ForkHooks:
    def __init__(self) -> None:
        self.calls: list[dict[str, Callable[[], object]]] = []  # the keywords of each

    @contextmanager
    def held_back(self) -> Iterator[None]:
        register = os.register_at_fork

        def hold(**hooks: Callable[[], object]) -> None:
            is_loading = os.register_at_fork is hold  # else a library has kept a reference
            if is_loading and not is_standard(sys._getframe(1).f_code.co_filename):
                self.calls.append(hooks)
            else:
                register(**hooks)

        os.register_at_fork = hold  # type: ignore[assignment]
        try:
            yield
        finally:
            os.register_at_fork = register

    def catch_up(self) -> None:
        """As a fork would have run them."""
        due = [hooks.get("before") for hooks in reversed(self.calls)]
        due += [hooks.get("after_in_child") for hooks in self.calls]
        for hook in filter(None, due):
            with suppress(Exception):
                hook()
        for hooks in self.calls:
            os.register_at_fork(**hooks)
