"""A variable that torch reads is set before it is imported."""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import ddp  # noqa: F401
