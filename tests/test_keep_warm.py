"""--keep-warm: a server that outlives its command."""

import json
import mmap
import os
import re
import signal
from pathlib import Path

import pexpect
import psutil
import pytest
from lab import until

from mimtrain.warm.pages import HUGE_PAGE, MADV_COLLAPSE

SCRIPT = """
import json, os, resource, sys, library
if sys.argv[1:]:
    import faulty
limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
caller = [os.environ.get("MINE"), os.getcwd(), os.umask(0), os.nice(0), limit, sys.stdin.read()]
print(json.dumps({"server": library.PID, "value": library.VALUE, "caller": caller}))
"""


@pytest.fixture(autouse=True)
def kept(lab):
    lab.write(lab.site / "library.py", "import os\nPID = os.getpid()\nVALUE = os.environ.get('READ')")
    lab.write("train.py", SCRIPT)
    yield
    lab.run("warm", "--stop")


def launch(lab, *options, **more):
    return json.loads(lab.run("train", ".", *options, **more).stdout)


def test_the_next_launch_forks_from_it_and_is_the_callers(lab):
    server = launch(lab, "--keep-warm=5")["server"]
    until(lambda: psutil.Process(server).cwd() == "/")
    assert str(server) in lab.run("warm").stdout

    def limited():
        os.nice(3)

    for more in [
        {"env": {"MINE": "x"}, "input": "typed", "preexec_fn": lambda: os.umask(0o77)},
        {"preexec_fn": limited},
    ]:
        found = launch(lab, **more)
        assert found["caller"] == launch(lab, "--cold", **more)["caller"]
        assert (found["server"] == server) == ("env" in more)
    assert launch(lab, env={"SLURM_JOB_ID": "7"})["server"] != server


def test_a_change_to_what_the_imports_read_is_never_served_stale(lab):
    launch(lab, "--keep-warm=5")
    assert launch(lab, env={"READ": "new"})["value"] == "new"
    lab.write(lab.site / "library.py", "PID = 0\nVALUE = 'upgraded'")
    assert launch(lab, env={"READ": "new"})["value"] == "upgraded"
    assert lab.json("show")["start"] == "warm: library"


@pytest.mark.parametrize("every", ["dict(os.environ).items()", "os.environ.items()"])
def test_a_library_that_searches_all_variables_depends_only_on_its_own(lab, every):
    source = f"import os\nPID = os.getpid()\nALL = list({every})\n"
    source += "VALUE = [value for name, value in ALL if name.startswith((__name__.upper(), 'ITS_'))]"
    lab.write(lab.site / "library.py", source)
    server = launch(lab, "--keep-warm=5", env={"OLDPWD": "/a"})["server"]
    started = psutil.Process(server).environ()
    assert launch(lab, env={"OLDPWD": "/b"})["server"] == server
    assert psutil.Process(server).environ() == started
    assert launch(lab, env={"LIBRARY_LEVEL": "1"})["value"] == ["1"]
    assert launch(lab, env={"LIBRARY_LEVEL": "1", "ITS_MODE": "2"})["value"] == ["1", "2"]
    assert launch(lab)["value"] == []


def test_it_ends_when_idle_and_few_are_kept(lab):
    launch(lab, "--keep-warm=0.01")
    assert not lab.survivors()
    for number in range(6):
        lab.run("train", lab.write(f"{number}.py", SCRIPT), "--keep-warm=5")
    assert len(lab.run("warm").stdout.splitlines()) == 1 + 4


def test_its_ranks_go_on_if_it_is_killed_and_never_outlive_their_run(lab):
    lab.script("faulty.py")
    server = launch(lab, "--keep-warm=5")["server"]
    front = lab.launch("train", ".", "--", "wait")
    lab.await_ranks(1)
    os.kill(server, signal.SIGKILL)
    assert lab.json("show")["state"] == "running"
    front.kill()
    front.wait()
    assert not lab.survivors()


def test_ctrl_c_reaches_its_rank(lab):
    lab.write(
        "train.py", "import library, sys, time\nprint('tty', sys.stdout.isatty(), input())\ntime.sleep(99)"
    )
    terminal = pexpect.spawn(
        lab.python, ["-m", "mimtrain", "train", ".", "--keep-warm=5"], cwd=lab.folder, env=lab.env
    )
    terminal.sendline("typed")
    terminal.expect("tty True typed")
    terminal.sendintr()
    terminal.expect("KeyboardInterrupt")
    terminal.expect(pexpect.EOF)


def test_it_is_mentioned_once_after_a_third_slow_start(lab):
    lab.write(lab.site / "jax.py")
    lab.write("train.py", "import jax")
    assert ["--keep-warm" in lab.run("train", ".").stderr for _ in range(4)] == [False, False, True, False]


def test_an_unsafe_import_is_paid_for_once(lab):
    source = "import library, threading, time\nopen('imports', 'a').write('x')\n"
    lab.write(
        lab.site / "unsafe.py", source + "threading.Thread(target=time.sleep, args=[9], daemon=True).start()"
    )
    lab.write("train.py", "import unsafe")
    for _ in range(3):
        lab.run("train", ".", "--max-restarts=1")
    assert (lab / "imports").read_text() == "x" * 4
    assert lab.json("show")["start"] == "warm: library; cold: unsafe (it starts a thread)"


def can_gather_pages():
    memory = mmap.mmap(-1, 4 * HUGE_PAGE, mmap.MAP_PRIVATE)
    memory.write(b"x" * len(memory))
    try:
        memory.madvise(MADV_COLLAPSE)
    except OSError:
        return False
    return True


def test_an_idle_server_has_huge_pages_and_the_same_data(lab):
    lab.write(lab.site / "library.py", "import os\nPID = os.getpid()\nVALUE = bytearray(b'x' * 50_000_000)")
    lab.write(
        "train.py", "import library\nprint(library.PID, library.VALUE.count(b'x'))\nlibrary.VALUE[9] = 0"
    )
    first = lab.run("train", ".", "--keep-warm=5").stdout
    usage = Path(f"/proc/{first.split()[0]}/smaps_rollup")
    if can_gather_pages():
        until(lambda: int(re.search(r"AnonHugePages: *(\d+)", usage.read_text())[1]) > 20_000)
    assert [lab.run("train", ".").stdout for _ in range(2)] == [first, first]
