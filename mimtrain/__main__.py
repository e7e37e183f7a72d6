import os
import sys

# `python -m` puts the current folder first, where a yaml.py would be run in place of the library.
if sys.path and sys.path[0] in ("", os.getcwd()):
    del sys.path[0]

from .cli import main

main(prog_name="mimtrain")
