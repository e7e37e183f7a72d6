"""Known causes: on real output where it can be produced without a GPU, else on the message's text."""

import pytest

from mimtrain.model.causes import recognise

REAL = [
    ("host-memory", "bytearray(2**60)"),
    ("full-disk", "open('/dev/full', 'wb', buffering=0).write(b'x')"),
    (
        "port-in-use",
        "import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_server(a.getsockname())",
    ),
    ("missing-module", "import ftfy_absent"),
    ("missing-data", "open('data/train.txt')"),
    ("bad-flag", "import argparse as a; a.ArgumentParser().parse_args(['-x'])"),
]
WITH_TORCH = [
    ("host-memory", "torch.empty(2**58)"),
    ("full-disk", "torch.save(torch.zeros(10**6), '/dev/full')"),
    ("weights-only", "import argparse; torch.save(argparse.Namespace(), 'f'); torch.load('f')"),
    (
        "dead-worker",
        "list(torch.utils.data.DataLoader(range(3), num_workers=1, multiprocessing_context='spawn'))",
    ),
    (
        "shared-memory",
        "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (9999, 9999)); torch.zeros(10**6).share_memory_()",
    ),
    (
        "timeout",
        "import datetime as d; torch.distributed.init_process_group('gloo', rank=0, world_size=2, "
        "timeout=d.timedelta(seconds=1))",
    ),
]


@pytest.mark.parametrize(
    ("cause", "source"),
    REAL
    + [pytest.param(name, f"import torch; {text}", marks=pytest.mark.torch) for name, text in WITH_TORCH],
)
def test_real_failures(lab, cause, source):
    lab.write("train.py", source)
    message = lab.api("ok, message = mimtrain.train('.')\nassert not ok\nprint(message)").stdout
    shown = lab.json("show")
    assert shown["attempts"][-1]["cause"] == cause
    assert shown["verdict"] in message
    assert "\nNext: " in message


@pytest.mark.parametrize(
    ("cause", "text"),
    [
        ("gpu-memory", "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 GiB"),
        ("timeout", "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5, OpType=ALLREDUCE)"),
        ("host-memory", "slurmstepd: error: Detected 1 oom_kill event in StepId=1.0"),
    ],
)
def test_messages_that_need_other_hardware(cause, text):
    assert recognise(text).name == cause


@pytest.mark.torch
def test_a_real_mmcv_mismatch(lab, use):
    installed = next(use("mmpretrain").glob("lib/*/site-packages/mmcv"))
    lab.write(lab.site / "mmcv/__init__.py", f"__path__ = [{str(installed)!r}]\n__version__ = '2.9.0'")
    assert "2.9.0 is installed" in lab.refusal("train", "mmpretrain", "tiny_mmpretrain.py")
    lab.run("train", "mmpretrain", "tiny_mmpretrain.py", "--no-check", code=1)
    assert lab.json("show")["attempts"][0]["cause"] == "mmcv-mismatch"


@pytest.mark.parametrize(
    ("error", "fix"),
    [
        ("ImportError(\"No module named 'mmengine'\")", "mimtrain install toy"),
        ("ImportError(\"No module named 'ftfy'\")", "provides `ftfy`"),
        ("ImportError(\"No module named 'pkg_resources'\")", "setuptools<81"),
        ("ImportError(\"No module named 'mmcv._ext'\")", "compiled mmcv"),
        ("AssertionError('MMCV==2.2.0 is used but incompatible.')", "in the range"),
        ("ImportError('Failed to import custom modules from x')", "custom_imports"),
        ("__import__('yapf')", "yapf's cache"),
    ],
)
def test_doctor_names_the_fix_for_a_newcomers_error(lab, toy, error, fix):
    lab.write(lab.site / "yapf.py", "import pickle; pickle.loads(b'')")
    lab.write(toy / "__init__.py", f"raise {error}")
    source = (
        "import pathlib\nfrom mimtrain import doctor\nprint(doctor._codebase('toy', pathlib.Path.cwd()).fix)"
    )
    assert fix in lab.api(source).stdout
