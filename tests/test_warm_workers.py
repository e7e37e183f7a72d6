"""Workers that come from multiprocessing's fork server start warm, and see what cold ones would."""

import json

import pytest
from lab import until

SCRIPT = """
import json, multiprocessing, os, resource, sys
import library, mine

def look(queue):
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    print("from a worker", flush=True)
    env = {name: value for name, value in os.environ.items() if name != "MASTER_PORT"}
    seen = [library.READ, mine.VALUE, hasattr(library, "PATCH"), os.getcwd(), sys.argv, sys.path, limit]
    queue.put([library.PID in (os.getpid(), os.getppid()), [*seen, os.umask(0), __name__, env]])

if __name__ == "__main__":
    library.PATCH = 1
    exec(sys.argv[1])
    context = multiprocessing.get_context("forkserver")
    queue = context.SimpleQueue()
    worker = context.Process(target=look, args=[queue])
    worker.start()
    found = queue.get()
    worker.join()
    print(json.dumps(found))
"""


@pytest.fixture(autouse=True)
def script(lab):
    source = "import os\nPID = os.getpid()\nREAD = os.environ.get('READ'), os.environ.setdefault('SET', 'a')"
    lab.write(lab.site / "library.py", source)
    lab.write("mine.py", "VALUE = 'first'")
    lab.write("train.py", SCRIPT)
    lab.run("train", ".", "--", "pass")


def launch(lab, option, action):
    """Whether the worker or its server imported the library again, and what the worker saw."""
    printed, found = lab.run("train", ".", option, "--", action).stdout.splitlines()
    assert printed == "from a worker"
    return json.loads(found)


@pytest.mark.parametrize(
    ("action", "is_warm"),
    [
        ("pass", True),
        ("os.environ['OTHER'] = '1'; os.chdir('/'); sys.path.append('/more')", True),
        ("files = [open(os.devnull) for _ in range(40)]", True),
        ("os.environ['READ'] = 'later'", False),
        ("os.environ['SET'] = 'b'", False),
        ("os.environ['PYTHONHASHSEED'] = '1'", False),
        ("os.umask(0o77)", False),
        ("resource.setrlimit(resource.RLIMIT_NOFILE, (500, 500))", False),
        ("os.close(0); os.open(os.devnull, os.O_RDONLY)", True),
    ],
)
def test_a_worker_sees_what_a_cold_one_would(lab, action, is_warm):
    _, cold = launch(lab, "--cold", action)
    assert launch(lab, "--max-restarts=1", action) == [not is_warm, cold]


def test_a_worker_gets_the_snapshots_code(lab):
    wait = "open('up', 'w')\nwhile not os.path.exists('go'): __import__('time').sleep(0.05)"
    front = lab.launch("train", ".", "--max-restarts=1", "--", wait)
    until((lab / "up").exists)
    lab.write("mine.py", "VALUE = 'edited'")
    lab.write("go")
    assert front.wait(60) == 0
    imported_again, seen = json.loads(lab.output("out").splitlines()[1])
    assert not imported_again and seen[1] == "first"


def test_a_copy_that_is_never_needed_ends_with_its_rank(lab):
    lab.run("train", ".", "--max-restarts=1", "--", "sys.exit()")
    assert not lab.survivors()


@pytest.mark.torch
def test_a_data_loader_gives_the_same_batches(lab):
    source = """
        import random, torch
        class Noise:
            def __len__(self): return 4
            def __getitem__(self, index): return torch.rand(1).item() + random.random()
        if __name__ == "__main__":
            torch.manual_seed(0)
            loader = torch.utils.data.DataLoader(Noise(), num_workers=2, multiprocessing_context="forkserver")
            print([batch.item() for _ in range(2) for batch in loader])
        """
    lab.write("train.py", source)
    cold = lab.run("train", ".").stdout
    assert lab.run("train", ".", "--max-restarts=1").stdout == cold != ""
