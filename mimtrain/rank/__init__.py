"""What runs beside the script. Standard library only, and quick to import."""

import os
import sys

FOLDER = os.path.dirname(os.path.abspath(__file__))
ENTRY = os.path.join(FOLDER, "__main__.py")
LOOPBACK_AGENT = os.path.join(FOLDER, "startup", "torchrun.py")
# Their frames are left out of the tracebacks and stacks that users see.
OWN_FOLDERS = (FOLDER + os.sep, os.path.join(os.path.dirname(FOLDER), "warm", ""))
# Without site or the user's variables: nothing in a launch folder can break these processes.
ISOLATED = [sys.executable, "-I", "-S", ENTRY]
