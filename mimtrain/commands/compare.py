from __future__ import annotations

import itertools
import shutil
import string
from pathlib import Path

import click

from ..errors import Refusal
from ..records.comparison import Comparison, compare
from ..records.csv_text import csv_text
from ..records.store import all_runs
from ..ui import messages
from ..ui.curve import curves_text
from ..ui.tables import columns
from ._shared import complete_run, find, json_option

LATEST_FEW = 5


def _width(text: str) -> int:
    return max(map(len, text.splitlines()))


def _text(comparison: Comparison) -> str:
    header, *rows = comparison.table()
    letters = dict(zip(string.ascii_uppercase, comparison.runs))
    table = [
        ["", *header],
        *([letter, *row] for letter, row in itertools.zip_longest(letters, rows, fillvalue="")),
    ]
    by_column = [column for column in zip(*table) if any(cell is not None for cell in column[1:])]
    text = columns(zip(*by_column))
    if _width(text) > shutil.get_terminal_size().columns:
        text = min(text, columns(by_column), key=_width)  # a run in each column may be narrower
    plot = curves_text(comparison.metric or "", {letter: run.curve for letter, run in letters.items()})
    plot = plot or curves_text("loss", {letter: run.loss_curve for letter, run in letters.items()})
    return f"{text}\n\n{plot}".rstrip()


@click.command()
@click.argument("runs", nargs=-1, shell_complete=complete_run)
@click.option("--metric", metavar="NAME[:min|:max]", help="Default: the main metric.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option(
    "--html", metavar="FILE", type=click.Path(dir_okay=False), help="Write a page with a table and curves."
)
@json_option
def command(runs: tuple[str, ...], metric: str | None, as_csv: bool, html: str | None, as_json: bool) -> None:
    """Compare RUNS, by default the latest five that trained. A sweep stands for its trials."""
    named = [find(name) for name in runs]
    if not named:
        trainings = (run for run in all_runs(Path.cwd()) if run.record.verb.can_resume)
        named = list(itertools.islice(trainings, LATEST_FEW))[::-1] or [find(None)]
    chosen = [each for run in named for each in (run.trials() if run.is_sweep else [run])]
    comparison = compare(chosen, metric or named[0].request().metric)
    if metric and all(run.last is None for run in comparison.runs):
        raise Refusal(
            f"None of these runs has a value of {comparison.metric}.", "`mimtrain show RUN` lists a run's."
        )
    if html:
        from ..ui.page import page_text

        Path(html).write_text(page_text(comparison), encoding="utf-8", errors="replace")
        messages.remark(f"wrote {html}")
    if as_json:
        messages.output_json({**comparison._asdict(), "runs": [run._asdict() for run in comparison.runs]})
    else:
        messages.output(csv_text(comparison.table()).rstrip() if as_csv else _text(comparison))
