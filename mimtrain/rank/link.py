"""Messages, with file descriptors, over a Unix socket."""

from __future__ import annotations

import array
import os
import select
import socket
import struct
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Sequence, TypeVar

    from .message import Message

    Kind = TypeVar("Kind", bound=Message)


def readable(descriptors: Sequence[int], timeout: float | None) -> list[int]:
    waiting = select.poll()  # select() fails on descriptors above 1023
    for descriptor in descriptors:
        waiting.register(descriptor, select.POLLIN)
    milliseconds = None if timeout is None else timeout * 1000
    return [descriptor for descriptor, _ in waiting.poll(milliseconds)]


class Streams:
    """The descriptors that travel with a Spawn.

    A rank also has a pipe for its stack dumps, and the reading ends of its output, which its holder drains
    if the keeper is killed.
    """

    def __init__(
        self, stdin: int, stdout: int, stderr: int, stacks: int | None = None, *readers: int
    ) -> None:
        self.stdin = stdin
        self.stdout = stdout
        self.stderr = stderr
        self.stacks = stacks
        self.readers = list(readers)

    def written(self) -> list[int]:
        if self.stacks is None:
            return [self.stdout, self.stderr]
        return [self.stdout, self.stderr, self.stacks]

    def descriptors(self) -> list[int]:
        """In the order that the constructor takes them."""
        return [self.stdin, *self.written(), *self.readers]


class Link:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)
        self.connection = connection
        self.descriptors: list[int] = []
        self.closed = False
        self.lost_descriptors = False  # for lack of room
        self._unread = b""

    def connect(self, name: str) -> bool:
        """To an abstract socket, if this user listens there."""
        return self.connection.connect_ex("\0" + name) == 0 and self.peer_is_this_user()

    def send(self, message: Message, descriptors: Sequence[int] = ()) -> None:
        """A peer that is gone shows up in `receive`."""
        data = message.encode().encode() + b"\n"
        with suppress(OSError):
            if descriptors:
                rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))
                sent = self.connection.sendmsg([data], [rights])
                data = data[sent:]
            if data:
                self.connection.sendall(data)

    def receive(self, kind: type[Kind], timeout: float | None) -> Kind | None:
        """None on a timeout, and once the peer is gone (see `closed`)."""
        while b"\n" not in self._unread:
            if self.closed or not readable([self.connection.fileno()], timeout):
                return None
            self._read()
        line, _, self._unread = self._unread.partition(b"\n")
        return kind.decode(line)

    def _read(self) -> None:
        try:
            data, rights, flags, _ = self.connection.recvmsg(1 << 16, socket.CMSG_SPACE(64))
        except OSError:
            data, rights, flags = b"", [], 0
        self.lost_descriptors |= bool(flags & socket.MSG_CTRUNC)
        for _, _, packed in rights:
            for descriptor in array.array("i", packed):
                os.set_inheritable(descriptor, False)
                self.descriptors.append(descriptor)
        self._unread += data
        self.closed = not data

    @property
    def has_unread(self) -> bool:
        return b"\n" in self._unread

    def peer_has_left(self) -> bool:
        if readable([self.connection.fileno()], 0):
            self._read()
        return self.closed

    def peer_is_this_user(self) -> bool:
        credentials = self.connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        _pid, user, _group = struct.unpack("iII", credentials)
        return bool(user == os.getuid())

    def close(self) -> None:
        self.connection.close()
        while self.descriptors:
            os.close(self.descriptors.pop())
