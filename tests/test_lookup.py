"""Finding the codebase and the config, and offering to install what is missing."""

import json
import os
import shlex
import shutil
import sys
import zipfile

import pexpect
import pytest

from mimtrain.codebase import install


@pytest.mark.parametrize("name", ["toyseg", "toy-segmentation", "TOY_Segmentation", "toys"])
def test_by_import_name_distribution_or_abbreviation(lab, name):
    package = lab.install("toyseg", "toy-segmentation")
    assert lab.probe("train", name, "c")[0]["script"] == str(package / ".mim/tools/train.py")


def test_an_old_layout(lab):
    package = lab.install(tools="tools")
    assert lab.probe("train", "toy", "c.py")[0]["argv"] == [str(package / "configs/c.py")]


def test_an_ambiguous_abbreviation(lab):
    lab.install("toya", "toya")
    lab.install("toyb", "toyb")
    assert "toya, toyb" in lab.refusal("train", "toy", "c.py")


def test_a_wheel_without_tools(lab):
    lab.install(tools=None)
    message = lab.refusal("train", "toy", "c.py")
    assert "toy/.mim/tools/train.py" in message
    assert "toy/tools/train.py" in message


@pytest.mark.parametrize("kind", ["pep660", "egg-link"])
def test_the_live_checkout_of_an_editable_install_wins(lab, kind):
    checkout = lab.site.parent / "a checkout"
    for name in (
        "toy/__init__.py",
        "setup.py",
        "configs/c.py",
        "toy/configs/c.py",
        "toy/.mim/tools/train.py",
    ):
        lab.write(checkout / name)
    lab.script("probe.py", checkout / "tools/train.py")
    if kind == "pep660":
        origin = {"url": checkout.as_uri(), "dir_info": {"editable": True}}
        lab.write(lab.site / "toy-1.dist-info/direct_url.json", json.dumps(origin))
    else:
        lab.write(checkout / "toy.egg-info/top_level.txt", "tests\ntoy")
        lab.env["PYTHONPATH"] = str(checkout)
    assert lab.probe("train", "toy", "c.py")[0]["argv"] == [str(checkout / "configs/c.py")]


def test_config_ties_and_misses(lab):
    lab.install(configs=["a/kd.yaml", "b/kd.yaml", "x/resnet+50.py", "_base_/resnet+50.py"])
    done = lab.run("train", "toy", "a/kd.yaml")
    assert "configs/a/kd.yaml" in done.stdout
    assert "configs/a/kd.yaml" in done.stderr
    assert "  a/kd.yaml\n  b/kd.yaml" in lab.refusal("train", "toy", "kd.yaml")
    assert lab.probe("train", "toy", "resnet+50")[0]["argv"][0].endswith("x/resnet+50.py")
    assert "Did you mean resnet+50.py" in lab.refusal("train", "toy", "resnet50.py")


def test_an_existing_path_wins_and_a_mistyped_one_is_never_the_packaged_file(lab, toy):
    lab.write("min/c.py")
    assert "min/c.py" in lab.refusal("train", "toy", "./mine/c.py")
    assert "no config called mine/c.py" in lab.refusal("train", "toy", "mine/c.py")
    own = lab.write("c.py")
    assert lab.probe("train", "toy", "c.py")[0]["argv"] == [str(own)]


def test_the_launch_folder_never_shadows_the_codebase(lab, toy):
    lab.write("toy/__init__.py")
    done = lab.run("train", "toy", "c.py")
    path = lab.probe("train", "toy", "c.py")[0]["path"]
    assert path.index(str(lab.site)) < path.index(str(lab.folder))
    assert "not the toy in this folder" in done.stderr


