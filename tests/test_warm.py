"""A warm rank computes what a cold one would: the same probes, run both ways."""

import json
import socket
import sys

import psutil
import pytest
from lab import checksums, until

pytestmark = pytest.mark.torch

PROCESS = """
    import atexit, gc, json, os, signal, sys, threading
    import torch
    def double(index, queue): queue.put(2 * index)
    if __name__ == "__main__":
        atexit.register(print, "atexit ran")
        queue = torch.multiprocessing.get_context("spawn").SimpleQueue()
        torch.multiprocessing.spawn(double, (queue,), nprocs=1)
        loader = torch.utils.data.DataLoader(range(4), num_workers=1)
        env = {k: v for k, v in os.environ.items() if k != "MASTER_PORT"}
        handlers = [str(signal.getsignal(number)) for number in (1, 2, 10, 13, 15, 17, 29)]
        print(json.dumps([
            sys.argv, sys.path, sys.stdin.read(), sorted(globals()), __file__, __spec__, env, handlers,
            [int(x) for x in loader], queue.get(), gc.isenabled(), torch.get_num_threads(), os.getcwd(),
            str(sys.flags), sys.stdout.line_buffering, sys.stdout.write_through, os.umask(0),
        ], sort_keys=True, indent=0))
        sys.exit(7)
"""
# The source, and how it must start.
PROBES = {
    "the process": (PROCESS, "warm"),
    "a seed at import": ("import torch, random, seeded\nprint(torch.rand(1), random.random())", "warm"),
    "a variable before torch": (
        "import os\nos.environ['OMP_NUM_THREADS'] = '1'\nimport torch\nprint(torch.get_num_threads())",
        "warm",
    ),
    "a variable in a module": ("import threads, torch\nprint(torch.get_num_threads())", "warm"),
    "a variable from an argument": (
        "import os, sys\ndef main():\n print('before'); os.mkdir('new')\n"
        " os.environ['OMP_NUM_THREADS'] = str(len(sys.argv) - 1)\n"
        "main()\nimport torch\nprint(torch.get_num_threads()); os.rmdir('new')",
        "cold",
    ),
    "another encoding": (
        "import io, sys, numpy\nsys.stdout.reconfigure(encoding='utf-8')\n"
        "sys.stderr.reconfigure(errors='replace')\n"
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer, 'utf-8')\n"
        "print('é', open('/proc/self/cmdline').read().strip('\\0'))",
        "warm",
    ),
    "sys.path before torch": (
        "import sys\nsys.path.insert(0, 'mine')\nimport torch\nprint(torch.MINE)",
        "cold",
    ),
    "a shadowing module": ("import torch, yaml\nprint(yaml.MINE)", "warm"),
    "a variable before a late import": (
        "import os, torch\nos.environ['TORCHDYNAMO_VERBOSE'] = '1'\nimport torch._dynamo as d\n"
        "print(d.config.verbose, torch.optim.SGD)",
        "warm",
    ),
    "a library that starts a thread": (
        "import torch, threading, timm\nprint(threading.active_count())",
        "warm: torch; cold: timm (it starts a thread)",
    ),
    "a library that reads a rank variable": (
        "import torch, h5py\nprint(h5py.HAS_PORT)",
        "warm: torch; cold: h5py",
    ),
    "a library that seeds": ("import torch, einops\nprint(torch.rand(1))", "warm: torch; cold: einops"),
    "a library that prints and sets": ("import os, torch, easydict\nprint(os.environ['MINE'])", "warm"),
    "a variable for a library that searches them all": (
        "import os, torch\nvars(os)['envi' + 'ron']['DASK_X'] = '7'\nimport dask\nprint(dask.OWN)",
        "cold",
    ),
    "a library with fork hooks": (
        "import os, sys\nprint('hooked' in sys.modules)\nimport hooked, hooked.part\n"
        "def check(): print(hooked.part.owner == os.getpid(), hooked.lock.locked())\n"
        "check()\nif os.fork(): os.wait()\ncheck()",
        "warm: hooked",
    ),
    "a library that only draws": ("import torch, addict\nprint(1)", "warm"),
    "a library that seeds random": ("import random, tqdm\nprint(random.random())", "cold"),
    "a file left open": (
        "import torch\ndef f(): pass\nlog = open(1, 'w', closefd=False)\nlog.write('result')",
        "warm",
    ),
    "a destructor": (
        "import torch\nclass Last:\n def __del__(self): print('finalised')\nlast = Last()",
        "warm",
    ),
    "a destructor that opens a stream": (
        "import torch\nclass Last:\n def __del__(self, open=open):\n"
        "  self.log = open(1, 'w', closefd=False); self.log.write('late'); self.log.flush()\nlast = Last()",
        "warm",
    ),
    "a compressed file left open": (
        "import gzip, io, torch\nlog = io.TextIOWrapper(gzip.open('log.gz', 'wb'))\nprint(log.write('a'))",
        "warm",
    ),
    "an unfinished generator": (
        "import torch\ndef batches():\n try: yield 1\n finally: print('closed')\n"
        "each = batches()\nnext(each)",
        "warm",
    ),
    "a generator in a daemon thread": (
        "import threading, time, torch\nup = threading.Event()\n"
        "def batches(): yield up.set(), time.sleep(99)\n"
        "threading.Thread(target=list, args=[batches()], daemon=True).start()\nprint(up.wait())",
        "warm",
    ),
    "a thread that outlasts the script": (
        "import threading, torch\nthreading.Timer(0.3, print, ['last']).start()\nraise SystemExit(300)",
        "warm",
    ),
    "native code's buffer": ("import ctypes, torch\nctypes.CDLL(None).printf(b'unflushed')", "warm"),
    "an exit with a message": ("import sys, torch\nsys.exit('no data')", "warm"),
    "a hook that chooses the exit code": (
        "import sys, torch\nsys.excepthook = lambda *_: sys.exit(9)\nprint(1)\n1 / 0",
        "warm",
    ),
    "a KeyboardInterrupt": ("import torch\nraise KeyboardInterrupt", "warm"),
    "a loader with live workers": (
        "import torch\nfrom torch.utils.data import DataLoader\n"
        "batches = iter(DataLoader(range(99), num_workers=1, multiprocessing_context='fork'))\n"
        "print(next(batches))",
        "warm",
    ),
    "TMPDIR after torch": (
        "import os, tempfile, torch\nos.environ['TMPDIR'] = os.getcwd()\nprint(tempfile.gettempdir())",
        "warm",
    ),
    "a usual preamble": (
        "import pathlib, psutil, warnings\nwarnings.filterwarnings('ignore')\n"
        "print(pathlib.Path(__file__).resolve().parent, 'a,b'.split(','))\nimport torch",
        "warm",
    ),
    "a warning that is turned off": (
        "import warnings\nwarnings.simplefilter('ignore')\nimport pandas\nprint(1)",
        "warm",
    ),
    "an import error": ("import torch, yacs", "warm: torch; cold: yacs"),
    "an exception": ("import torch\ndef f(): raise KeyError('x')\nf()", "warm"),
}


