"""Data, and what tests and benchmarks read. With CRASH_AT set, the run is killed once at that step."""

import os
import signal
import time

import torch

generator = torch.Generator().manual_seed(0)
INPUTS = torch.randn(32, 4, generator=generator)
DATA = torch.utils.data.TensorDataset(INPUTS, INPUTS.sum(1, keepdim=True))
steps_here = []


def say(text):
    os.write(1, f"{text}\n".encode())


def after_step(step):
    steps_here.append(step)
    if len(steps_here) == 1:
        say(f"\nFIRST_STEP {step} {time.time()}")
    time.sleep(float(os.environ.get("STEP_SECONDS", 0)))
    if (
        str(step) == os.environ.get("CRASH_AT")
        and os.environ.get("RANK", "0") == "0"
        and not os.path.exists("crashed")
    ):
        open("crashed", "w").close()
        say(f"\nCRASH {time.time()}")
        os.kill(os.getpid(), signal.SIGKILL)


def report(model):
    say(f"\nchecksum {sum(weight.double().sum().item() for weight in model.parameters()):.10f}")
