"""The worst case: a variable that torch reads is set first, so the ranks must start cold."""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import ddp  # noqa: F401
