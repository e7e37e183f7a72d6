"""Turns the signals that reach mimtrain into orders for the ranks."""

from __future__ import annotations

import os
import signal
import threading
import time
from contextlib import contextmanager
from typing import Iterator

from ..rank import system


class Signals:
    """Handlers only take notes; each attempt reads `orders` from where it last stopped."""

    def __init__(self, in_batch: bool = False) -> None:
        self.in_batch = in_batch
        self.orders: list[str] = []
        self.stop = ""  # the first signal that asked for one
        self.nohup = any(signal.getsignal(number) == signal.SIG_IGN for number in system.signals("HUP"))
        self._suspending = False

    def receive(self, number: int, _frame: object = None) -> None:
        name = signal.Signals(number).name[3:]
        if name in ("INT", "TERM", "HUP"):
            if self.stop and name == "INT":
                self.orders.append("KILL")
            self.stop = self.stop or name
        elif name == "TSTP":
            self._suspending = True
            self.orders.append("STOP")
        else:
            self.orders.append("WARN" if name == "USR1" and self.in_batch else name)

    def suspend_if_asked(self) -> None:
        """Ctrl-Z: the ranks are in sessions of their own, so they stop on our order, and then we do."""
        if self._suspending and threading.current_thread() is threading.main_thread():
            self._suspending = False
            time.sleep(0.3)
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            os.kill(os.getpid(), signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, self.receive)
            self.orders.append("CONT")

    @contextmanager
    def handled(self) -> Iterator[Signals]:
        names = ["INT", "TERM", "USR1", "USR2", "TSTP", *([] if self.nohup else ["HUP"])]
        numbers = system.signals(*names) if threading.current_thread() is threading.main_thread() else []
        before = {number: signal.signal(number, self.receive) for number in numbers}
        try:
            yield self
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
