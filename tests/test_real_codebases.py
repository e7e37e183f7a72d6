"""Real OpenMMLab codebases and MindSpore, on the CPU."""

import json
import re
import statistics

import pytest
from lab import checksums, two_ranks

pytestmark = pytest.mark.torch
CODEBASES = ["mmcls", "mmpretrain", "mmseg"]


@pytest.mark.parametrize("name", CODEBASES)
def test_alone_through_the_api(lab, use, name):
    use(name)
    lab.api(f"ok, message = mimtrain.train({name!r}, 'tiny_{name}.py', gpus=1)\nassert ok, message")
    shown = lab.json("show")
    assert {"accuracy_top-1", "accuracy/top1", "mIoU"} & set(shown["metrics"])
    assert shown["loss_curve"]


@pytest.mark.parametrize(
    ("name", "options", "ranks"),
    [
        ("mmcls", ["-G", "2"], 2),
        ("mmcls", ["--gpus", "4", "--launcher", "pytorch"], 4),
        ("mmseg", ["-G", "2"], 2),
        ("mmpretrain", ["-G", "4", "--cold"], 4),  # with no yapf cache yet
    ],
)
def test_ranks_end_with_equal_weights(lab, use, name, options, ranks):
    use(name)
    sums = checksums(lab.run("train", name, f"tiny_{name}_ddp.py", *options).stdout)
    assert sums == [sums[0]] * ranks


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_mmpretrain_has_the_same_bits_warm_and_under_mpi(lab, use, mpi):
    use("mmpretrain")
    args = ["train", "mmpretrain", "tiny_mmpretrain_ddp.py"]
    cold = checksums(lab.run(*args, *two_ranks("openmpi")).stdout)
    assert checksums(lab.run(*args, "-G", "2").stdout) == cold == [cold[0]] * 2
    assert "mmpretrain" in lab.json("show")["start"].partition("warm:")[2]


def test_mmcls_under_slurm(lab, use, slurm):
    use("mmcls")
    lab.run("train", "mmcls", "tiny_mmcls.py", "--launcher", "slurm", "--partition", "p", "--device", "cpu")
    assert (lab / "work_dirs/tiny_mmcls/epoch_2.pth").exists()
    two_nodes = ["-p", "p", "-G", "0", "--nnodes", "2"]
    sums = checksums(lab.run("train", "mmcls", "tiny_mmcls_ddp.py", *two_nodes).stdout)
    assert sums == [sums[0]] * 2


@pytest.mark.parametrize(
    ("name", "dies", "continues"), [("mmcls", 6, 4), ("mmpretrain", 6, 4), ("mmseg", 15, 10)]
)
def test_killed_mid_run_it_continues_from_the_right_step(lab, use, name, dies, continues):
    use(name)
    lab.call(lab.python, "-c", "import torch; torch.save({'state_dict': {}}, 'pretrained.pth')")
    lab.write(
        "mine.py",
        f"""
        _base_ = ["./tiny_{name}.py"]
        custom_imports = dict(imports=["rank_probe"])
        custom_hooks = [dict(type="RankProbe")]
        load_from = "pretrained.pth"
        """,
    )
    lab.run("train", name, "mine.py", env={"DIE_AT_STEP": "1"}, code=137)
    retry = lab.run("resume", env={"DIE_AT_STEP": str(dies)}, code=137)
    assert re.search(r"(?i)load checkpoint from .*pretrained.pth", retry.stdout + retry.stderr)
    (lab / "work_dirs/mine").rename(lab / "moved")
    assert f"FIRST_STEP {continues} " in lab.run("resume", "--work-dir", "moved").stdout


def test_mmcls_test_and_run(lab, use):
    use("mmcls")
    lab.run("train", "mmcls", "tiny_mmcls.py")
    tested = lab.run("test", "mmcls", "tiny_mmcls.py", "--metrics", "accuracy", "--metric-options", "topk=1")
    assert "epoch_2.pth" in tested.stderr
    assert "accuracy" in tested.stdout
    assert "misc:print_config" in lab.run("run", "mmcls").stdout
    assert "LeNet5" in lab.run("run", "mmcls", "misc:print_config", "tiny_mmcls.py").stdout


