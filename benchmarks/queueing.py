"""How soon a freed GPU has its next command. The GPU is a pretend one."""

from __future__ import annotations

import shlex

from harness import PYTHON, Bench, compare

COMMANDS = 6
SOURCE = """
import random, time
started = time.time()
time.sleep(1 + random.random())
print(started, time.time(), file=open("spans", "a"))
"""


def next_command(bench: Bench) -> None:
    def gaps(line: str) -> list[float]:
        """The bare `tsp` starts its server, or several commands would each start one."""
        bench.remove("spans")
        bench.run("sh", "-c", f"tsp; for i in $(seq {COMMANDS}); do {line} & done; wait", env=env)
        spans = sorted(list(map(float, each.split())) for each in (bench.folder / "spans").open())
        return [later[0] - earlier[1] for earlier, later in zip(spans, spans[1:])]

    (bench.folder / "span.py").write_text(SOURCE)
    env = {"CUDA_VISIBLE_DEVICES": "0", "TS_SOCKET": str(bench.folder / "socket"), "TS_SLOTS": "1"}
    bench.env["MIMTRAIN_MACHINE"] = bench.mark
    lines = {"": "mimtrain train span.py --queue", "task-spooler": f"tsp -f -n {shlex.join(PYTHON)} span.py"}
    rounds = bench.paired(lines, gaps, 3)
    samples = {name: [gap for each in found for gap in each] for name, found in rounds.items()}
    compare("a run's last line to the first of the next in the queue", samples, float)
