"""Run by path as `keep` (a rank's keeper), `hold` (a launcher's holder) or `serve` (the fork server)."""

import os
import sys

user_path = sys.path[:]
library = os.path.dirname(os.__file__)
sys.path[:] = [entry for entry in user_path if entry.startswith(library) or entry.endswith("DLLs")]
sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))

if sys.argv[1] == "keep":
    from mimtrain.rank.prefix import keep

    os._exit(keep(sys.argv[2:]))
elif sys.argv[1] == "hold":
    from mimtrain.rank.holder import hold_from_stdin

    hold_from_stdin()
else:
    from mimtrain.warm.server import serve

    serve(user_path)
