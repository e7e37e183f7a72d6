"""What is read from a framework's source and from its logs. No framework is installed for these."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mimtrain.codebase.arguments import hydra_value
from mimtrain.records.metrics import Metrics
from mimtrain.records.scalars import Log, read_rows
from mimtrain.sweep.axes import parse_axes

HYDRA = "import hydra\n@hydra.main(version_base=None, config_path='conf', config_name='main')\ndef f(): 0"
CLI = "from lightning.pytorch.cli import LightningCLI\nLightningCLI()"


def words(lab, *args):
    command = shlex.split(lab.run(*args, "--dry-run").stdout.replace(f"{lab.folder}/", "").splitlines()[0])
    return " ".join(command[max(index for index, word in enumerate(command) if word in ("-u", "--")) + 1 :])


@pytest.mark.parametrize("name", ["src/train.py", "pkg/train.py", "tools/train_net.py", "main.py"])
def test_usual_entry_points(lab, name):
    lab.write(name)
    assert words(lab, "train", ".") == name


def test_other_entry_points_are_listed(lab):
    lab.write("a/train.py"), lab.write("b/train.py")
    assert "a/train.py" in lab.refusal("train", ".")


def test_a_module(lab):
    lab.write(lab.site / "pkg/__init__.py")
    lab.write(
        lab.site / "pkg/options.py",
        "import argparse\ndef parse(): argparse.ArgumentParser().add_argument('--launcher')",
    )
    lab.write(
        lab.site / "pkg/train.py", "import sys\nfrom .options import parse\nprint(__package__, *sys.argv[1:])"
    )
    for package in (["-m", "pkg.train"], ["pkg"]):
        output = lab.run("train", *package, "-l", "spawn", "--nproc=2", "-m", "x").stdout
        assert output == "pkg --launcher pytorch -m x\n" * 2


def test_a_framework_is_recognised_through_the_scripts_own_modules(lab):
    lab.write("train.py", "from pkg import main")
    lab.write("pkg/__init__.py", "from .cli import main")
    lab.write("pkg/cli.py", CLI)
    lab.write("fit.yaml", "trainer: {devices: 1}")
    assert words(lab, "train", ".", "fit") == "train.py fit"
    expected = "train.py fit --config fit.yaml --a 1 --trainer.devices=2 --trainer.num_nodes=1"
    assert words(lab, "train", ".", "fit.yaml", "--a", "1", "--nproc=2") == expected
    assert "trainer.devices is 1" in lab.refusal("train", ".", "--nproc=2", "--trainer.devices=1")


def test_a_count_that_the_script_fixes_is_refused(lab):
    lab.write("train.py", "import lightning as L\nL.Trainer(logger=log(), devices=1)")
    assert "would not form one job" in lab.refusal("train", ".", "--nproc=2")


@pytest.mark.torch
def test_ranks_that_never_form_a_group_are_told_of_and_not_stopped(lab):
    lab.write("train.py", "import torch\ntorch.save(1, 'a')")
    for start in ([], ["--cold"]):
        errors = lab.run("train", ".", "--nproc=2", *start).stderr
        assert "has joined no process group" in errors and "never formed a process group" in errors
    assert "process group" not in lab.run("train", lab.script("collective.py"), "--nproc=2").stderr


def test_a_folder_that_hydras_config_fixes_moves_with_each_trial(lab):
    lab.write("train.py", HYDRA)
    lab.write("conf/main.yaml", "defaults: [{run: a}]\nsave_dir: saved\nlr: 1")
    lab.write("conf/run/a.yaml", "seed: 7")
    found = words(lab, "gridsearch", ".", "-S", "--lr 2", "--repeats=1", "lr=3").split()
    assert [word.partition("=")[0] for word in found[1:]] == ["save_dir", "hydra.run.dir", "run.seed", "lr"]
    assert found[-2:] == ["run.seed=7", "lr=2"]


@given(st.text(st.sampled_from("a=,' \\é(")))
def test_a_value_for_hydra_is_plain_or_quoted(text):
    quoted = hydra_value(text)
    assert set(quoted) <= {"a"} or (quoted[0] == quoted[-1] == "'")


def test_a_key_that_looks_like_a_flag_is_never_a_value():
    assert parse_axes(["--a", "-1", "-inf", "--+k", "1", "-wd", "2"]) == {
        "a": ["-1", "-inf"],
        "+k": ["1"],
        "wd": ["2"],
    }


def test_a_flag_that_cannot_be_listed_is_passed_as_typed(lab):
    lab.write("train.py", "parser.add_argument('--work-dir')\nfor name in names: parser.add_argument(name)")
    assert words(lab, "gridsearch", ".", "-S", "--lr 0.1").endswith("--lr 0.1")


@pytest.mark.parametrize(("reader", "code"), [("json5.load(file)", 0), ("json.load(file)", 2)])
def test_a_config_is_called_wrong_only_for_a_strict_reader(lab, reader, code):
    lab.write("train.py", f"parser.add_argument('--config')\n{reader}")
    lab.run("train", ".", lab.write("c.json", '{"a": [1,],}'), "--dry-run", code=code)


ROWS = [{"epoch": 1, "loss": 2, "acc": 9}, {"epoch": 2, "loss": 1, "acc": 7}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "My run, of today\n\n# note\n Epoch ; loss ; acc\n 1; 2,0; 9\n# more\n 2; 1,0; 7%\n"),
        ("a.csv", "# epoch\tloss\tacc\n1\t2\t9\n2\t1\t7\n"),
        ("a.csv", '"epoch", "loss", "acc", "note"\n1, 2, 9, "a, b"\n2, 1, 7, c\n'),
        ("a.json", json.dumps(ROWS, indent=1)),
        ("a.json", json.dumps({"loss": [2, 1], "acc": [9, 7]})),
        ("trainer_state.json", json.dumps({"best_metric": 3, "log_history": ROWS}, indent=2)),
        ("log.txt", "\n".join(map(json.dumps, ROWS))),
    ],
)
def test_logs_as_people_write_them(lab, name, text):
    metrics = Metrics(read_rows(Log(lab.write(name, text))))
    assert metrics.summary() == {"loss": {"last": 1, "best": 1}, "acc": {"last": 7, "best": 9}}


PRINTER = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--work-dir")
parser.add_argument("--k", type=int)
k = parser.parse_args().k
print("eval_interval=500 loss_weight: 3 at 12:30:01")
for value in (k, 5 - k):
    print(f"Epoch 1: loss=0.5 Val accuracy: {value}.0% and {value * 2} points")
"""


