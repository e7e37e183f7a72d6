"""The ranges of `tune`, such as `log(1e-5,1e-1)`."""

from __future__ import annotations

import math
import re
from typing import NamedTuple, Sequence

from ..errors import Refusal

EXAMPLE = "Write it like log(1e-5,1e-1), uniform(0,0.1) or int(2,8), or list the values."


class Range(NamedTuple):
    kind: str
    low: float
    high: float

    def text(self, value: float) -> str:
        """Four digits, but never outside the range."""
        if self.kind == "int":
            return str(int(value))
        return repr(min(max(float(f"{value:.4g}"), self.low), self.high))


def parse_range(key: str, values: Sequence[str]) -> Range | None:
    """None for a list of values. A space inside the brackets has split it into several."""
    if not any(
        re.match(r"(log|uniform|int|loguniform|log_uniform|randint|range)\(", value) for value in values
    ):
        return None
    found = re.fullmatch(r"(log|uniform|int)\(([^,()]+),([^,()]+)\)", "".join(values))
    try:
        number = int if found and found[1] == "int" else float
        span = Range(found[1], number(found[2]), number(found[3])) if found else None
    except ValueError:
        span = None
    if not span or not -math.inf < span.low < span.high < math.inf or (span.kind == "log" and span.low <= 0):
        raise Refusal(f"--{key} {' '.join(values)} is not a range.", EXAMPLE)
    return span
