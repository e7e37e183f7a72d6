"""What runs inside the script's own process. It imports only modules that Python has loaded anyway."""

import os

from .frozen import FROZEN_VARIABLE, Frozen
from .imports import ImportWatcher
from .witness import SEEN_VARIABLE, Witness


def begin() -> Witness:
    witness = Witness(os.environ.pop(SEEN_VARIABLE, os.devnull))
    witness.begin()
    if FROZEN_VARIABLE in os.environ:
        Frozen(os.environ.pop(FROZEN_VARIABLE)).begin(witness)
    if witness.path != os.devnull:  # and not a child of the script
        ImportWatcher(witness).begin()
    return witness
