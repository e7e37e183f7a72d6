"""The worst case: a variable that torch reads as it loads is set first, and differs each time."""

import os

os.environ["OMP_UNFORESEEABLE"] = os.environ.get("SETTING", str(os.getpid()))

import ddp  # noqa: F401