@pytest.mark.parametrize("name", PROBES)
def test_warm_equals_cold(lab, name):
    source, start = PROBES[name]
    lab.write("train.py", source)
    lab.write("seeded.py", "import random, torch\nrandom.seed(1)\ntorch.manual_seed(1)")
    lab.write("threads.py", "import os\nos.environ['OMP_NUM_THREADS'] = '1'")
    lab.write("mine/torch.py", "MINE = 1")
    if "yaml" in source:
        lab.write("yaml.py", "MINE = 1")
    libraries = {
        "timm": "import threading, time\nthreading.Thread(target=time.sleep, args=[99], daemon=True).start()",
        "h5py": "import os\nHAS_PORT = bool(os.environ.get('MASTER_PORT'))",
        "einops": "import torch\ntorch.manual_seed(3)",
        "easydict": "import os\nprint('hello')\nos.environ['MINE'] = '1'",
        "addict": "import numpy, random, torch\nrandom.random(), numpy.random.rand(), torch.rand(1)",
        "tqdm": "import random\nrandom.seed(3)",
        "dask": "import os\nOWN = [value for name, value in os.environ.items() if name.startswith('DASK_')]",
        "yacs": "import absent",
        "hooked": "import os, threading\nlock = threading.Lock()\n"
        "def claim():\n from . import part\n part.owner = os.getpid()\n"
        "claim()\nos.register_at_fork(after_in_child=claim)\n"
        "os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)",
        "pandas": "import warnings\nwarnings.warn('old')",
    }
    for module in filter(source.__contains__, libraries):
        lab.write(lab.site / module / "__init__.py", libraries[module])
    lab.write(lab.site / "hooked/part.py")
    results = []
    for option in ("--cold", "--max-restarts=1"):
        done = lab.run("train", ".", option, "--", "a b", input="typed", code=None)
        log = next(lab.folder.glob(f".mimtrain/runs/{lab.json('show')['id']}/attempt-1/rank-0.log"))
        results.append((done.returncode, log.read_text()))
    assert results[0][1]
    assert results[1] == results[0]
    assert lab.json("show")["start"].startswith(start)


