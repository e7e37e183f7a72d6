"""Curves for a terminal."""

from __future__ import annotations

import shutil
from typing import Mapping, Sequence

from .tables import printable

HEIGHT = 8
LABEL_WIDTH = 10


def curves_text(title: str, curves: Mapping[str, Sequence[tuple[float, float]]]) -> str:
    """Each curve has its one-letter name at some of its points. Empty with fewer than two steps."""
    points = [point for curve in curves.values() for point in curve]
    steps, values = [step for step, _ in points], [value for _, value in points]
    if len(set(steps)) < 2:
        return ""
    import plotille

    height = HEIGHT if len(curves) == 1 else 2 * HEIGHT
    width = min(shutil.get_terminal_size().columns, 100) - LABEL_WIDTH - 4
    low, high = min(values), max(values)
    margin = (high - low) / 100 or abs(high) / 100 or 1
    canvas = plotille.Canvas(
        width, height, min(steps), low - margin, max(steps) + (max(steps) - min(steps)) / 100, high + margin
    )
    for curve in curves.values():
        for (step, value), (next_step, next_value) in zip(curve, curve[1:]):
            if next_step >= step:  # a resumed attempt goes back to its checkpoint
                canvas.line(step, value, next_step, next_value)
    for name, curve in curves.items():
        for step, value in curve[:: -max(1, len(curve) // 4)] if name else ():
            canvas.point(step, value, marker=name)
    labels = {0: f"{high:.4g}", height - 1: f"{low:.4g}"}
    lines = [printable(title).rjust(LABEL_WIDTH)]
    for index, line in enumerate(canvas.plot().splitlines()):
        lines.append(f"{labels.get(index, ''):>{LABEL_WIDTH}} |{line}")
    first, last = printable(min(steps)), printable(max(steps))
    lines.append(" " * (LABEL_WIDTH + 2) + first + last.rjust(width - len(first)))
    return "\n".join(lines)
