"""Ordinary scripts, dialect files, and scripts of our own with the contracts of three CUDA-only codebases."""

import json
import shlex
import textwrap

import pytest
import yaml
from lab import probes

from mimtrain.codebase.dialect import BUILT_IN, KEYS, built_in_names, stated_keys


def script(*declarations):
    adding = "".join(f"parser.add_argument({text})\n" for text in declarations)
    return f"import argparse\nparser = argparse.ArgumentParser()\n{adding}parser.parse_args()\n"


def words(lab, *args):
    """The script's own, for the first command."""
    command = shlex.split(lab.run(*args, "--dry-run").stdout.replace(f"{lab.folder}/", "").splitlines()[0])
    return " ".join(command[command.index("train.py") + 1 :])


@pytest.mark.parametrize("flag", ["config", "--config", "--cfg", "-opt", "--config_file"])
def test_how_a_script_takes_its_config(lab, flag):
    lab.write("train.py", script(repr(flag)))
    lab.write("configs/deep/kd.yaml", "a: 1")
    assert words(lab, "train", ".", "kd") == f"{flag} configs/deep/kd.yaml".replace(
        "config ", "", flag == "config"
    )


SUBCOMMAND = script("'--config'") + "fit = commands.add_parser('fit')\nfit.add_argument('--device')"
CLICK = "import click\n@click.option('--cfg', 'path')\n@click.option('--gpus', type=int)\ndef main(): pass"


@pytest.mark.parametrize(
    ("source", "given", "expected"),
    [
        (script("'--config', action='append'"), "c.yaml --config b", "--config c.yaml --config b"),
        (script("'--config', nargs='+'"), "c.yaml --config b", "--config c.yaml b"),
        (script("'model'", "'config'"), "c.yaml resnet", "resnet c.yaml"),
        (script("'model'", "'config'"), "resnet c.yaml", "resnet c.yaml"),
        (script("'data'", "'--config'"), "images", "images"),
        (SUBCOMMAND, "c.yaml fit", "--config c.yaml fit --device cpu"),
        (script("'--rank', default=8", "'--world_size'"), "", ""),
        (script("'--port', help='for visdom'"), "--nproc=2", ""),
        (script("'--port', help='of the master'"), "--nproc=2 --port=2345", "--port 2345"),
        (CLICK, "c.yaml -l none --gpus=2", "--gpus 2 --cfg c.yaml"),
        ("from opts import parse\nparse()", "c.yaml", "--cfg c.yaml"),
    ],
)
def test_arguments_go_where_the_script_takes_them(lab, source, given, expected):
    lab.write("train.py", source)
    lab.write("opts.py", "def parse():\n" + textwrap.indent(script("'--cfg'"), "    "))
    lab.write("c.yaml", "a: 1")
    assert words(lab, "train", ".", *given.split()) == expected


def test_a_rank_flag_that_another_module_reads(lab):
    lab.write(
        "train.py",
        script("'--local_rank'") + "import os, sys\nprint(sys.argv[1], 'LOCAL_RANK' in os.environ)",
    )
    assert "--local_rank=1 True" in lab.run("train", ".", "-l", "spawn", "--nproc=2").stdout


def test_a_rewritten_config_changes_only_what_was_named(lab):
    lab.write(
        "train.py", script("'--config', default='c.yaml'") + "print(open(parser.parse_args().config).read())"
    )
    lab.write("mimtrain.toml", "overrides = 'rewrite'")
    assert "Give CONFIG" in lab.refusal("train", ".", "--cfg-options", "lr=1")
    lab.write("c.yaml", "a: &x {p: 0.1}\nb: *x\nlr: 1e-3\nname: x\nsizes: [1]")
    done = lab.run("train", ".", "--cfg-options=a.p=.5", "lr=1e-5", "name=007", "sizes=(2, 3)")
    expected = {"a": {"p": 0.5}, "b": {"p": 0.1}, "lr": 1e-5, "name": "007", "sizes": [2, 3]}
    assert yaml.safe_load(done.stdout) == expected


