"""A run does what was meant: what the user typed takes effect, or is refused."""

import pytest
import yaml

from mimtrain.codebase.rewrite import rewritten

CONFIG = "base_lr = 0.1\noptimizer = dict(lr=base_lr, momentum=0.9)\nepochs = 3"
KEYED = """
import os, sys, zipfile
print(*sys.argv[1:])
os.makedirs("W", exist_ok=True)
zipfile.ZipFile("W/last.ckpt", "w").writestr("a", "param_groups")
"""


@pytest.fixture
def config(lab, toy):
    lab.write("c.py", CONFIG)
    return ["toy", "c.py"]


@pytest.mark.parametrize(
    ("override", "hint"),
    [("optimizer.momentun=1", "optimizer.momentum"), ("epoch=1", "epochs"), ("base_lr=1", "optimizer.lr")],
)
def test_an_override_that_cannot_take_effect(lab, config, override, hint):
    assert hint in lab.refusal("train", *config, "--cfg-options", override)


def test_a_plainly_new_key_passes(lab, config):
    lab.run("train", *config, "--cfg-options", "optimizer.nesterov=True", "load_from=x")


def test_a_swept_variable_that_others_were_computed_from(lab, config):
    assert "Set optimizer.lr instead" in lab.refusal("gridsearch", *config, "-S", "--base_lr 1 2")


def test_new_overrides_merge_with_the_old(lab, config):
    lab.run("train", *config, "--cfg-options", "optimizer.lr=0.5", "epochs=2")
    lab.write("mimtrain.toml", "resume = 'auto'")
    (probe,) = lab.probe("resume", "--cfg-options", "epochs=20")
    assert probe["argv"][1:] == ["--cfg-options", "optimizer.lr=0.5", "epochs=2", "epochs=20"]


def test_a_config_is_not_run_as_a_script(lab, config):
    assert "mimtrain train toy c.py" in lab.refusal("train", "c.py")


def test_a_fragment_is_not_matched_by_its_bare_name(lab):
    lab.install(configs=["_base_/models/net.py"])
    assert "no config called net" in lab.refusal("train", "toy", "net")


def test_a_stated_resume_key_works_whatever_its_name(lab):
    lab.write("train.py", KEYED)
    lab.write("mimtrain.toml", "overrides = 'assignments'\nwork_dir_key = 'out'\nresume_key = 'ckpt_path'")
    lab.run("train", ".", "out=W")
    assert lab.run("resume").stdout == f"out=W ckpt_path={lab / 'W/last.ckpt'}\n"


def test_a_dialect_key_with_no_effect(lab):
    lab.write("train.py", KEYED)
    lab.write("mimtrain.toml", "resume_key = 'ckpt_path'")
    assert "`resume_key` has no effect" in lab.refusal("train", ".")


@pytest.mark.parametrize("source", [KEYED, "parser.add_argument('--resume', type=int) if 0 else 0" + KEYED])
def test_a_script_that_cannot_be_given_a_path_takes_its_own_words(lab, source):
    lab.write("train.py", source)
    assert "cannot resume" in lab.run("train", ".", "--max-restarts=1").stderr
    assert "-- WORDS" in lab.refusal("resume")
    done = lab.run("resume", "--", "--resume", "3")
    assert done.stdout == "--resume 3\n"
    assert "resuming from" not in done.stderr


def test_advice_names_the_launch_folders_file_and_that_file_counts(lab):
    package = lab.install(tools="tools")
    lab.script("stepper.py", package / "tools/train.py")
    source = (package / "tools/train.py").read_text()
    lab.write(package / "tools/train.py", source.replace("step_{step}.pth", "state_{step}"))
    lab.run("train", "toy", "--crash-after", "2", code=1)
    assert f"`checkpoints` in {lab / 'mimtrain.toml'}" in lab.refusal("resume")
    lab.write("mimtrain.toml", "checkpoints = ['state_*']")
    assert lab.run("resume").stdout == "from step 2\n"


@pytest.mark.torch
def test_a_checkpoint_is_tested_with_its_runs_overrides(lab):
    trained = lab.run("train", "demo", "tiny", "--cfg-options", "model.width=7", "train_cfg.max_epochs=1")
    for checkpoint in ([], ["-C", "work_dirs/tiny/epoch_1.pth"]):
        accuracy = lab.run("test", "demo", "tiny", *checkpoint).stdout.split()[-1]
        assert f"accuracy {accuracy}" in trained.stdout


def test_a_rewritten_config_keeps_every_type_and_quote(tmp_path):
    (tmp_path / "c.yaml").write_text("a: '1e-3'\nb: 1e-3\nc: 'no'\nd: 010\nname: '7'\nlr: 0.5\n")
    text = rewritten(tmp_path / "c.yaml", {"name": "8", "lr": "1"})
    assert text.splitlines()[:4] == ["a: '1e-3'", "b: 1e-3", "c: 'no'", "d: 010"]
    assert [repr(yaml.safe_load(text)[key]) for key in ("name", "lr")] == ["'8'", "1.0"]
