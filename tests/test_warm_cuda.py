"""The CUDA build of torch against a stand-in driver: the fork server never starts it."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from conftest import require
from lab import TESTS

pytestmark = pytest.mark.torch
ASKS = "import os, torch\nPID = os.getpid()\nANSWER = [torch.cuda.device_count(), torch.cuda.is_available()]"
STARTS = "import ctypes, os\nPID = os.getpid()\nANSWER = ctypes.CDLL('libnvidia-ml.so.1').nvmlInit()"


@pytest.mark.parametrize("through_nvml", ["0", "1"])
def test_probes_at_import_get_the_true_answer_from_outside(lab, through_nvml):
    require(
        Path(find_spec("torch").origin).with_name("lib").joinpath("libtorch_cuda.so").exists(), "a CPU torch"
    )
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        lab.call("cc", "-shared", "-fPIC", "-o", lab.site / name, TESTS / "codebases/driver.c")
    lab.write(lab.site / "asks.py", ASKS)
    lab.write(lab.site / "starts.py", STARTS)
    lab.write(
        "train.py", "import asks, starts\nprint([asks.PID, starts.PID, asks.ANSWER[0], int(asks.ANSWER[1])])"
    )
    lab.env.update(LD_LIBRARY_PATH=str(lab.site), DRIVER_LOG=str(lab / "starts"), CUDA_VISIBLE_DEVICES="0,1")
    lab.env["PYTORCH_NVML_BASED_CUDA_CHECK"] = through_nvml
    server, rank, *answers = json.loads(lab.run("train", ".", "--max-restarts=1").stdout)
    assert lab.json("show")["start"] == "warm: asks; cold: starts (it starts the GPU's driver)"
    starters = set(map(int, (lab / "starts").read_text().split()))
    assert server not in starters and rank in starters and len(starters) > 1
    assert answers == json.loads(lab.run("train", ".", "--cold").stdout)[2:]
    assert answers[0] == 2
