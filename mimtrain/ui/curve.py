"""A loss curve for a terminal."""

from __future__ import annotations

import shutil
from typing import Sequence

from .tables import printable

HEIGHT = 8
LABEL_WIDTH = 10


def curve_text(points: Sequence[tuple[float, float]]) -> str:
    """Empty with fewer than two steps."""
    steps = [step for step, _ in points]
    if len(set(steps)) < 2:
        return ""
    import plotille

    width = min(shutil.get_terminal_size().columns, 100) - LABEL_WIDTH - 4
    low, high = min(loss for _, loss in points), max(loss for _, loss in points)
    margin = (high - low) / 100 or abs(high) / 100 or 1
    canvas = plotille.Canvas(width, HEIGHT, min(steps), low - margin, max(steps) * 1.001, high + margin)
    for (step, loss), (next_step, next_loss) in zip(points, points[1:]):
        if next_step >= step:  # a resumed attempt goes back to its checkpoint
            canvas.line(step, loss, next_step, next_loss)
    labels = {0: f"{high:.4g}", HEIGHT - 1: f"{low:.4g}"}
    lines = ["loss".rjust(LABEL_WIDTH)]
    for index, line in enumerate(canvas.plot().splitlines()):
        lines.append(f"{labels.get(index, ''):>{LABEL_WIDTH}} |{line}")
    first, last = printable(min(steps)), printable(max(steps))
    lines.append(" " * (LABEL_WIDTH + 2) + first + last.rjust(width - len(first)))
    return "\n".join(lines)
