"""MPI's hosts, as Open MPI and MPICH write them."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple, Sequence

from ..errors import Refusal
from ..model.options import Request

NAME = re.compile(
    r"(?P<name>\^?\w[\w.@-]*)(?::(?P<slots>[1-9]\d*))?|(?P<address>[\da-fA-F]*:[\da-fA-F:.]*:[\w.%]*)"
)
COUNTS = ("slots", "slot", "count", "cpu")


class Host(NamedTuple):
    name: str
    slots: int | None
    rest: Sequence[str]  # such as `port=22`, which only the MPI reads

    def line(self, ranks: int, for_open_mpi: bool) -> str:
        head = f"{self.name} slots={ranks}" if for_open_mpi else f"{self.name}:{ranks}"
        return " ".join([head, *self.rest]) + "\n"


def _parse(line: str, source: str) -> Host:
    first, *words = re.sub(r"\s*([=])\s*", r"\1", line).split()
    found = NAME.fullmatch(first)
    if not found or not all(re.fullmatch(r"[\w-]+=\S+", word) for word in words):
        raise Refusal(f"{source}: {line!r} is not a host.", "Write `name`, `name:4` or `name slots=4`.")
    slots, rest = found["slots"], []
    for word in words:
        key, _, value = word.partition("=")
        if key in COUNTS and value.isdecimal():
            slots = value
        elif "max" in key and value.isdecimal():
            slots = slots or value
        else:
            rest.append(word)
    return Host(found["name"] or found["address"], int(slots) if slots else None, rest)


def read_hosts(request: Request) -> dict[str, Host]:
    """A host that is listed again has more slots."""
    lines = list(request.hosts or ())
    if request.hostfile and "hosts" not in request.typed:
        text = Path(request.cwd, request.hostfile).read_text(encoding="utf-8-sig", errors="replace")
        lines = [re.split("#|//", line)[0].strip() for line in text.splitlines()]
    hosts: dict[str, Host] = {}
    for line in filter(None, lines):
        host = _parse(line, request.hostfile or "--hosts")
        if host.name in hosts:
            host = host._replace(slots=(hosts[host.name].slots or 1) + (host.slots or 1))
        hosts[host.name] = host
    usable = {
        name: host for name, host in hosts.items() if host.slots != 0 and f"^{name.lstrip('^')}" not in hosts
    }
    if request.hostfile and not usable:
        raise Refusal(f"{request.hostfile} lists no host.", "Write one on each line.")
    return usable
