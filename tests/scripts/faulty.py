"""The last rank does what its argument names, once every rank is up. The others wait for ever."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

fault = sys.argv[1]
rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
STUBBORN = "import signal, time; signal.signal(15, signal.SIG_IGN); print(flush=True); time.sleep(600)"


def save(number, _frame):
    time.sleep(1)
    print("saving")
    Path(f"saved-{rank}").write_text(f"{number} {child.poll()}")
    if number == signal.SIGTERM:
        sys.exit(0)


def odd_one_out():
    time.sleep(600)


def crash():
    ctypes.string_at(0)


child = subprocess.Popen([sys.executable, "-c", STUBBORN], start_new_session=True, stdout=subprocess.PIPE)
child.stdout.readline()
if fault == "save":
    signal.signal(signal.SIGTERM, save)
    signal.signal(signal.SIGUSR1, save)
if fault == "ignore":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(f"rank {rank} is up")
Path(f"pid-{rank}.new").write_text(str(os.getpid()))
os.rename(f"pid-{rank}.new", f"pid-{rank}")
while not all(os.path.exists(f"pid-{other}") for other in range(ranks)):
    time.sleep(0.02)
if rank == ranks - 1:
    if fault == "raise":
        raise ValueError("the real cause")
    if fault == "exit":
        sys.exit(3)
    if fault == "segfault":
        crash()
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "hang":
        odd_one_out()
while not os.path.exists("finish"):
    time.sleep(0.05)
