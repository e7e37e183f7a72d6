"""Plain columns. A cell is only ever text, and ten thousand rows take milliseconds."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Iterable, Sequence

if TYPE_CHECKING:
    from ..model.results import PointResult, Spending, SweepResults


def printable(cell: object) -> str:
    """With control characters spelt out."""
    if cell is None:
        return ""
    text = f"{cell:.6g}" if isinstance(cell, float) else str(cell)
    if text.isprintable():
        return text
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: repr(control[0]).strip("'"), text)


def columns(rows: Iterable[Sequence[object]]) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _score(point: PointResult) -> str:
    if point.mean is None and point.pruned:
        return f"pruned ({printable(point.early_value)} at {printable(point.pruned_at)})"
    if point.mean is None:
        return "-"
    if point.std is None:
        return printable(point.mean)
    return f"{printable(point.mean)} ± {point.std:.3g}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s"


def _spending_text(spending: Spending) -> str:
    used = f"{'GPU' if spending.on_gpus else 'Trial'} time: {duration(spending.used)} used"
    return f"{used}, about {duration(spending.saved)} saved by pruning" if spending.saved else used


def ranking_text(results: SweepResults) -> str:
    title = results.metric or "no metric"
    remarks = [results.goal] if results.goal else []
    if results.rank_by == "best":
        remarks.append("best")
    if results.from_output:
        remarks.append("from output")
    if remarks:
        title += f" ({', '.join(remarks)})"
    rows: list[list[object]] = [["#", *results.keys, title, "ok", "failed"]]
    for rank, point in results.ranked():
        rows.append([rank, *map(point.point.get, results.keys), _score(point), point.succeeded, point.failed])
    lines = [columns(rows)]
    if results.warning:
        lines.insert(0, printable(results.warning))
    if results.problem:
        lines.append(results.problem)
    if results.best:
        folder = results.best.work_dir
        is_its_own = sum(trial.work_dir == folder for trial in results.trials) == 1
        lines.append(f"Best trial: {folder if folder and is_its_own else results.best.id}")
    if results.best_command:
        lines.append(f"Train the best point again: {results.best_command}")
    lines.append(_spending_text(results.spending))
    return "\n".join([*lines, f"CSV: {results.csv}"])
