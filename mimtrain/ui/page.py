"""A comparison as one HTML page that needs no other file. Every value is escaped as it goes in."""

from __future__ import annotations

from html import escape
from pathlib import Path
from string import Template
from typing import Sequence

from ..records.comparison import Comparison
from .tables import printable

WIDTH, HEIGHT, MARGIN = 720, 300, 56


def _colour(index: int) -> str:
    return f"hsl({index * 137.5 % 360:.0f} 70% 45%)"


def _plot(title: str, names: Sequence[str], curves: Sequence[Sequence[tuple[float, float]]]) -> str:
    points = [point for curve in curves for point in curve]
    if not points:
        return ""
    steps, values = zip(*points)
    left, bottom = min(steps), min(values)
    across, up = (max(steps) - left) or 1, (max(values) - bottom) or 1

    def place(step: float, value: float) -> tuple[float, float]:
        return MARGIN + (step - left) / across * (WIDTH - 2 * MARGIN), HEIGHT - 30 - (value - bottom) / up * (
            HEIGHT - 45
        )

    parts = []
    for share in (0, 0.5, 1):
        x, y = place(left + share * across, bottom + share * up)
        parts.append(f'<path class="grid" d="M{MARGIN} {y:.1f}H{WIDTH - MARGIN}"/>')
        parts.append(
            f'<text x="{MARGIN - 6}" y="{y + 4:.1f}" text-anchor="end">{bottom + share * up:.4g}</text>'
        )
        parts.append(
            f'<text x="{x:.1f}" y="{HEIGHT - 10}" text-anchor="middle">{left + share * across:g}</text>'
        )
    for index, (name, curve) in enumerate(zip(names, curves)):
        path = " ".join("{:.1f},{:.1f}".format(*place(*point)) for point in [*curve, *curve[-1:]])
        parts.append(
            f'<polyline stroke="{_colour(index)}" points="{path}"><title>{escape(name)}</title></polyline>'
        )
    return f'<h2>{escape(title)}</h2><svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img">{"".join(parts)}</svg>'


def page_text(comparison: Comparison) -> str:
    header, *rows = comparison.table()
    head = "".join(f"<th><button>{escape(printable(cell))}</button></th>" for cell in header)
    body = []
    for index, row in enumerate(rows):
        cells = "".join(f"<td>{escape(printable(cell))}</td>" for cell in row)
        body.append(f'<tr style="--colour: {_colour(index)}">{cells}</tr>')
    names = [run.label or run.id for run in comparison.runs]
    plots = _plot(comparison.metric or "", names, [run.curve for run in comparison.runs])
    plots += _plot("training loss", names, [run.loss_curve for run in comparison.runs])
    template = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    return template.substitute(head=head, body="\n".join(body), plots=plots)
