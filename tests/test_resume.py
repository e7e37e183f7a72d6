"""resume and --max-restarts."""

import re
import shutil

import pytest
from lab import checksums, until


@pytest.fixture
def crashed(lab):
    lab.script("stepper.py", "train.py")
    lab.run("train", ".", "--steps=4", "--crash-after", "2", code=1)


def test_a_resume_is_a_new_attempt_with_other_options(lab, crashed):
    done = lab.run("resume", "-l", "spawn", "--nproc", "2")
    assert done.stdout == "from step 2\n" * 2
    assert "out/step_2.pth" in done.stderr
    assert [(run["state"], run["attempts"]) for run in lab.json("runs")] == [("succeeded", 2)]


@pytest.mark.parametrize("kept", [0, 1, 40])
def test_a_checkpoint_that_the_crash_cut_off_is_passed_over(lab, kept):
    lab.script("stepper.py", "train.py")
    lab.write(
        "train.py",
        (lab / "train.py").read_text().replace("raise ", f"os.truncate('out/step_2.pth', {kept}); raise "),
    )
    lab.run("train", ".", "--crash-after", "2", code=1)
    assert lab.run("resume", "--crash-after").stdout == "from step 1\n"


def test_another_runs_checkpoint_is_not_taken(lab, crashed):
    first = lab.json("show")["id"]
    lab.run("train", ".", "--steps=0", "--reuse-work-dir")
    done = lab.run("resume")
    assert done.stdout == "from step 0\n"
    assert "starting as the first attempt did" in done.stderr
    assert lab.run("resume", first).stdout == "from step 2\n"


def test_after_the_work_dir_has_moved(lab, crashed):
    shutil.move(lab / "out", lab / "moved")
    assert "--work-dir" in lab.refusal("resume")
    assert lab.run("resume", "--work-dir", "moved").stdout == "from step 2\n"
    assert (lab / "moved/step_4.pth").exists()


def test_after_the_launch_folder_has_moved(lab, crashed):
    lab.folder = lab.folder.rename(lab.folder.with_name("moved"))
    assert lab.api("assert mimtrain.resume()[0]").stdout == "from step 2\n"


def test_after_mimtrain_was_killed(lab):
    front = lab.launch("train", lab.script("stepper.py"), "--steps=20", "--seconds=3")
    until((lab / "out/step_3.pth").exists)
    front.kill()
    front.wait()
    assert not lab.survivors()
    assert int(lab.run("resume").stdout.split()[-1]) >= 3


def test_a_script_that_cannot_resume_is_never_started_over_its_checkpoint(lab):
    lab.write("train.py", "open('model.pth', 'a').write('x'); raise RuntimeError")
    assert "Not restarted" in lab.run("train", ".", "--max-restarts=2", code=1).stderr
    assert "resume" in lab.refusal("resume")
    assert (lab / "model.pth").read_text() == "x"


@pytest.mark.parametrize("name", ["elsewhere_%d.pth", "out/state_%d"])
def test_a_checkpoint_that_nothing_describes_is_kept_and_can_be_stated(lab, name):
    source = lab.script("stepper.py", "train.py").read_text()
    lab.write("train.py", source.replace('folder / f"step_{step}.pth"', f"{name!r} % step"))
    assert "Not restarted" in lab.run("train", ".", "--max-restarts=1", "--crash-after", "2", code=1).stderr
    lab.write("mimtrain.toml", "checkpoints = ['state_*', '../elsewhere_*']")
    assert lab.run("resume").stdout == "from step 2\n"


def test_a_later_runs_checkpoints_are_not_overwritten(lab, crashed):
    first = lab.json("show")["id"]
    lab.write("train.py", (lab / "train.py").read_text().replace("str(step))", 'f"{step} ")'))
    lab.run("train", ".", "--steps=1", "--reuse-work-dir")
    assert "has since saved" in lab.refusal("resume", first)
    shutil.copytree(lab / "out", lab / "copy")
    assert lab.run("resume", first, "--work-dir=copy").stdout == "from step 2\n"


