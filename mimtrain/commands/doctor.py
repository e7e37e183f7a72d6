from __future__ import annotations

import sys
from pathlib import Path

import click

from ..ui import messages
from ._shared import complete_package, json_option


@click.command()
@click.argument("package", required=False, shell_complete=complete_package)
@json_option
def command(package: str | None, as_json: bool) -> None:
    """Check Python, torch, GPUs, Slurm, MPI, a two-rank all-reduce and, by importing it, PACKAGE."""
    from ..doctor import examine

    findings = []
    for finding in examine(package, Path.cwd()):
        findings.append(finding)
        if not as_json:
            fix = f"\n{'':9}Fix: {finding.fix}" if finding.fix else ""
            messages.output(f"{finding.status:8} {finding.check}: {finding.detail}{fix}")
    ok = all(finding.status != "problem" for finding in findings)
    if as_json:
        messages.output_json({"ok": ok, "checks": [finding._asdict() for finding in findings]})
    sys.exit(0 if ok else 1)