def test_a_copied_config_loads_from_where_it_lands(lab, use):
    use("mmpretrain")
    lab.run("configs", "mmpretrain", "resnet18_8xb32_in1k", "--copy", "elsewhere/r18.py")
    small = ["train_cfg.max_epochs=1", "train_dataloader.num_workers=1", "val_dataloader.num_workers=1"]
    lab.run("train", "mmpretrain", "elsewhere/r18.py", "--cfg-options", *small)
    assert (lab / "work_dirs/r18/epoch_1.pth").exists()


@pytest.mark.parametrize("where", ["here", "slurm"])
def test_an_mmpretrain_sweep_reports_what_its_own_logs_say(lab, use, where, request):
    use("mmpretrain")
    options = ["-p", "p", "-j2"] if where == "slurm" and not request.getfixturevalue("slurm") else []
    grid = ["--search-args", "--optim_wrapper.optimizer.lr 0.1 0.0001", "--repeats", "2", "--work-dir", "W"]
    found = lab.json("gridsearch", "mmpretrain", "tiny_mmpretrain.py", *grid, *options)
    assert (found["metric"], found["counts"]) == ("accuracy/top1", {"succeeded": 4})
    for point in found["points"]:
        logs = lab.folder.glob(
            f"W/lr_{point['point']['optim_wrapper.optimizer.lr']}-*/*/vis_data/scalars.json"
        )
        values = [json.loads(log.read_text().splitlines()[-1])["accuracy/top1"] for log in logs]
        assert (point["mean"], point["std"]) == (statistics.mean(values), statistics.stdev(values))
    assert found["points"][0]["mean"] >= found["points"][1]["mean"]


def test_no_real_config_is_refused(lab, use):
    use("zoo")
    counts = lab.api(
        """
        import json, pathlib
        from mimtrain.codebase import checks, config_file, lookup, program, search
        from mimtrain.codebase.arguments import Arguments
        from mimtrain.model.verbs import Verb
        counts = {}
        for codebase in lookup.installed_codebases():
            found = program.load_program(codebase, Verb.TRAIN, None, pathlib.Path())
            words = ["--work-dir", "w", "--cfg-options", "a=1", "--launcher", "none"]
            checks.check_flags(found, Arguments(found, words).groups)
            names = search.list_configs(codebase, found.dialect)
            problems = [config_file.read_config(codebase.root / name).problem for name in names]
            counts[codebase.name] = len(names), [str(problem) for problem in problems if problem]
        print(json.dumps(counts))
        """
    )
    counts = json.loads(counts.stdout)
    assert sum(total > 50 for total, _ in counts.values()) >= 8
    # Some wheels do ship a config whose base is missing.
    for problem in [problem for _, problems in counts.values() for problem in problems]:
        missing = re.search(r"but there is no (.*)\.\n", problem)
        assert missing, problem
        assert not (lab / missing[1]).is_file()
    assert "mimtrain install mmdet" in lab.refusal("train", "mmdet", "faster-rcnn_r50_fpn_1x_coco")


def test_doctor(lab, use):
    use("mmpretrain")
    found = {check["check"]: check for check in lab.json("doctor", "mmpretrain")["checks"]}
    assert [found[name]["status"] for name in ("torch", "all-reduce", "mmpretrain")] == ["ok"] * 3


def test_a_mindspore_all_reduce(lab, use):
    use("mindspore")
    lab.write(
        "train.py",
        """
        import mindspore
        from mindspore import communication, ops
        mindspore.set_device("CPU")
        communication.init()
        value = mindspore.Tensor([communication.get_rank() + 1.0], mindspore.float32)
        print("total", ops.AllReduce()(value).asnumpy()[0])
        """,
    )
    assert lab.run("train", ".", "--nproc", "2").stdout.count("total 3.0") == 2
