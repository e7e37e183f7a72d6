"""Public repositories, unchanged, from the clones in $BENCH_CLONES."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path

from harness import Bench, compare, row

PUBLIC = str(Path(sys.prefix).with_name("public") / "bin" / "python")
# The script, its words, and what it prints after a step.
SCRIPTS = {
    "examples/mnist/main.py": ("--dry-run --epochs 1", "Train Epoch"),
    "pytorch-image-models/train.py": (
        "--data-dir images --model resnet10t --img-size 32 -b 8 -j 1 --epochs 1 --device cpu --output T",
        "Train: 0",
    ),
    "transformers/examples/pytorch/language-modeling/run_clm.py": (
        "--model_name_or_path gpt --train_file text.txt --block_size 16 --do_train --max_steps 2 "
        "--logging_steps 1 --use_cpu --report_to none --output_dir output_of_clm",
        "'loss'",
    ),
    "lightning-hydra-template/src/train.py": (
        "callbacks=none paths.data_dir=../data test=false +trainer.max_steps=1 +trainer.limit_val_batches=0",
        "`max_steps=1` reached",
    ),
}


def repositories(bench: Bench) -> None:
    if "BENCH_CLONES" not in os.environ:
        row("public repositories", "not run", "BENCH_CLONES is not set")
        return
    # pytorch/examples reads ../data.
    maker, bench.folder = bench.folder / "public_data.py", bench.folder / "data"
    bench.run(PUBLIC, maker)
    bench.env.update(PYTHONUNBUFFERED="1", HF_HUB_OFFLINE="1", HF_HOME=str(bench.folder / ".hub"))
    for name, (words, sign) in SCRIPTS.items():
        _measure(bench, name, [os.path.join(os.environ["BENCH_CLONES"], name), *words.split()], sign)


def _measure(bench: Bench, name: str, words: list[str], sign: str) -> None:
    def first_step(command: list[object]) -> float:
        bench.remove("output_of_clm")
        started = time.time()
        with bench.running(*command) as process:
            bench.await_output(sign, 1)
            seconds = time.time() - started
            process.wait()
        return seconds

    with bench.kept_warm([PUBLIC, "-m", "mimtrain", "train", words[0], "--", *words[1:]]) as ours:
        samples = bench.paired({"": ours, "plain python": [PUBLIC, *words]}, first_step, 3)
    compare(f"kept, one process, {name.partition('/')[0]}", samples, float)