def test_a_module_in_a_src_layout(lab):
    lab.write("src/pkg/train.py", "print(__spec__.name)")
    lab.write("mimtrain.toml", "module = 'pkg.train'")
    assert lab.run("train", ".").stdout == "pkg.train\n"


def test_nothing_is_added_on_a_guess(lab):
    lab.write("train.py", script("'--recipe'"))
    lab.write("c.toml")
    assert 'config = "--config"' in lab.refusal("train", ".", "c.toml")
    lab.write("mimtrain.toml", 'config = "--recipe"')
    assert words(lab, "train", ".", "c.toml") == "--recipe c.toml"
    assert "overrides" in lab.refusal("gridsearch", ".", "c.toml", "-S", "--lr 1")


@pytest.mark.parametrize(
    ("style", "declared", "given", "expected"),
    [
        ("flag", "'--set', nargs='+'", ["--set", "a=1"], "--set a=1 b.c=2"),
        ("repeated", "'--set', action='append'", ["--set", "a=1"], "--set a=1 --set b.c=2"),
        ("pairs", "'rest', nargs=argparse.REMAINDER", ["a", "1"], "a 1 b.c 2"),
        ("assignments", "'rest', nargs='*'", ["a=1"], "a=1 b.c=2"),
        ("flags", "'--b.c'", [], "--b.c 2"),
    ],
)
def test_override_styles(lab, style, declared, given, expected):
    lab.write("train.py", script("'--cfg'", declared))
    lab.write("c.yaml", "b: {c: 1}")
    lab.write("d.toml", f"overrides = '{style}'\nshared_work_dir = true")
    found = words(lab, "gridsearch", ".", "c.yaml", "--dialect=d.toml", "-S", "--b.c 2", *given)
    assert found.replace("--cfg c.yaml", "").strip() == expected


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("confg = '--c'", "Did you mean config"),
        ("checkpoints = '*.pt'", "`checkpoints` has the wrong type"),
        ("overrides = 'pair'", "Did you mean pairs"),
        ("rank_args = ['{rnak}']", "Did you mean rank"),
        ("extends = 'mmlab'", "openmmlab"),
        ("checkpoints = ['**.pt']", "`checkpoints` has the pattern"),
        ("scalars = ['.']", "`scalars` has the pattern"),
    ],
)
def test_a_wrong_dialect(lab, toy, text, complaint):
    message = lab.refusal("train", "toy", "c", "--dialect", lab.write("d.toml", text))
    assert complaint in message
    assert "d.toml" in message


def test_a_package_ships_its_own_dialect_with_a_module_as_its_entry(lab):
    package = lab.install(tools=None)
    lab.write(package / "__init__.py")
    lab.script("probe.py", package / "fit.py")
    lab.write(package / "mimtrain.toml", "module = 'toy.fit'\nconfig = 'none'\nrank_env = {ME = 'r{rank}'}")
    assert [probe["env"]["ME"] for probe in lab.probe("train", "toy", "-l", "spawn", "-G2")] == ["r0", "r1"]


def test_every_key_is_documented():
    from lab import ROOT

    page = (ROOT / "docs/own-codebase.md").read_text()
    assert [key for key in KEYS if f"`{key}`" not in page] == []


def test_mindspore_ranks_have_folders_devices_and_valid_paths(lab):
    lab.script("probe.py", "train.py")
    lab.write("data/a.txt")
    args = ["train", ".", "--dialect=mindspore", "--devices=2,5", "--", "--data=data/a.txt", "--up", "../x"]
    first, second = lab.probe(*args), lab.probe(*args)
    assert [[p["env"][name] for name in ("RANK_SIZE", "RANK_ID", "DEVICE_ID")] for p in first] == [
        ["2", "0", "2"],
        ["2", "1", "5"],
    ]
    assert len({probe["cwd"] for probe in first + second}) == 4
    assert all((lab / probe["cwd"] / "data/a.txt").exists() for probe in first)
    assert first[0]["argv"][2:] == ["--data=data/a.txt", "--up", str(lab.folder.parent / "x")]


