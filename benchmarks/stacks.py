"""Hugging Face, Lightning and Hydra, with and without a kept server."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Mapping, NamedTuple

from harness import CODEBASES, Bench, Sample, alone, compare
from starting import _mmpretrain_script

STACKS = str(Path(sys.prefix).with_name("stacks") / "bin" / "python")
RATES = [f"0.0{step:02}" for step in range(1, 17)]


class Script(NamedTuple):
    python: str
    words: list[str]
    ranks_word: str = ""  # what the others must add for several ranks

    def ours(self, *options: object) -> list[object]:
        return [self.python, "-m", "mimtrain", "train", *self.words, *options]

    def plain(self) -> list[object]:
        return [self.python, *self.words]

    def torchrun(self, ranks: int, *options: str) -> list[object]:
        torchrun = ["env", "ACCELERATE_USE_CPU=true", self.python, "-m", "torch.distributed.run"]
        return [*torchrun, f"--nproc_per_node={ranks}", *options, *self._words(ranks)]

    def accelerate(self, ranks: int) -> list[object]:
        launch = [self.python, "-m", "accelerate.commands.launch", "--multi_gpu", "--gpu_ids=all"]
        return [*launch, f"--num_processes={ranks}", *self._words(ranks)]

    def _words(self, ranks: int) -> list[str]:
        return [*self.words, *self.ranks_word.format(ranks).split()]


TRAINER = "--max_steps 8 --save_steps 2 --eval_strategy steps --eval_steps 8 --use_cpu --report_to none"
TORCH = Script(sys.executable, ["ddp.py"])
VARIABLE = Script(sys.executable, ["sets_variable.py"])
LIGHTNING = Script(STACKS, ["lit.py", "fit", "--config", "fit.yaml"], "--trainer.devices={}")
HYDRA = Script(STACKS, ["composed.py"], "trainer.devices={}")
HUGGING_FACE = Script(STACKS, ["hf.py", *TRAINER.split()])
FRAMEWORKS = {"LightningCLI": LIGHTNING, "Hydra": HYDRA, "Hugging Face": HUGGING_FACE}


def _prepare(bench: Bench) -> None:
    shutil.copytree(CODEBASES / "stacks", bench.folder, dirs_exist_ok=True)
    bench.env["PYTHONPATH"] = str(bench.folder)  # for the custom_imports of mmpretrain's config


def _first_steps(bench: Bench, title: str, commands: Mapping[str, list[object]]) -> None:
    def afresh(command: list[object]) -> Sample:
        bench.remove("trainer_output*", "lightning_logs", "outputs", "work_dirs")
        return bench.run(*command)

    compare(title, bench.paired(commands, afresh), "first_step")


def kept(bench: Bench) -> None:
    _prepare(bench)
    mmpretrain = Script(sys.executable, [str(_mmpretrain_script()), "tiny_mmpretrain_ddp.py"])
    for title, script in {"torch": TORCH, **FRAMEWORKS, "mmpretrain": mmpretrain}.items():
        with bench.kept_warm(script.ours()) as ours:
            _first_steps(bench, f"kept, one process, {title}", {"": ours, "plain python": script.plain()})


def kept_ranks(bench: Bench) -> None:
    _prepare(bench)
    for title, script in {"torch": TORCH, "LightningCLI": LIGHTNING}.items():
        with bench.kept_warm(script.ours("--nproc=2")) as ours:
            others = {"torchrun": script.torchrun(2), "accelerate": script.accelerate(2)}
            _first_steps(bench, f"kept, 2 ranks, {title}", {"": ours, **others})


def kept_cost(bench: Bench) -> None:
    source = "import torch, time\nprint('FIRST_STEP', time.time())\n"
    (bench.folder / "only_imports.py").write_text(source)
    with bench.kept_warm(Script(sys.executable, ["only_imports.py"]).ours()) as ours:
        seconds = [bench.run(*ours).first_step for _ in range(3 * bench.rounds)]
    alone("kept, to the line after `import torch`", seconds)


def not_kept(bench: Bench) -> None:
    _prepare(bench)
    for title, script in {**FRAMEWORKS, "a script that sets a variable": VARIABLE}.items():
        bench.run(*script.ours("--nproc=4"))
        _first_steps(
            bench, f"4 ranks, {title}", {"": script.ours("--nproc=4"), "torchrun": script.torchrun(4)}
        )


def first_launch(bench: Bench) -> None:
    _prepare(bench)
    worst = Script(sys.executable, ["unforeseeable.py"])
    for title, script in {"Hugging Face": HUGGING_FACE, "a script that cannot start warm": worst}.items():
        forgetful = [
            "sh",
            "-c",
            'rm -rf "$XDG_CACHE_HOME/mimtrain"; exec "$@"',
            "-",
            *script.ours("--nproc=2"),
        ]
        _first_steps(
            bench, f"very first launch, 2 ranks, {title}", {"": forgetful, "torchrun": script.torchrun(2)}
        )
    _first_steps(bench, "its next launches", {"": worst.ours("--nproc=2"), "torchrun": worst.torchrun(2)})


def changed_value(bench: Bench) -> None:
    """The launch at which a computed variable, the same in all ranks, is no longer what was learned."""

    def after_steady_launches(command: list[object]) -> Sample:
        bench.remove(".cache/mimtrain")
        for _ in range(2 if "mimtrain" in command else 0):
            bench.run(*command, env={"SETTING": "old"})
        return bench.run(*command, env={"SETTING": "new"})

    script = Script(sys.executable, ["unforeseeable.py"])
    commands = {"": script.ours("--nproc=2"), "torchrun": script.torchrun(2)}
    compare(
        "a computed variable has changed, 2 ranks",
        bench.paired(commands, after_steady_launches),
        "first_step",
    )


def one_process(bench: Bench) -> None:
    _prepare(bench)
    for title, script in {"torch": TORCH, **FRAMEWORKS}.items():
        _first_steps(bench, f"one process, {title}", {"": script.ours(), "plain python": script.plain()})


def recovery(bench: Bench) -> None:
    def to_next_step(command: list[object]) -> float:
        bench.remove("crashed", "trainer_output*", "lightning_logs")
        sample = bench.run(*command, env={"CRASH_AT": "5"})
        return max(sample.values("FIRST_STEP")) - sample.values("CRASH")[0]

    _prepare(bench)
    for title, script in {"LightningCLI": LIGHTNING, "Hugging Face": HUGGING_FACE}.items():
        torchrun = script.torchrun(2, "--max-restarts=1", "--standalone")
        commands = {
            "": script.ours("--nproc=2", "--max-restarts=1"),
            "torchrun with a new store": ["env", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1", *torchrun],
        }
        compare(f"crash to next step, 2 ranks, {title}", bench.paired(commands, to_next_step), float)


def short_trials(bench: Bench) -> None:
    def afresh(command: list[object]) -> Sample:
        bench.remove("W", ".mimtrain", "multirun")
        return bench.run(*command)

    def xargs(script: Script, words: str) -> dict[str, list[object]]:
        each = f"env OMP_NUM_THREADS=1 {shlex.join(map(str, script.plain()))} {words}"
        cores = len(os.sched_getaffinity(0))
        return {"xargs -P": ["sh", "-c", f"printf '%s\\n' {' '.join(RATES)} | xargs -P {cores} -I@ {each}"]}

    _prepare(bench)
    for title, key, others in [
        ("LightningCLI", "model.lr", xargs(LIGHTNING, "--model.lr=@ --trainer.default_root_dir=W/@")),
        ("Hugging Face", "learning_rate", xargs(HUGGING_FACE, "--learning_rate=@ --output_dir=W/@")),
        ("Hydra", "model.lr", {"--multirun": [*HYDRA.plain(), "-m", f"model.lr={','.join(RATES)}"]}),
    ]:
        script = FRAMEWORKS[title]
        grid = ["gridsearch", *script.words, "-S", f"--{key} {' '.join(RATES)}", "--work-dir", "W"]
        ours: list[object] = [script.python, "-m", "mimtrain", *grid]
        compare(f"16 short trials, {title}", bench.paired({"": ours, **others}, afresh, 2))
        if script is HYDRA:  # its peer too imports only once
            bench.remove("W", ".mimtrain")  # or the sweep is done, and starts no server
            with bench.kept_warm(ours) as kept_ours:
                samples = bench.paired({"": kept_ours, **others}, afresh, 2)
            compare(f"16 short trials, kept, {title}", samples)
