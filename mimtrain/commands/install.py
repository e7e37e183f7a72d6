from __future__ import annotations

import click

from ..ui import messages


@click.command()
@click.argument("package")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Print the pip commands and do nothing.")
def command(package: str, yes: bool, dry_run: bool) -> None:
    """Install PACKAGE with its engine and a fitting mmcv. The installed torch is never changed."""
    from .. import dispatch
    from ..codebase.install import installed_torch, plan_install
    from ..settings import make_request

    if dry_run:
        messages.output(str(plan_install(package, installed_torch())))
        return
    dispatch.install(package, make_request("train", package, None, (), {"yes": yes or None}).yes)
    messages.remark(f"installed {package}; `mimtrain doctor {package}` checks it")