@pytest.mark.torch
def test_two_waveglow_jobs_at_once(lab):
    lab.script("like_waveglow.py", "train.py")
    config = {
        "train_config": {"output_directory": "a", "checkpoint_path": ""},
        "dist_config": {"dist_url": ""},
    }
    original = lab.write("config.json", json.dumps(config)).read_text()
    lab.env["CUDA_VISIBLE_DEVICES"] = "0,1,2,3"
    other = lab.launch(
        "train", ".", "config", "--devices=2,3", "--cfg-options", "train_config.output_directory=b"
    )
    mine = probes(lab.run("train", ".", "config", "--devices=0,1").stdout)
    assert other.wait(120) == 0
    found = [*mine, *probes(lab.output("out"))]
    assert [(p["rank"], p["env"]["CUDA_VISIBLE_DEVICES"]) for p in found] == [(0, "0,1"), (0, "2,3")]
    assert found[0]["url"] != found[1]["url"]
    assert (lab / "config.json").read_text() == original
    assert probes(lab.run("resume").stdout)[0]["from"].endswith("/waveglow_1")


def test_diffwave_is_told_to_find_its_own_checkpoint(lab):
    lab.write(
        "train.py",
        """
        import argparse, json, os
        parser = argparse.ArgumentParser()
        for flag in ("--config", "--rank", "--group_name"):
            parser.add_argument(flag)
        config = json.load(open(parser.parse_args().config))
        dist_config, settings = config["dist_config"], config["train_config"]
        os.makedirs("exp/ch64/logs", exist_ok=True)
        open("exp/ch64/logs/10.pkl", "w").write("weights")
        raise SystemExit(settings["ckpt_iter"] != "max")
        """,
    )
    lab.write("c.json", '{"train_config": {"output_directory": "logs", "ckpt_iter": -1}, "dist_config": {}}')
    assert "finds its own" in lab.run("train", ".", "c.json", "--max-restarts=1").stderr


@pytest.mark.torch
@pytest.mark.parametrize("mpi", ["openmpi", "mpich"], indirect=True)
def test_pennet_under_mpi(lab, mpi):
    lab.script("like_pennet.py", "train.py")
    lab.write("c.json", '{"save_dir": "out", "seed": 1}')
    assert (
        lab.run("train", ".", "c.json", "-l", "mpi", "--mpirun", mpi, "-G2").stdout.count("of 2 trained") == 2
    )


@pytest.mark.torch
def test_pennet_is_started_once(lab):
    lab.script("like_pennet.py", "train.py")
    lab.write("c.json", '{"save_dir": "out", "seed": 1}')
    lab.env["CUDA_VISIBLE_DEVICES"] = "0,1,2"
    assert lab.run("train", ".", "c.json", "-G2").stdout.count("of 2 trained") == 2
    assert "starts its own ranks" in lab.refusal("train", ".", "c.json", "-l", "pytorch")


@pytest.mark.torch
def test_mdistiller_repeats(lab):
    lab.script("like_mdistiller.py", "tools/train.py")
    lab.write("mdistiller/__init__.py", "NAME = 'the checkout'")
    lab.write("configs/cifar/kd.yaml", "LOG: {PREFIX: output}")
    found = lab.json("gridsearch", ".", "kd.yaml", "--repeats=2", "SOLVER.LR", "0.5")
    assert (found["metric"], [trial["value"] for trial in found["trials"]]) == ("test_acc", [50, 51])


@pytest.mark.parametrize("name", built_in_names())
def test_a_built_in_dialect_passes_the_checks_of_a_users_file(name):
    assert stated_keys(str(BUILT_IN / f"{name}.toml"), BUILT_IN, []).keys["recognise"]


def test_a_placeholder_that_would_stay_unfilled_is_refused(lab):
    lab.write("train.py")
    lab.write("mimtrain.toml", 'overrides = "flags"\nwork_dir_overrides = { name = "{run}" }')
    assert "unknown placeholder {run}" in lab.refusal("train", ".")
