"""Names that a process holds for as long as it lives, and that every user of the machine can read.

They are Linux's abstract sockets. The kernel drops one with its last process, so none is ever stale.
"""

from __future__ import annotations

import os
import socket

from . import system


def hold(name: str) -> socket.socket | None:
    """None if another process holds it, or if this system has no such names."""
    if not system.LINUX:
        return None
    holder = socket.socket(socket.AF_UNIX)
    try:
        holder.bind(b"\0" + name.encode()[:107])
    except OSError:
        holder.close()
        return None
    return holder


def hold_too(names: list[str]) -> list[socket.socket | None]:
    """What another process of the same run holds, so that it outlasts that one."""
    return [hold(f"{name}{os.getpid()}") for name in names]


def held(prefix: str) -> list[str]:
    """What follows the prefix in each name that has it."""
    try:
        with open("/proc/net/unix", errors="replace") as table:
            return [line.rstrip("\n").partition(f" @{prefix}")[2] for line in table if f" @{prefix}" in line]
    except OSError:
        return []
