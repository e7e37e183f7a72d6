"""Each vendor's devices, with stand-ins for its tool and for its build of torch."""

import pytest

from mimtrain.rank.system import core_quota

SCRIPT = "parser.add_argument('--device', default='cuda')"
MIG = """GPU 0: A100 (UUID: GPU-a)
  MIG 3g.20gb Device 0: (UUID: MIG-b)
  MIG 3g.20gb Device 1: (UUID: MIG-c)
GPU 1: A100 (UUID: GPU-d)"""
# The line of torch/version.py, the tool, its output, and what two ranks are then given.
VENDORS = {
    "rocm": (
        "hip = '6.2'",
        "rocm-smi",
        "GPU[0] : a\nGPU[0] : b\nGPU[1] : a\nGPU[2] : a",
        "HIP_VISIBLE_DEVICES=0,1",
    ),
    "ascend": (
        "cuda = None",
        "npu-smi",
        "NPU ID : 4\nNPU ID : 5\nNPU ID : 6",
        "ASCEND_RT_VISIBLE_DEVICES=0,1",
    ),
    "intel": (
        "xpu = '2025'",
        "xpu-smi",
        '"device_id": 0 "device_id": 1 "device_id": 2',
        "ZE_AFFINITY_MASK=0,1",
    ),
    "mig": ("cuda = '12.8'", "nvidia-smi", MIG, "CUDA_VISIBLE_DEVICES=MIG-b,MIG-c"),
}


def pretend(lab, vendor, with_tool=True):
    build, tool, output, _ = VENDORS[vendor]
    lab.write("train.py", SCRIPT)
    lab.write(lab.site / "torch/__init__.py")
    lab.write(lab.site / "torch/version.py", build)
    if vendor == "ascend":
        lab.write(lab.site / "torch_npu.py")
    if with_tool:
        lab.write(lab.site / tool, f"#!/bin/sh\necho '{output}'").chmod(0o755)
    lab.env.update(PATH=str(lab.site), CUDA_VISIBLE_DEVICES=None)


@pytest.mark.parametrize("vendor", VENDORS)
def test_devices_are_counted_chosen_and_hidden(lab, vendor):
    pretend(lab, vendor)
    command = lab.run("train", ".", "-G2", "--dry-run").stdout
    assert VENDORS[vendor][3] in command and "--device cpu" not in command
    assert "only 3" in lab.refusal("train", ".", "-G4")
    done = lab.run("train", ".", "-G0", "--dry-run")
    assert "--device cpu" in done.stdout and "--device cpu" in done.stderr


@pytest.mark.parametrize("vendor", ["rocm", "ascend", "intel"])
def test_devices_that_cannot_be_counted_are_not_taken_for_none(lab, vendor):
    pretend(lab, vendor, with_tool=False)
    assert "--device cpu" not in lab.run("train", ".", "--dry-run").stdout


def test_hip_counts_within_what_rocr_leaves(lab):
    pretend(lab, "rocm")
    command = lab.run("train", ".", "-G2", "--dry-run", env={"ROCR_VISIBLE_DEVICES": "5,7"}).stdout
    assert "HIP_VISIBLE_DEVICES=0,1" in command


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/pod/a", {"pod/cpu.max": "250000 100000", "pod/a/cpu.max": "max 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        (
            "3:cpu,cpuacct:/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "800", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            8,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, None),
    ],
)
def test_a_cgroups_quota(lab, membership, files, cores):
    for name, text in files.items():
        lab.write(name, text + "\n")
    assert core_quota(str(lab.folder), str(lab.write("self", membership + "\n"))) == cores
