"""What a snapshot adds to a launch."""

from __future__ import annotations

import shutil
import sys
import time

from harness import Bench, alone

TRAIN = ["mimtrain", "train", "trial.py"]


def _added(bench: Bench, is_first: bool) -> list[float]:
    def seconds(options: list[str]) -> float:
        if is_first:
            bench.remove(".mimtrain")
        return bench.run(*TRAIN, *options).seconds

    samples = bench.paired({"with": [], "without": ["--no-snapshot"]}, seconds, 3 * bench.rounds)
    return [frozen - plain for frozen, plain in zip(*samples.values())]


def checkout(bench: Bench) -> None:
    # The wheel's .mim folder has the checkout's configs and tools.
    package = f"{sys.prefix}/mmdet/mmdet"
    shutil.copytree(package, bench.folder / "mmdet", ignore=shutil.ignore_patterns(".mim"))
    shutil.copytree(f"{package}/.mim", bench.folder, dirs_exist_ok=True)
    time.sleep(3)  # files this young are read each time
    alone("what a first snapshot of mmdetection adds", _added(bench, is_first=True))
    bench.run(*TRAIN)
    alone("what a later one adds", _added(bench, is_first=False))


def data_beside_code(bench: Bench) -> None:
    for folder in range(1000):
        (bench.folder / f"photos/{folder}").mkdir(parents=True)
        for number in range(1000):
            (bench.folder / f"photos/{folder}/{number}.jpg").touch()
    alone("what a snapshot adds beside a million data files", _added(bench, is_first=False))