def test_a_run_whose_checkpoints_were_all_overwritten_is_told_so(lab, crashed):
    first = lab.json("show")["id"]
    lab.write("train.py", (lab / "train.py").read_text().replace("str(step))", 'f"{step} ")'))
    lab.run("train", ".", "--reuse-work-dir")
    assert f"mimtrain rerun {first}" in lab.refusal("resume", first)


@pytest.mark.torch
def test_weights_alone_are_not_resumed_from(lab):
    lab.write(
        "train.py",
        """
        import argparse, os, torch
        parser = argparse.ArgumentParser()
        parser.add_argument("--output-dir", default=".")
        parser.add_argument("--resume")
        resume = parser.parse_args().resume
        model = torch.nn.Linear(1, 1)
        torch.save(torch.optim.SGD(model.parameters(), 0.1).state_dict(), "checkpoint.pth")
        torch.save(model.state_dict(), "the_best_model.pth")
        print(os.path.basename(resume))
        """,
    )
    assert lab.run("train", ".", "--max-restarts=1").stdout == "checkpoint.pth\n"


def test_a_warning_about_a_module_does_not_prevent_a_restart(lab):
    lab.write("train.py", "raise SystemExit(\"falling back: No module named 'apex'\")")
    assert "restart 1 of 1" in lab.run("train", ".", "--max-restarts=1", code=1).stderr


def test_a_second_live_run_in_one_work_dir(lab):
    run = lab.run("train", lab.script("stepper.py"), "--seconds=100", "--detach").stdout.strip()
    assert run in lab.refusal("train", "stepper.py")
    assert "has not ended" in lab.refusal("resume")
    lab.run("stop")


def test_restarts_under_every_launcher(lab, launcher):
    done = lab.run(
        "train", lab.script("stepper.py"), *launcher, "--max-restarts=2", "--crash-after", "1", "2"
    )
    assert lab.run("logs").stdout.count("from step") == 3
    assert re.findall(r"resuming from \S+/(\S+)", done.stderr) == ["step_1.pth", "step_2.pth"]
    assert len({attempt["env"]["MASTER_PORT"] for attempt in lab.json("show")["attempts"]}) == 3


@pytest.mark.deadline
def test_a_stall_is_restarted(lab):
    lab.write("train.py", "import os, time\nif not os.path.exists('seen'): open('seen', 'w'); time.sleep(99)")
    assert "restart 1 of 1" in lab.run("train", ".", "--max-restarts=1", "--stall-timeout=1").stderr


@pytest.mark.parametrize(
    "source",
    ["import absent", "open('absent')", "import argparse as a; a.ArgumentParser().parse_args(['-x'])"],
)
def test_an_error_that_would_only_repeat_is_not_retried(lab, source):
    lab.write("train.py", source)
    lab.run("train", ".", "--max-restarts=3", code=None)
    assert [(run["state"], run["attempts"]) for run in lab.json("runs")] == [("failed", 1)]


@pytest.mark.torch
def test_fifty_restarts_of_fifty_reconnect(lab):
    done = lab.run("train", lab.script("collective.py"), "-G2", "--max-restarts=50", "--", "raise", code=1)
    assert done.stdout.count("total 3") == 2 * 51


@pytest.mark.torch
def test_the_demo_resumes_to_the_same_weights_and_tests_its_latest_checkpoint(lab):
    args = ["train", "demo", "tiny", "--cfg-options", "train_cfg.step_seconds=0.01"]
    undisturbed = lab.run(*args, "--work-dir=calm").stdout
    front = lab.launch(*args)
    until((lab / "work_dirs/tiny/epoch_2.pth").exists)
    front.terminate()
    front.wait(20)
    assert checksums(lab.run("resume").stdout) == checksums(undisturbed)
    tested = lab.run("test", "demo", "tiny")
    assert "work_dirs/tiny/epoch_5.pth" in tested.stderr
    assert tested.stdout.split()[-1] == re.findall(r"accuracy (\S+)", undisturbed)[-1]
