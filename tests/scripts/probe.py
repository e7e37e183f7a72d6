"""Says how it was started. It declares OpenMMLab's flags, and takes any other."""

import argparse
import json
import os
import sys

parser = argparse.ArgumentParser()
parser.add_argument("config", help="the probe's own config")
parser.add_argument("--work-dir")
parser.add_argument("--cfg-options", nargs="+")
parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"])
facts = {"argv": sys.argv[1:], "script": sys.argv[0], "env": dict(os.environ), "cwd": os.getcwd()}
facts.update(path=sys.path, python=sys.executable, cores=len(os.sched_getaffinity(0)))
if "BRIEF" in os.environ:
    facts = {"argv": sys.argv[1:], "env": {}}
os.write(1, f"PROBE {json.dumps(facts)}\n".encode())