def test_unseeded_ranks_differ_and_own_modules_load_in_each(lab):
    lab.write("mine.py", "import os\nRANK = os.environ['RANK']")
    draws = "torch.rand(1).item(), numpy.random.rand(), random.random(), mine.RANK"
    lab.write("train.py", f"import json, random, numpy, torch, mine\nprint(json.dumps([{draws}]))")
    rows = map(json.loads, lab.run("train", ".", "--nproc=3").stdout.splitlines())
    assert [len(set(column)) for column in zip(*rows)] == [3] * 4
    assert lab.json("show")["start"] == "warm: numpy, torch"


@pytest.mark.parametrize("launcher", ["pytorch", "spawn"], indirect=True)
def test_the_demo_has_the_same_weights(lab, launcher):
    sums = [checksums(lab.run("train", "demo", "tiny", *launcher, *cold).stdout) for cold in (["--cold"], [])]
    assert sums[0] == sums[1] != []
    assert "warm: torch" in lab.run("show").stdout


def test_the_server_answers_only_its_own_run(lab):
    lab.write("warm.py", "import torch\nimport faulty")
    lab.script("faulty.py")
    front = lab.launch("train", "warm.py", "--max-restarts=1", "--launcher=spawn", "--", "wait")
    until((lab / "pid-0").exists)
    keeper = next(child for child in psutil.Process(front.pid).children() if "keep" in child.cmdline())
    name = json.loads(keeper.environ()["MIMTRAIN_KEEPER"])["server"]["name"]
    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.connect("\0" + name)
        stranger.sendall(b'{"token": "wrong"}\n')
        assert stranger.recv(100) == b""
    lab.write("finish")
    assert front.wait(30) == 0


def test_a_restart_forks_from_the_same_server(lab):
    lab.write(lab.site / "library.py", "import os, torch\nPID = os.getpid()")
    lab.write("train.py", "import library\nexit(print(library.PID) or 1)")
    assert len(set(lab.run("train", ".", "--nproc=2", "--max-restarts=2", code=1).stdout.split())) == 1


def test_a_lazy_import_sees_the_variables_of_its_first_use(lab):
    source = "__lazy_modules__ = ['reads']\nimport os, reads\nos.environ['SIZE'] = 'late'\nprint(reads.SIZE)"
    lab.write(lab.site / "reads.py", "import os\nSIZE = os.environ.get('SIZE')")
    lab.write("train.py", source)
    expected = "late\n" if sys.version_info >= (3, 15) else "None\n"
    for _ in range(2):
        assert lab.run("train", ".", "--max-restarts=1").stdout == expected
    assert lab.json("show")["start"] == "warm: reads"


def starts(lab):
    """The threads of each of two ranks, and how they started."""
    output = lab.run("train", ".", "--nproc=2").stdout
    return sorted(output.split()), lab.json("show")["start"]


THREADS = "import os\nos.environ['OMP_NUM_THREADS'] = {}\nimport torch\nprint(os.environ['OMP_NUM_THREADS'])"


def test_a_variable_that_differs_by_rank_is_paid_for_once_and_only_until_it_is_edited(lab):
    lab.write("train.py", THREADS.format("str(1 + int(os.environ['RANK']))"))
    assert starts(lab)[1].endswith("it reads OMP_NUM_THREADS, which has changed")
    reason = "cold: torch (the script first sets OMP_NUM_THREADS, which differs by rank)"
    assert starts(lab) == (["1", "2"], reason)
    lab.write("train.py", THREADS.format("'2'"))
    assert starts(lab) == (["2", "2"], "warm: torch")


def test_an_edited_or_steadily_computed_variable_starts_warm(lab):
    for value in "12":
        lab.write("train.py", THREADS.format(repr(value)))
        assert starts(lab) == ([value, value], "warm: torch")
    lab.write("train.py", THREADS.format("str(1 + 2)"))
    starts(lab)
    assert starts(lab) == (["3", "3"], "warm: torch")
