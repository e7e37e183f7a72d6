from __future__ import annotations

from contextlib import suppress

import click

from ..devices import accelerator, memory_by_device, programs_by_device
from ..supervise.leasing import all_leases, all_tickets
from ..ui import messages
from ..ui.tables import columns
from ._shared import json_option


def _who(run: str, uid: str) -> str:
    with suppress(KeyError, ImportError, OverflowError):
        import pwd

        uid = pwd.getpwuid(int(uid)).pw_name
    return f"{run} ({uid})"


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Show this machine's GPUs, who holds each, and who waits."""
    leases, memory, programs = all_leases(), memory_by_device(), programs_by_device()
    devices = []
    for device in accelerator().visible():
        holders = [_who(lease.run, lease.user) for lease in leases if lease.device == device[:16]]
        used_by = ", ".join(holders) or programs.get(device)
        devices.append({"device": device, "memory": memory.get(device), "held_by": used_by})
    waiting = [{"run": _who(ticket.run, ticket.user), "gpus": ticket.wanted} for ticket in all_tickets()]
    if as_json:
        messages.output_json({"devices": devices, "waiting": waiting})
    elif not devices:
        messages.remark("no GPU is visible")
    else:
        messages.output(columns([["GPU", "MEMORY", "HELD BY"], *(list(each.values()) for each in devices)]))
        for place, each in enumerate(waiting, 1):
            messages.output(columns([[f"waiting {place}:", each["run"], f"for {each['gpus']} GPU(s)"]]))
