"""Prepares a cold script's process, then removes every trace of itself."""

import _signal  # type: ignore[import-not-found]  # `signal` would load `enum`
import faulthandler
import os
import sys

_here, _, _rest = os.environ.pop("PYTHONPATH").partition(os.pathsep)
if _rest:
    os.environ["PYTHONPATH"] = _rest
sys.path.remove(_here)
sys.path_importer_cache.pop(_here, None)

if "MIMTRAIN_STACK_FD" in os.environ:  # else this is a child of the script
    _stacks = int(os.environ.pop("MIMTRAIN_STACK_FD"))
    os.set_inheritable(_stacks, False)
    faulthandler.enable()
    faulthandler.register(_signal.SIGURG, _stacks)

if "MIMTRAIN_SEEN" in os.environ or "MIMTRAIN_FROZEN" in os.environ:
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(_here))))
    from mimtrain.rank.inside import begin

    del sys.path[0]
    begin()
    for _name in [name for name in sys.modules if name.partition(".")[0] == "mimtrain"]:
        del sys.modules[_name]

# Hand over to the environment's own module; `site` ignores the ImportError if there is none.
del sys.modules["sitecustomize"]
import sitecustomize  # noqa: E402, F401
