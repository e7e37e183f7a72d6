"""Starts fork servers, gives them their plans, and ends those that are not to be kept."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import threading
import warnings
from contextlib import suppress

from ..rank import ENTRY, system
from ..rank.link import Link
from ..rank.messages import Greeting, ServerAddress
from .plan import Entry, Plan, Setup, nameless_file, server_command, unread_pipe

# A sweep's trials on different devices have a server each.
APART = (
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ASCEND_RT_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
    "OMP_NUM_THREADS",
)


def identity(plan: Plan) -> tuple[object, ...]:
    return (plan.script, plan.cwd, plan.first_path, plan.varying, *map(plan.env.get, APART))


def send_plan(address: ServerAddress, plan: Plan) -> bool:
    """False if no server listens there."""
    link = Link(socket.socket(socket.AF_UNIX))
    is_there = link.connect(address.name)
    if is_there:
        link.send(Greeting(token=address.token, brings="plan"))
        link.send(plan)
    link.close()
    return is_there


def _start(plan: Plan, entry: str = "") -> tuple[subprocess.Popen[bytes], ServerAddress]:
    # An abstract socket leaves no file behind. Each side checks the other's user, and the token the run.
    address = ServerAddress(name=f"mimtrain-{os.urandom(8).hex()}", token=os.urandom(16).hex())
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("\0" + address.name)
        listener.listen(1024)
        command, setup = server_command(
            Setup(plan=plan, token=address.token, listener=listener.fileno(), entry=entry), ENTRY
        )
        nowhere = unread_pipe()
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=nowhere,
                stderr=nowhere,
                env=plan.env,
                cwd=plan.cwd,
                pass_fds=[listener.fileno(), setup],
                start_new_session=True,
            )
        finally:
            os.close(setup)
            os.close(nowhere)
    return process, address


def start_kept(plan: Plan, entry: str, minutes: float) -> Entry:
    process, address = _start(plan, entry)
    found = Entry(
        name=address.name, token=address.token, group=process.pid, minutes=minutes, script=plan.script
    )
    assert process.stdin
    process.stdin.close()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)  # it is meant to outlive us
        del process
    return found


class Servers:
    """Those that end with this command."""

    def __init__(self) -> None:
        self._addresses: dict[object, ServerAddress] = {}
        self._processes: list[subprocess.Popen[bytes]] = []
        self._scratch: int | None = None
        self.lock = threading.Lock()

    def address(self, plan: Plan) -> ServerAddress:
        """Of a server that has the plan."""
        with self.lock:
            address = self._addresses.get(identity(plan))
            if not address or not send_plan(address, plan):
                process, address = _start(plan)
                self._processes.append(process)
                self._addresses[identity(plan)] = address
            return address

    def scratch_file(self) -> int:
        """For what the servers find, where no cache can hold it."""
        if self._scratch is None:
            self._scratch = nameless_file()
        return self._scratch

    def __enter__(self) -> Servers:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._scratch is not None:
            os.close(self._scratch)
        for process in self._processes:
            with suppress(OSError):  # the group's number is ours until its leader is collected
                system.kill_adopted_by(process.pid)  # what a killed holder left
                os.killpg(process.pid, signal.SIGKILL)
            assert process.stdin
            process.stdin.close()
            threading.Thread(target=process.wait, daemon=True).start()  # freeing its memory takes a while
