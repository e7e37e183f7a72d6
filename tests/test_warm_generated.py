"""Generated scripts, started cold and warm, also after an edit since their profile was learned."""

import os
import random

import pytest

LIBRARIES = {
    "reads": "import os\nVALUE = os.environ.get('A')",
    "chains": "import os, reads\nVALUE = (reads.VALUE, os.getenv('B'))",
    "sets": "import os\nos.environ['C'] = VALUE = 'set'",
    "prints": "print('hello')\nVALUE = 1",
    "warns": "import warnings\nwarnings.warn('old')\nVALUE = 1",
    "draws": "import random\nVALUE = random.random() < 2",
    "seeds": "import random\nrandom.seed(5)\nVALUE = 1",
    "binds": "from math import floor\nVALUE = floor(1.5)",
    "logs": "import logging\nlogging.basicConfig(format='library %(message)s')\nVALUE = 1",
    "keeps": "import sys\nOUT = sys.stdout\nVALUE = OUT is sys.__stdout__",
    "optional": "try:\n from extra import VALUE\nexcept ImportError:\n VALUE = 'none'",
    "defers": "__lazy_modules__ = ['reads', 'prints']\nimport reads, prints\nVALUE = 1\n"
    "def later(): return reads.VALUE, prints.VALUE",
    "hooks": "import os\ndef reset():\n from . import part\nVALUE = 1\n"
    "os.register_at_fork(after_in_child=reset)",
    "lazy": "VALUE = 1\ndef later():\n from lazy import part\n return part.VALUE",
}
CHANGES = [
    "os.environ['A'] = '{n}'",
    "os.environ['AB'[{n} % 2]] = 'computed {n}'",
    "os.environ.setdefault('B', '{n}')",
    "os.environ['D'] = '{n}'",
    "print(os.environ.get('C'))",
    "sys.path.insert(0, 'mine')",
    "random.seed({n}); print(random.random())",
    "warnings.simplefilter('ignore')",
    "math.floor = lambda number: {n}",
    "logging.basicConfig(format='script %(message)s'); logging.warning('x')",
    "sys.stdout = open(1, 'w', 1, closefd=False)",
    "import lazy; print(lazy.later())",
    "import defers; print(defers.later())",
    "__lazy_modules__ = ['chains', 'sets']; import chains, sets",
    "print([name for name in ('hooks', 'prints', 'reads', 'sets') if name in sys.modules])",
    "print('step {n}')",
]


def statement(rng):
    if rng.random() < 0.5:
        return "import {0}; print({0}.VALUE)".format(rng.choice(list(LIBRARIES)))
    return rng.choice(CHANGES).format(n=rng.randrange(3))


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_SEEDS", 8))))
def test_warm_equals_cold(lab, seed):
    for name, source in LIBRARIES.items():
        lab.write(lab.site / name / "__init__.py", source)
    lab.write(lab.site / "lazy/part.py", "import os\nVALUE = os.environ.get('D')")
    lab.write(lab.site / "hooks/part.py")
    lab.write("mine/extra.py", "VALUE = 'extra'")
    lab.write("mine/reads.py", "VALUE = 'my own'")
    rng = random.Random(seed)
    lines = [statement(rng) for _ in range(12)]
    for turn in range(5):
        if turn > 1:
            lines.insert(rng.randrange(len(lines)), statement(rng))
            lines.insert(rng.randrange(len(lines)), lines.pop(rng.randrange(len(lines))))
        lab.write("train.py", "\n".join(["import logging, math, os, random, sys, warnings", *lines]))
        cold = lab.call(lab.python, "-u", "train.py")
        warm = lab.run("train", ".", "--keep-warm=1" if seed % 2 else "--max-restarts=1")
        errors = [line for line in warm.stderr.splitlines() if not line.startswith("mimtrain: ")]
        assert (warm.stdout, errors) == (cold.stdout, cold.stderr.splitlines()), "\n".join(lines)
    lab.run("warm", "--stop")
