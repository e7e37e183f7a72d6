"""Commands that start no training, on real packages and on large inputs."""

from __future__ import annotations

import json
import sys

from harness import PYTHON, Bench, alone, compare

WITH_MMDET = {"PYTHONPATH": f"{sys.prefix}/mmdet"}
DRY_RUN = ["mimtrain", "train", "mmdet", "mask-rcnn_r50_fpn_1x_coco", "--dry-run"]


def _time(bench: Bench, title: str, *argv: object, env: dict[str, str] = {}) -> None:  # noqa: B006
    bench.run(*argv, env=env)
    alone(title, [1000 * bench.run(*argv, env=env).seconds for _ in range(bench.rounds)], "ms")


def _completion(bench: Bench, title: str, words: str) -> None:
    env = {"_MIMTRAIN_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    _time(bench, title, "mimtrain", env=env)
    assert bench.output().startswith("plain,")


def against_mim(bench: Bench) -> None:
    bench.env.update(WITH_MMDET)
    for title, command in {
        "`--help`": ["mimtrain", "--help"],
        "dry run among mmdet's configs": DRY_RUN,
    }.items():
        bench.run(*command)
        samples = bench.paired(
            {"mimtrain": command, "`mim --help`": ["mim", "--help"]}, rounds=3 * bench.rounds
        )
        compare(title, samples)


def checks(bench: Bench) -> None:
    source = """
import time
from mimtrain.codebase.config_file import read_config
from mimtrain.plan import job
from mimtrain.settings import make_request
found = job.prepare(make_request("train", "mmpretrain", "resnet50_8xb32_in1k", [], {"no_check": True}))
started = time.perf_counter()
read_config(found.config)
job._check(found)
print("CHECKS", 1000 * (time.perf_counter() - started))
"""
    samples = [bench.run(*PYTHON, "-c", source).values("CHECKS")[0] for _ in range(bench.rounds)]
    alone("the checks before a launch, mmpretrain", samples, "ms")


def finding(bench: Bench) -> None:
    bench.env.update(WITH_MMDET)
    _time(bench, "`list`", "mimtrain", "list")
    _time(bench, "`configs mmdet`", "mimtrain", "configs", "mmdet")
    unseen = [{"XDG_CACHE_HOME": str(bench.folder / f"cache-{number}")} for number in range(bench.rounds)]
    first = [1000 * bench.run("mimtrain", "configs", "mmdet", env=env).seconds for env in unseen]
    alone("`configs mmdet`, the first time", first, "ms")
    _completion(bench, "completing one of mmdet's configs", "mimtrain train mmdet ma")
    _time(
        bench,
        "dry run through the API",
        *PYTHON,
        "-c",
        "import mimtrain; mimtrain.train('mmdet', 'yolox_s_8xb8-300e_coco', dry_run=True)",
    )


def many_configs(bench: Bench) -> None:
    for number in range(10_000):
        path = bench.folder / f"big/configs/family_{number % 100}/model_{number}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("lr: 0.1\n")
    script = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--config')\n"
    (bench.folder / "big/train.py").write_text(script)
    _time(bench, "dry run among 10,000 configs", "mimtrain", "train", "./big", "model_9999", "--dry-run")
    _time(bench, "`configs` of 10,000", "mimtrain", "configs", "./big")
    _completion(bench, "completing among 10,000 configs", "mimtrain train ./big model_9")
    miss = bench.run("mimtrain", "train", "./big", "modle_9999", check=False)
    alone("a mistyped name among 10,000 configs", [1000 * miss.seconds], "ms")


def many_runs(bench: Bench) -> None:
    bench.run("mimtrain", "train", "trial.py")
    (first,) = bench.folder.glob(".mimtrain/runs/2*")
    record = (first / "run.json").read_text()
    for number in range(9_999):
        folder = first.with_name(f"200101-000000-{number:04x}")
        folder.mkdir()
        (folder / "run.json").write_text(record.replace(first.name, folder.name))
    _time(bench, "`runs` of 10,000", "mimtrain", "runs")
    _time(bench, "`runs --json` of 10,000", "mimtrain", "runs", "--json")
    _time(bench, "`show` among 10,000 runs", "mimtrain", "show")
    _completion(bench, "completing among 10,000 runs", "mimtrain show 200101-000000-1")


def long_scalars(bench: Bench) -> None:
    for lines in (100_000, 1_000_000):
        bench.run("mimtrain", "train", "scalars.py", "--output-dir", lines, "--lines", lines)
        sample = bench.run("mimtrain", "show", "--json")
        assert json.loads(sample.output)["step"] == lines
        alone(f"`show` with {lines:,} lines of scalars", [sample.seconds])
