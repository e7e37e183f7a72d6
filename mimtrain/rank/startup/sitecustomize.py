"""Makes a cold script able to show its stacks, then removes every trace of itself."""

import faulthandler
import os
import signal
import sys

_here, _, _rest = os.environ.pop("PYTHONPATH").partition(os.pathsep)
if _rest:
    os.environ["PYTHONPATH"] = _rest
sys.path.remove(_here)
sys.path_importer_cache.pop(_here, None)

_stacks = int(os.environ.pop("MIMTRAIN_STACK_FD"))
os.set_inheritable(_stacks, False)
faulthandler.enable()
faulthandler.register(signal.SIGURG, _stacks)

# Hand over to the environment's own module; `site` ignores the ImportError if there is none.
del sys.modules["sitecustomize"]
import sitecustomize  # noqa: E402, F401
