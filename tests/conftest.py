import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import hypothesis
import pytest
from lab import ROOT, TESTS, Lab, mpirun, two_ranks

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("quick")

ENVS = Path(os.environ.get("TEST_ENVS", ROOT / ".envs"))
PYTORCH = pytest.param("pytorch", marks=pytest.mark.torch)


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("TEST_NO_SKIPS") else pytest.skip)(reason)
    return present


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch"):
        require(importlib.util.find_spec("torch"), "torch is not installed")


def pytest_configure():
    # Under nohup or `&` these are ignored, and every process that a test starts would inherit that.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    assert lab.close() == []


@pytest.fixture
def toy(lab):
    return lab.install()


@pytest.fixture(scope="session")
def cluster():
    require(shutil.which("slurmd", path=f"{os.defpath}:/usr/sbin"), "Slurm is not installed")
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder:
        up = subprocess.run([TESTS / "slurm-cluster", "up", folder], capture_output=True, text=True)
        require(not up.returncode, f"Slurm does not start here: {up.stderr}")
        yield up.stdout.strip()
        subprocess.run([TESTS / "slurm-cluster", "down", folder], check=True)


@pytest.fixture
def slurm(cluster, lab):
    lab.env["SLURM_CONF"] = cluster


@pytest.fixture(params=["openmpi", "mpich"])
def mpi(request):
    return require(mpirun(request.param), f"{request.param} is not installed")


@pytest.fixture(params=["none", PYTORCH, "spawn", "openmpi", "mpich", "slurm"])
def launcher(request):
    """The options for two ranks under each launcher."""
    if request.param == "slurm":
        request.getfixturevalue("slurm")
    if "mpi" in request.param:
        require(mpirun(request.param), f"{request.param} is not installed")
    return two_ranks(request.param)


@pytest.fixture
def use(lab):
    """Moves the lab into the environment of a real codebase, with tiny configs and data."""

    def use(name):
        require((ENVS / name).is_dir(), f"{name} is not installed: run tests/codebases/install")
        lab.python = str(ENVS / name / "bin/python")
        shutil.copytree(TESTS / "codebases/configs", lab.folder, dirs_exist_ok=True)
        if name == "stacks":
            shutil.copytree(TESTS / "codebases/stacks", lab.folder, dirs_exist_ok=True)
        else:
            lab.call(sys.executable, TESTS / "codebases/make_data.py")
        return ENVS / name

    return use
