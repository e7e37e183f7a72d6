"""Checks before a launch, and settings."""

import argparse
import contextlib
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mimtrain.codebase.checks import check_flags
from mimtrain.codebase.dialect import Dialect
from mimtrain.codebase.program import Program
from mimtrain.codebase.script import Script
from mimtrain.errors import Refusal

STRICT = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("config")
parser.add_argument("--work-dir")
parser.add_argument("-s", "--seed")
parser.add_argument("--amp", action="store_true")
parser.add_argument("--cfg-options", nargs="+")
"""


@pytest.fixture
def strict(lab, toy):
    return lab.write(toy / ".mim/tools/train.py", STRICT + "parser.parse_args()")


def test_a_mistyped_flag(lab, strict):
    assert "Did you mean --work-dir" in lab.refusal("train", "toy", "c", "--workdir", "w")
    assert lab.json("runs") == []
    assert "unrecognized arguments" in lab.run("train", "toy", "c", "--workdir", "--no-check", code=2).stderr


def test_nothing_that_argparse_takes_is_refused(strict):
    program, names = Program(None, Script(strict), Dialect()), {"argparse": argparse}
    exec(STRICT, names)
    words = ["--work", "--work-dir=-x", "-s", "-s3", "--amp", "--cfg", "a=1", "-1", "--", "-x y", "--x", "-"]

    @given(st.lists(st.sampled_from(words), max_size=5))
    def check(args):
        try:
            check_flags(program, program.script.split(args))
        except Refusal:
            with pytest.raises(SystemExit), contextlib.redirect_stderr(io.StringIO()):
                names["parser"].parse_args(["c.py", *args])

    check()


def test_another_commands_option_is_not_suggested_for_itself(lab):
    lab.write(
        "train.py", "import argparse\np = argparse.ArgumentParser()\np.add_argument('--out')\np.parse_args()"
    )
    message = lab.refusal("train", ".", "--work-dir", "w")
    assert "only for resume, rerun, gridsearch" in message and "mean --work-dir" not in message


def test_the_demo_is_checked_too(lab):
    assert "Did you mean --work-dir" in lab.refusal("train", "demo", "tiny", "--wrok-dir", "w")


@pytest.mark.parametrize(
    "ending",
    [
        "more(parser); parser.parse_args()",
        "parser.parse_known_args()",
        "own = argparse.ArgumentParser(parents=[common()]); own.parse_args()",
        "own = argparse.ArgumentParser(**settings); own.parse_args()",
    ],
)
def test_a_parser_that_may_take_more_is_not_checked(lab, ending):
    lab.write("train.py", STRICT + ending)
    assert "--other" in lab.run("train", ".", lab.write("c.py"), "--other", "--dry-run").stdout


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("c.py", "a = dict(", "does not parse"),
        ("c.py", "_base_ = ['./gone.py']", "gone.py"),
        ("c.py", "_base_ = 'c.py'", "its own"),
        ("c.yaml", "a: [1", "does not parse"),
        ("c.json", '{"a": }', "does not parse"),
        ("c.py", "work_dir = 'c.py/inside'", "cannot be written"),
    ],
)
def test_a_broken_config(lab, toy, name, text, words):
    assert words in lab.refusal("train", "toy", lab.write(name, text))


def test_an_engine_outside_the_asserted_range(lab, toy):
    lab.write(
        toy / "__init__.py", "import mmcv\nMAX = '2.2.0'\nassert v('2.0') <= v(mmcv.__version__) < v(MAX)"
    )
    assert "not installed" in lab.refusal("train", "toy", "c")
    lab.write(lab.site / "mmcv/__init__.py", "__version__ = '2.2.0'")
    assert "pip install 'mmcv>=2.0,<2.2.0'" in lab.refusal("train", "toy", "c")
    lab.write(lab.site / "mmcv/__init__.py", "__version__ = '2.1.0'")
    lab.run("train", "toy", "c")


def test_settings_in_order(lab, toy):
    lab.write(
        "../CONFIG/mimtrain/mimtrain.toml",
        "\n".join(f"{key} = 'user'" for key in ("partition", "account", "qos", "mem")),
    )
    lab.write("mimtrain.toml", "\ufeff# 分区\r\naccount = 'проект'\r\nqos = 'project'\r\nmem = 'project'\r\n")
    env = {"MIMTRAIN_QOS": "variable", "MIMTRAIN_MEM": "variable"}
    command = lab.run("train", "toy", "c", "--mem=flag", "--dry-run", env=env).stdout
    for word in ("--partition=user", "--account=проект", "--qos=variable", "--mem=flag"):
        assert word in command
    assert "srun" not in lab.run("train", "toy", "c", "-l", "none", "--dry-run").stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("yes = true", "`yes` cannot be set"),
        ("partiton = 'p'", "Did you mean partition"),
        ("grace = 'long'", "`grace` must be"),
        ("partition = p", "not valid TOML"),
        ("#" * 1_000_001, "over 1 MB"),
    ],
    ids=range(5),
)
def test_wrong_settings(lab, toy, text, words):
    path = lab.write("mimtrain.toml", text)
    message = lab.refusal("train", "toy", "c")
    assert words in message
    assert str(path) in message