def test_metrics_from_output(lab):
    lab.write("train.py", PRINTER)
    sweep = ["gridsearch", ".", "-S", "--k 1 3"]
    assert "Val_accuracy (max, from output)" in lab.run(*sweep).stdout
    assert [point["mean"] for point in lab.json(*sweep)["points"]] == [4, 2]
    assert [point["mean"] for point in lab.json(*sweep, "--rank-by=best")["points"]] == [4, 3]
    lab.write("mimtrain.toml", "printed_metrics = ['(?P<points>\\d+) points']\nmetrics = ['points:min']")
    lab.run("train", ".", "--k=1")
    assert lab.json("show")["metrics"] == {"points": {"last": 8, "best": 2}}


def test_a_script_that_names_its_own_folder_resumes_beside_another(lab):
    source = lab.script("stepper.py", "train.py").read_text()
    source = source.replace('parser.add_argument("--output-dir", default="out")', "")
    source = source.replace("Path(args.output_dir)", "Path('runs', str(os.getpid()))")
    lab.write(
        "train.py",
        source.replace(
            'checkpoint.writestr("step"',
            'checkpoint.writestr("param_groups", ""); checkpoint.writestr("step"',
        ),
    )
    other = lab.launch("train", ".", "--steps=30", "--seconds=3")
    assert (
        lab.run("train", ".", "--seconds=1", "--crash-after", "2", "--max-restarts=1").stdout.split()[-1]
        == "2"
    )
    assert other.wait() == 0


def test_inspect(lab):
    lab.write("train.py", "if 0: parser.add_argument('--out-dir')")
    shown = lab.run("inspect", ".", "--write").stdout
    assert "--out-dir (from the script's source)" in shown and 'resume = "--flag"' in shown
    assert 'work_dir = "--out-dir"' in (lab / "mimtrain.toml").read_text()
    assert f"--out-dir (from {lab / 'mimtrain.toml'})" in lab.run("inspect", ".").stdout
    assert "would replace" in lab.refusal("inspect", ".", "--write")


def test_an_overrides_flag_that_nests_with_colons_is_not_given_dotted_keys(lab):
    source = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--config")
        parser.add_argument("--work-dir")
        parser.add_argument("--options", nargs="+", help="such as train:lr=0.1")
        parser.parse_args()
    """
    lab.write("train.py", source), lab.write("a.yaml", "train: {lr: 1}")
    assert "overrides" in lab.refusal("gridsearch", ".", "a.yaml", "-S", "--train.lr 1 2")
