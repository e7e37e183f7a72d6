"""What runs inside the script's own process. It imports only modules that Python has loaded anyway."""

import os

from .imports import ImportWatcher
from .witness import SEEN_VARIABLE, Witness


def begin() -> Witness:
    witness = Witness(os.environ.pop(SEEN_VARIABLE, os.devnull))
    witness.begin()
    ImportWatcher(witness).begin()
    return witness
