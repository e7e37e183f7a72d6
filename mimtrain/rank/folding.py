"""Carries long lines and progress bars through srun, which passes on only whole lines of up to 1024 bytes."""

from __future__ import annotations

import binascii
import re

PIECE = 720
MARK = b"\x1emimtrain "
# Once a step ends, Slurm cuts what it still holds, up to 4 KB, without regard to lines. This takes its place.
FILLER = b"\x1e" * 511 + b"\n"
_AWKWARD = re.compile(rb"(?m)^[^\n]{1000,}\n?|^[^\n]+\Z|^[^\n\x1e]*\x1e[^\n]*\n")
_FOLDED = re.compile(re.escape(MARK) + rb"(\d+) ([+.])([\w+/=]*)\n")


def fold(data: bytes, rank: str) -> bytes:
    def pieces(found: re.Match[bytes]) -> bytes:
        text = found[0]
        return b"".join(
            b"%s%s %s" % (MARK, rank.encode(), b"+" if start + PIECE < len(text) else b".")
            + binascii.b2a_base64(text[start : start + PIECE])
            for start in range(0, len(text), PIECE)
        )

    return _AWKWARD.sub(pieces, data)


class Unfolder:
    """For all ranks' lines, in any order."""

    def __init__(self) -> None:
        self.unended = b""
        self.texts: dict[bytes, bytes] = {}

    def feed(self, data: bytes) -> bytes:
        data = self.unended + data
        cut = data.rfind(b"\n") + 1
        self.unended = data[cut:]
        return _FOLDED.sub(self._join, data[:cut].replace(FILLER, b""))

    def _join(self, found: re.Match[bytes]) -> bytes:
        rank, more, piece = found.groups()
        self.texts[rank] = self.texts.get(rank, b"") + binascii.a2b_base64(piece)
        return b"" if more == b"+" else self.texts.pop(rank)
