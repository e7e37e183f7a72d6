"""Runs commands in a scratch folder, in alternating rounds, and prints what it measured as table rows."""

from __future__ import annotations

import os
import re
import runpy
import shutil
import statistics
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, NamedTuple

import psutil

HERE = Path(__file__).parent
CODEBASES = HERE.parent / "tests" / "codebases"
marked_processes = runpy.run_path(str(HERE.parent / "tests" / "marked.py"))["marked_processes"]
PYTHON = [sys.executable]
TORCHRUN = [*PYTHON, "-m", "torch.distributed.run"]
NOT_THE_USERS = re.compile(r"MIMTRAIN_|OMP_|PYTHON(PATH|UNBUFFERED|DONTWRITE)")


class Sample(NamedTuple):
    started: float
    ended: float
    code: int
    output: str

    @property
    def seconds(self) -> float:
        return self.ended - self.started

    def values(self, word: str) -> list[float]:
        """The last number of each line that has the word."""
        return [float(value) for value in re.findall(rf"{word}\b[^\n]*?([\d.]+)(?= *$)", self.output, re.M)]

    @property
    def first_step(self) -> float:
        """Seconds until the last rank reached it."""
        return max(self.values("FIRST_STEP")) - self.started


class Bench:
    def __init__(self, folder: Path, rounds: int) -> None:
        self.folder = folder
        self.rounds = rounds
        self.mark = uuid.uuid4().hex
        self.env = {name: value for name, value in os.environ.items() if not NOT_THE_USERS.match(name)}
        self.env.update(BENCH_MARK=self.mark, CUDA_VISIBLE_DEVICES="", XDG_CONFIG_HOME=str(folder))
        self.env["XDG_CACHE_HOME"] = self.env["XDG_STATE_HOME"] = str(folder / ".cache")
        self.env["MIMTRAIN_REUSE_WORK_DIR"] = "1"  # as the others do
        self.env["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
        shutil.copytree(HERE / "scripts", folder, dirs_exist_ok=True)
        shutil.copytree(CODEBASES / "configs", folder, dirs_exist_ok=True)

    @contextmanager
    def running(self, *argv: object, env: Mapping[str, str] = {}, **more: Any) -> Iterator[psutil.Popen]:
        """Whatever the command leaves behind is killed afterwards."""
        with (self.folder / "output").open("w") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **more}
            words, env = list(map(str, argv)), {**self.env, **env}
            process = psutil.Popen(words, cwd=self.folder, env=env, start_new_session=True, **options)
        try:
            yield process
        finally:
            for left in self.processes():
                with suppress(psutil.Error):
                    left.kill()

    @contextmanager
    def kept_warm(self, command: list[object], **more: Any) -> Iterator[list[object]]:
        """The command, with a server kept for it that has seen it run."""
        unmarked = ["env", "BENCH_MARK=", f"XDG_CACHE_HOME={self.folder / '.kept'}"]
        try:
            for _ in range(2):
                self.run(*unmarked, "MIMTRAIN_KEEP_WARM=10", *command, **more)
                time.sleep(3)  # it loads what it has learned
            yield [*unmarked, *command]
        finally:
            self.run(*unmarked, "mimtrain", "warm", "--stop")

    def output(self) -> str:
        return (self.folder / "output").read_text(errors="replace")

    def run(self, *argv: object, check: bool = True, timeout: int = 0, **more: Any) -> Sample:
        limit = ["timeout", "-s", "KILL", timeout] if timeout else []
        started = time.time()
        with self.running(*limit, *argv, **more) as process:
            code = os.waitstatus_to_exitcode(os.waitpid(process.pid, 0)[1])
            ended = time.time()
        if check and code:
            sys.exit(f"{argv} exited with {code}:\n{self.output()[-3000:]}")
        return Sample(started, ended, code, self.output())

    def processes(self) -> list[psutil.Process]:
        return list(marked_processes("BENCH_MARK", self.mark))

    def await_output(self, word: str, count: int) -> None:
        deadline = time.monotonic() + 100
        while self.output().count(word) < count:
            if time.monotonic() > deadline:
                sys.exit(f"waited in vain for {word}:\n{self.output()[-3000:]}")
            time.sleep(0.01)

    def remove(self, *patterns: str) -> None:
        for path in [path for pattern in patterns for path in self.folder.glob(pattern)]:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def paired(
        self, commands: Mapping[str, Any], measure: Callable[[Any], Any] | None = None, rounds: int = 0
    ) -> dict[str, list[Any]]:
        """Each round runs every command once, in an order that alternates."""
        samples: dict[str, list[Any]] = {name: [] for name in commands}
        for number in range(rounds or self.rounds):
            for name in list(commands)[:: -1 if number % 2 else 1]:
                samples[name].append(measure(commands[name]) if measure else self.run(*commands[name]))
        return samples


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def alone(title: str, values: list[float], unit: str = "s") -> None:
    row(title, f"{statistics.median(values):.3g} {unit}", "")


def compare(title: str, samples: Mapping[str, list[Any]], read: Any = "seconds", unit: str = "s") -> None:
    """The first entry is mimtrain. A ratio is the median, over the rounds, of the other's value over ours."""
    get = read if callable(read) else lambda sample: getattr(sample, read)
    (_, ours), *others = ((name, list(map(get, found))) for name, found in samples.items())
    cells = []
    for name, theirs in others:
        ratio = statistics.median(other / own for other, own in zip(theirs, ours))
        cells.append(f"{name} {statistics.median(theirs):.3g} {unit} ({ratio:.3g}x)")
    row(title, f"{statistics.median(ours):.3g} {unit}", ", ".join(cells))
