"""Takes note of the signals that reach mimtrain, for its attempts to act on."""

from __future__ import annotations

import os
import signal
import threading
import time
from contextlib import contextmanager
from typing import Iterator

from ..model.states import StopReason
from ..rank import system
from ..rank.messages import Order


class Signals:
    def __init__(self, in_batch: bool = False) -> None:
        self.in_batch = in_batch
        self.stop: StopReason | None = None  # the first that was asked for
        self.kill = False  # without time to save
        self.warned = False  # of the time limit
        self.orders: list[Order] = []  # to pass on; each attempt reads from where it last stopped
        self.nohup = any(signal.getsignal(number) == signal.SIG_IGN for number in system.signals("HUP"))
        self._suspending = False

    def ask_to_stop(self, reason: StopReason, now: bool = False) -> None:
        self.stop = self.stop or reason
        self.kill = self.kill or now

    def receive(self, number: int, _frame: object = None) -> None:
        name = system.signal_name(number)
        if name in ("INT", "TERM", "HUP"):
            self.ask_to_stop(StopReason(name), now=name == "INT" and self.stop is not None)
        elif name == "TSTP":
            self._suspending = True
            self.orders.append(Order.STOP)
        elif name == "USR1" and self.in_batch:
            self.warned = True
        else:
            self.orders.append(Order(name))

    def suspend_if_asked(self) -> None:
        """Ctrl-Z: the ranks are in sessions of their own, so they stop on our order, and then we do."""
        if self._suspending and _is_main_thread():
            self._suspending = False
            time.sleep(0.3)
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            os.kill(os.getpid(), signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, self.receive)
            self.orders.append(Order.CONT)

    @contextmanager
    def handled(self) -> Iterator[Signals]:
        """Only the main thread can have handlers."""
        before = {}
        if _is_main_thread():
            names = ["INT", "TERM", "USR1", "USR2", "TSTP"]
            if not self.nohup:
                names.append("HUP")
            before = {number: signal.signal(number, self.receive) for number in system.signals(*names)}
        try:
            yield self
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