@pytest.fixture
def wheel(lab):
    """A codebase that pip can install, under the user's pip settings, with no network."""
    with zipfile.ZipFile(lab.folder / "newtoy-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("newtoy/__init__.py", "")
        wheel.writestr("newtoy/.mim/tools/train.py", "print('trained')")
        wheel.writestr("newtoy-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: newtoy\nVersion: 1.0\n")
        wheel.writestr("newtoy-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("newtoy-1.0.dist-info/RECORD", "")
    prefix = lab.site.parent / "prefix"
    site = prefix / "lib/python{}.{}/site-packages".format(*sys.version_info)
    lab.env.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=".", PIP_PREFIX=str(prefix), PYTHONPATH=str(site))
    for decoy in ("python", "pip"):
        lab.write(f"bin/{decoy}", "#!/bin/sh\nexit 99").chmod(0o755)
    lab.env["PATH"] = f"{lab / 'bin'}:{lab.env['PATH']}"
    return site / "newtoy"


def test_without_a_terminal_only_yes_installs(lab, wheel):
    assert f"{shlex.quote(sys.executable)} -m pip install newtoy" in lab.refusal("train", "newtoy")
    assert "installs nothing" in lab.refusal("train", "newtoy", "--yes", "--dry-run")
    assert not wheel.exists()
    assert lab.run("train", "newtoy", "--yes").stdout == "trained\n"


@pytest.mark.parametrize(("answer", "installs"), [("", False), ("y", True)])
def test_a_terminal_is_asked(lab, wheel, answer, installs):
    terminal = pexpect.spawn(lab.python, ["-m", "mimtrain", "install", "newtoy"], cwd=lab.folder, env=lab.env)
    terminal.expect(r"(?s)pip install newtoy.*Install\? \[y/N\]")
    terminal.sendline(answer)
    terminal.expect(pexpect.EOF, timeout=120)
    assert wheel.exists() == installs


def test_an_externally_managed_python(tmp_path, monkeypatch):
    (tmp_path / "EXTERNALLY-MANAGED").touch()
    monkeypatch.setattr(install.sysconfig, "get_path", lambda _: tmp_path)
    monkeypatch.setattr(sys, "base_prefix", sys.prefix)
    monkeypatch.setattr(install, "installed_torch", lambda: None)
    monkeypatch.delitem(os.environ, "PIP_BREAK_SYSTEM_PACKAGES", raising=False)
    with pytest.raises(install.Refusal, match=r"(?s)managed by the system.*pip install newtoy"):
        install.install_package("newtoy", lambda _: True)


def test_compiled_mmcv_comes_from_the_page_for_this_torch():
    plan = install.plan_install("mmseg", install.Torch("2.1.2+cu118", "11.8"))
    assert "mmsegmentation" in plan.commands[0]
    assert all("torch==2.1.2+cu118" in command for command in plan.commands)
    assert plan.commands[1][-1].endswith("/mmcv/dist/cu118/torch2.1.0/index.html")
    assert "compiles" in plan.warning


@pytest.mark.parametrize("name", ["-r", "x.whl", "a b", "git+ssh://x"])
def test_only_a_name_is_given_to_pip(name):
    with pytest.raises(install.Refusal):
        install.plan_install(name, None)


def test_list_and_configs(lab, toy):
    lab.write(toy / ".mim/configs/net/r50.py", "_base_ = ['../c.py']\nb = 2  # mine\n")
    lab.write(toy / ".mim/model-index.yml", "Import: [configs/net/metafile.yml]")
    models = "Models: [{Config: configs/net/r50.py, Results: [{Dataset: COCO, Metrics: {box AP: 37.4}}]}]"
    lab.write(toy / ".mim/configs/net/metafile.yml", models)
    assert {"toy", "demo"} <= {item["name"] for item in lab.json("list")}
    assert lab.run("configs", "toy", "coco").stdout.split() == ["net/r50.py", "COCO", "box", "AP", "37.4"]
    assert [entry["metrics"] for entry in lab.json("configs", "toy", "r50")] == [{"box AP": 37.4}]
    lab.run("configs", "toy", "r50", "--copy", "sub/mine.py")
    assert "# mine" in (lab / "sub/mine.py").read_text()
    lab.run("train", "toy", "sub/mine.py")
    assert "already exists" in lab.refusal("configs", "toy", "r50", "--copy", "sub/mine.py")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("gri", "gridsearch"),
        ("train toy c.py --max-r", "--max-restarts"),
        ("train to", "toy"),
        ("train toy c", "c.py"),
        ("train toy c.py -l sl", "slurm"),
        ("show 27", "270101-000000-0000"),
    ],
)
def test_completion(lab, toy, line, offered):
    lab.write(".mimtrain/runs/270101-000000-0000/run.json")
    words = {"COMP_WORDS": f"mimtrain {line}", "COMP_CWORD": str(len(line.split()))}
    assert f"plain,{offered}" in lab.run(env={"_MIMTRAIN_COMPLETE": "bash_complete", **words}).stdout.split()


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_in_a_real_shell(lab, toy, shell):
    from conftest import require

    require(shutil.which(shell), f"{shell} is not installed")
    lab.write("bin/mimtrain", f'#!/bin/sh\nexec "{lab.python}" -m mimtrain "$@"').chmod(0o755)
    env = {**lab.env, "PATH": f"{lab / 'bin'}:{lab.env['PATH']}", "TERM": "dumb"}
    flags = {"bash": ["--norc"], "zsh": ["-f"], "fish": ["--no-config"]}[shell]
    terminal = pexpect.spawn(shell, flags, cwd=lab.folder, env=env)
    setup = {"bash": "", "zsh": "autoload compinit; compinit -D -u; "}.get(shell)
    load = "mimtrain completion fish | source" if setup is None else f'eval "$(mimtrain completion {shell})"'
    terminal.sendline(f"{setup or ''}{load}; echo ready$PWD")
    terminal.expect("ready/")
    terminal.sendline("mimtrain tra\tto\tc.p\t")
    assert terminal.expect(["succeeded", pexpect.TIMEOUT]) == 0, terminal.before
    terminal.close()


@pytest.mark.parametrize(
    ("suffix", "text", "expected"),
    [
        (
            "yaml",
            "# ../b.yaml\n_base_: ../b.yaml\nx: !!python/tuple [1]",
            '# ../b.yaml\n_base_: "@"\nx: !!python/tuple [1]',
        ),
        ("yaml", "_base_:\n  - '../b.yaml'\nx: ../b.yaml", '_base_:\n  - "@"\nx: ../b.yaml'),
        ("json", '{"_base_": [\n"../b.json"]} // mine', '{"_base_": [\n"@"]} // mine'),
    ],
)
def test_a_copy_keeps_its_bases_and_its_text(lab, toy, suffix, text, expected):
    lab.write(toy / f".mim/configs/b.{suffix}", "{}")
    lab.write(toy / f".mim/configs/deep/mine.{suffix}", text)
    lab.run("configs", "toy", "mine", "--copy", f"copy.{suffix}")
    assert (lab / f"copy.{suffix}").read_text() == expected.replace("@", f"copy_base_/b.{suffix}")
    assert (lab / f"copy_base_/b.{suffix}").read_text() == "{}"
