"""A folder and an environment of its own, in which a test runs mimtrain as a user would."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
from marked import marked_processes

TESTS = Path(__file__).parent
ROOT = TESTS.parent
FOREIGN = re.compile(r"MIMTRAIN_|SLURM|SBATCH_|OMP_|PYTHON(PATH|UNBUFFERED|DONTWRITE)|PYTEST_|COLUMNS")


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


class Lab:
    def __init__(self, folder):
        self.folder = folder / "launch"
        self.site = folder / "site-packages"
        self.folder.mkdir(parents=True)
        self.site.mkdir()
        self.python = sys.executable
        self.mark = uuid.uuid4().hex
        self.env = {name: value for name, value in os.environ.items() if not FOREIGN.match(name)}
        self.env.update(
            LAB_MARK=self.mark, MIMTRAIN_MACHINE=self.mark, CUDA_VISIBLE_DEVICES="", PYTHONPATH=str(self.site)
        )
        self.env.update({f"XDG_{kind}_HOME": str(folder / kind) for kind in ("CONFIG", "STATE", "CACHE")})

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, text=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    def script(self, name, to=None):
        """Copies one of tests/scripts here."""
        return self.write(to or name, (TESTS / "scripts" / name).read_bytes())

    def install(self, module="toy", distribution="toy", tools=".mim/tools", configs=("c.py",)):
        """Lays out a codebase as pip would from a wheel."""
        self.write(self.site / module / "__init__.py", "raise SystemExit('the codebase was imported')")
        self.write(self.site / f"{distribution.replace('-', '_')}-1.0.dist-info/top_level.txt", module)
        if tools:
            self.script("probe.py", self.site / module / tools / "train.py")
            for name in configs:
                self.write((self.site / module / tools).parent / "configs" / name, "a = 1")
        return self.site / module

    def start(self, *argv, env=None, **options):
        """Any command; its output goes to the files `out` and `err` unless told otherwise."""
        with open(self.site.parent / "out", "w") as out, open(self.site.parent / "err", "w") as err:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, **options}
            return subprocess.Popen(
                list(map(str, argv)), cwd=self.folder, env=self._env(env), start_new_session=True, **options
            )

    def launch(self, *args, **options):
        return self.start(self.python, "-m", "mimtrain", *args, **options)

    def output(self, stream="err"):
        return (self.site.parent / stream).read_text()

    def _env(self, changes):
        return {name: value for name, value in {**self.env, **(changes or {})}.items() if value is not None}

    def call(self, *argv, code=0, env=None, **options):
        options = {"cwd": self.folder, "input": "", "text": True, "timeout": 240, **options}
        done = subprocess.run(list(map(str, argv)), env=self._env(env), capture_output=True, **options)
        assert code is None or done.returncode == code, f"{done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def run(self, *args, **options):
        return self.call(self.python, "-m", "mimtrain", *args, **options)

    def api(self, source, **options):
        return self.call(self.python, "-c", "import mimtrain\n" + textwrap.dedent(source), **options)

    def refusal(self, *args, **options):
        message = self.run(*args, code=2, **options).stderr
        assert "Traceback" not in message
        return message

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def probe(self, *args, **options):
        return probes(self.run(*args, **options).stdout)

    def ended(self, *run, seconds=60):
        def shown():
            found = self.json("show", *run)
            return found["state"] not in ("pending", "running") and found

        return until(shown, seconds)

    def await_ranks(self, count):
        """Those of faulty.py, with their handlers set."""
        until(lambda: all((self / f"pid-{rank}").exists() for rank in range(count)))

    def processes(self):
        return marked_processes("LAB_MARK", self.mark)

    def survivors(self, seconds=30):
        with suppress(AssertionError):
            until(lambda: not self.processes(), seconds)
        return self.processes()

    def queue(self):
        if "SLURM_CONF" not in self.env:
            return []
        return self.call("squeue", "-h", "-o", "%i").stdout.split()

    def close(self):
        """Returns what was left behind, having ended it."""
        with suppress(AssertionError):
            until(lambda: not self.queue(), 30)
        left = self.queue()
        if left:
            self.call("scancel", *left)
        for process in self.survivors():
            with suppress(psutil.Error):
                left.append(process.cmdline())
                process.kill()
        return left


def probes(output):
    found = [json.loads(line[6:]) for line in output.splitlines() if line.startswith("PROBE ")]
    return sorted(found, key=lambda probe: probe["env"].get("RANK", ""))


def checksums(output):
    return re.findall(r"(?:checksum |sum=)(\S+)", output)


def mpirun(flavour):
    return shutil.which(f"mpirun.{flavour}")


def two_ranks(launcher):
    """The options for each launcher, or flavour of one. `none` has one rank."""
    if launcher in ("openmpi", "mpich"):
        return ["-l", "mpi", "--mpirun", mpirun(launcher), "--nproc", "2"]
    return {"none": [], "slurm": ["-l", "slurm", "-G", "2", "-g", "1"]}.get(
        launcher, ["-l", launcher, "--nproc", "2"]
    )
