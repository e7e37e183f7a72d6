"""JSON messages, with file descriptors, over a Unix socket."""

from __future__ import annotations

import array
import json
import os
import select
import socket
import struct
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def readable(descriptors: list[int], timeout: float | None) -> list[int]:
    waiting = select.poll()  # select() fails on descriptors above 1023
    for descriptor in descriptors:
        waiting.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in waiting.poll(None if timeout is None else timeout * 1000)]


class Link:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)
        self.connection = connection
        self.descriptors: list[int] = []
        self.closed = False
        self._unread = b""

    def send(self, message: dict[str, Any], descriptors: list[int] | None = None) -> None:
        """A peer that is gone shows up in `receive`."""
        data = json.dumps(message).encode() + b"\n"
        with suppress(OSError):
            if descriptors:
                rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))
                data = data[self.connection.sendmsg([data], [rights]) :]
            if data:
                self.connection.sendall(data)

    def receive(self, timeout: float | None) -> dict[str, Any] | None:
        """None on a timeout, and once the peer is gone (see `closed`)."""
        while b"\n" not in self._unread:
            if self.closed or not readable([self.connection.fileno()], timeout):
                return None
            try:
                data, rights, _, _ = self.connection.recvmsg(1 << 16, socket.CMSG_SPACE(64))
            except OSError:
                data, rights = b"", []
            for _, _, packed in rights:
                for descriptor in array.array("i", packed):
                    os.set_inheritable(descriptor, False)
                    self.descriptors.append(descriptor)
            self._unread += data
            self.closed = not data
        line, _, self._unread = self._unread.partition(b"\n")
        return dict(json.loads(line))

    def peer_is_this_user(self) -> bool:
        credentials = self.connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return bool(struct.unpack("iII", credentials)[1] == os.getuid())

    def close(self) -> None:
        self.connection.close()
        while self.descriptors:
            os.close(self.descriptors.pop())
