"""Finding tracebacks and stacks in a process's last output."""

from __future__ import annotations

import re
from typing import Sequence

from ..rank import OWN_FOLDERS

TRACEBACK = "Traceback (most recent call last):"
IGNORED = "Exception ignored"  # from a destructor or an atexit function: it ends nothing
IN_THREAD = "Exception in thread"
CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
EXCERPT_LINES = 14
LONGEST_LINE = 400


def plain_lines(text: str) -> list[str]:
    """Without colours, overwritten progress bars, torch's rank prefix, carets and our own frames."""
    lines = []
    for raw in re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", text).split("\n"):
        line = re.sub(r"^\[rank\d+\]: ?", "", raw.rstrip().rpartition("\r")[2])
        if line.strip(" ^~") and not any(own in line for own in OWN_FOLDERS):
            lines.append(line)
    return lines


def last_traceback(lines: Sequence[str]) -> list[list[str]]:
    """The tracebacks of the last chain of exceptions, its root first."""
    chain: list[list[str]] = []
    is_aside = False
    for before, line in zip(["", *lines], lines):
        if line.startswith(IGNORED) or (chain and line.startswith(IN_THREAD)):
            is_aside = True
        elif line.endswith(TRACEBACK):
            opens_aside = is_aside and before.startswith((IGNORED, IN_THREAD))
            if not before.startswith(CHAINED) and not opens_aside:
                chain = []
                is_aside = False
            if not is_aside:
                chain.append([TRACEBACK])
        elif chain and not is_aside and not line.startswith(CHAINED):
            chain[-1].append(line)
    return chain


def message_lines(traceback: Sequence[str]) -> list[str]:
    """The exception, and whatever was printed after it."""
    return [line for line in traceback if not line.startswith((" ", TRACEBACK))]


def last_messages(output: str) -> list[str]:
    """The last exception's lines, or with no traceback every line that is not indented."""
    lines = plain_lines(output)
    chain = last_traceback(lines)
    return message_lines(chain[-1] if chain else lines)


def main_thread(dump: str) -> list[str]:
    """From faulthandler's output, which lists the main thread last."""
    frames = re.split(r"(?m)^(?:Current thread|Thread) .*$", dump)[-1]
    return [line for line in plain_lines(frames) if line.startswith("  File ")]


def excerpt(lines: Sequence[str]) -> list[str]:
    """Long tracebacks lose their middle, and long messages their end."""
    if len(lines) > EXCERPT_LINES and lines[0] == TRACEBACK:
        lines = _shortened(list(lines[1:]))
    return [line if len(line) <= LONGEST_LINE else line[:LONGEST_LINE] + " ..." for line in lines]


def _shortened(body: list[str]) -> list[str]:
    start = next((index for index, line in enumerate(body) if not line.startswith(" ")), len(body))
    frames, message = body[:start], body[start:]
    if len(message) > 4:
        message = [*message[:3], message[-1]]
    room = (EXCERPT_LINES - 4 - len(message)) // 2 * 2  # a frame is two lines
    if len(frames) > room + 3:
        frames = [*frames[:2], "  ...", *frames[-room:]]
    return [TRACEBACK, *frames, *message]
