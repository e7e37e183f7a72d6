"""Plain columns. A cell is only ever text, and ten thousand rows take milliseconds."""

from __future__ import annotations

import re
from typing import Any, Iterable, Sequence


def printable(cell: object) -> str:
    text = "" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else str(cell)
    return text if text.isprintable() else re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda c: repr(c[0])[1:-1], text)


def columns(rows: Iterable[Sequence[object]]) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def ranking_text(results: dict[str, Any]) -> str:
    keys = list(results["points"][0]["point"]) if results["points"] else []
    rows: list[list[object]] = [
        ["#", *keys, f"{results['metric'] or 'no metric'} ({results['goal']})", "ok", "failed"]
    ]
    for rank, point in enumerate(results["points"], 1):
        score = "-" if point["mean"] is None else printable(point["mean"])
        score += "" if point["std"] is None else f" ± {point['std']:.3g}"
        rows.append([rank, *map(point["point"].get, keys), score, point["succeeded"], point["failed"]])
    lines = [columns(rows), results["problem"]]
    if results["best"]:
        lines.append(f"Best trial: {results['best']['work_dir'] or results['best']['id']}")
    return "\n".join(filter(None, [*lines, f"CSV: {results['csv']}"]))
