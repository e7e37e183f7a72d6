"""What reaches the script, under every launcher."""

import os
import re
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import checksums, probes, until

from mimtrain import host
from mimtrain.commands._words import split_words
from mimtrain.devices import accelerator
from mimtrain.rank import identity

HARD = ["--mo", "0.9", "--log", "x", "--r=16", "-opt", "x.yml", "-lr", "0.1", "--note=a b", ":", ""]
HARD += ["--betas", "(0.9, 0.95)", "$HOME", "$$", "${local_rank}", "@{rank}", "'\"`id`;*", "é\n%j", "\\"]
HARD += ["--cfg-options", "a=1", "b=[1, 2]"]
OURS_TOO = ["-p", "5", "-c", "a.json", "--gpus", "3", "--"]


def after_config(probe):
    words = probe["argv"][1:]
    return words[2:] if words[:1] == ["--launcher"] else words


def test_every_launcher_gives_the_same_words_and_each_rank_its_identity(lab, toy, launcher):
    leaked = {"RANK": "7", "WORLD_SIZE": "9", "LOCAL_RANK": "5", "PET_NNODES": "3"}
    found = lab.probe("train", "toy", "c.py", *launcher, *HARD, "--", *OURS_TOO, env=leaked)
    assert [after_config(probe) for probe in found] == [HARD + OURS_TOO] * (2 if launcher else 1)
    assert [probe["env"].get("RANK") for probe in found] == (["0", "1"] if launcher else [None])
    for probe in found:
        assert probe["python"] == sys.executable
        assert str(lab.folder) in probe["path"]
        assert not [entry for entry in probe["path"] if "startup" in entry]
        assert not [name for name in probe["env"] if name.startswith("MIMTRAIN") and "MACHINE" not in name]
        assert 20000 <= int(probe["env"]["MASTER_PORT"]) <= 30000
        assert probe["env"]["MASTER_ADDR"] == found[0]["env"]["MASTER_ADDR"]
        assert probe["env"].get("WORLD_SIZE") == ("2" if launcher else None)


def test_a_pasted_dry_run_does_the_same(lab, toy, launcher):
    command = lab.run("train", "toy", "c.py", *launcher, "--dry-run", *HARD).stdout
    assert list(lab.folder.iterdir()) == []
    found = probes(lab.call("sh", "-c", command, env={"BRIEF": "1"}).stdout)
    assert [after_config(probe) for probe in found] == [HARD] * (2 if launcher else 1)


@given(st.lists(st.text().filter(lambda word: word != "--" and not word.startswith(("-G", "--gpus")))))
def test_words_that_are_not_ours_stay_whole_and_in_order(words):
    line = ["toy", "c.py", *words, "-G", "2", "--", "-G", "3"]
    assert split_words(line, {"-G": True}, 2) == (["-G", "2"], ["toy", "c.py"], [*words, "-G", "3"])


@given(st.text() | st.sampled_from([":", "@{rank}", "@{at}{", "@@{{"]))
def test_a_word_survives_the_keepers_templates(word):
    assert identity.fill(identity.escape(word), {}, []) == word


@pytest.mark.parametrize(
    ("nodes", "first"), [("gpu[03-07,12],cpu1", "gpu03"), ("a,b", "a"), ("r[1-2]n[5,7]", "r1n5")]
)
def test_the_first_slurm_host(nodes, first):
    assert identity.first_host(nodes) == first


@pytest.mark.parametrize(
    ("text", "devices"),
    [("2, 0", ["2", "0"]), ("GPU-8f,MIG-a/1/0", ["GPU-8f", "MIG-a/1/0"]), ("0,-1,1", ["0"]), ("1,1", [])],
)
def test_devices_are_read_as_cuda_reads_them(text, devices):
    assert accelerator().listed({"CUDA_VISIBLE_DEVICES": text}) == devices


@pytest.mark.torch
@pytest.mark.parametrize("flag", ["--local_rank", "--local-rank"])
def test_a_script_that_reads_only_the_rank_flag(lab, flag):
    lab.write(
        "train.py",
        f"""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("{flag}", type=int, default=0)
        print(parser.parse_args().local_rank)
        """,
    )
    assert sorted(lab.run("train", ".", "-G", "2").stdout.split()) == ["0", "1"]


def test_devices(lab, toy):
    lab.env["CUDA_VISIBLE_DEVICES"] = "2,5,7"

    def seen(*options):
        return [probe["env"]["CUDA_VISIBLE_DEVICES"] for probe in lab.probe("train", "toy", "c", *options)]

    assert seen("-G", "0") == [""]
    assert seen("-l", "SPAWN") == ["2,5,7"] * 3
    assert seen("-l", "spawn", "--devices", "7,2") == ["7,2"] * 2
    assert "only 3" in lab.refusal("train", "toy", "c", "-G", "4")
    assert "not visible" in lab.refusal("train", "toy", "c", "--devices", "1")
    assert "--nproc_per_node=2" in lab.run("train", "toy", "c", "-G2", "--dry-run").stdout


def test_threads(lab, toy):
    args = ["train", "toy", "c", "-l", "spawn", "-G", "2"]
    assert "2 ranks run on the CPU" in lab.run(*args).stderr
    assert lab.probe(*args, env={"OMP_NUM_THREADS": "4"})[0]["env"]["OMP_NUM_THREADS"] == "4"
    probe = lab.probe(*args)[0]
    assert int(probe["env"]["OMP_NUM_THREADS"]) == max(1, probe["cores"] // 2)


def test_a_flag_that_both_declare_is_named(lab):
    lab.write("train.py", "import argparse\nargparse.ArgumentParser().add_argument('--time')")
    assert re.search("took --time.*`--`", lab.run("train", ".", "--time", "5").stderr)


def test_help_has_the_scripts_flags(lab, toy):
    text = lab.run("train", "toy", "-h").stdout
    assert "--gpus-per-node" in text
    assert "the probe's own config" in text


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["trian"], "Did you mean train"),
        (["train", "toy", "c", "-G", "two"], "whole number"),
        (["train", "toy", "c", "-l", "slrum"], "one of none"),
        (["train", "toy", "c", "--srun-args", "'"], "quote"),
        (["train", "toy", "c", "-l", "mpi", "--mpirun", "absent"], "not on PATH"),
        (["train", "toy", "c", "--dialect", "penet"], "Did you mean pennet"),
        (["train", "toy", "c", "--nnodes", "2"], "--master-addr"),
        (["train", "toy", "c", "-p", "p", "-G", "6", "-g", "4"], "do not fill"),
        (["train", "toy"], "needs a config"),
        (["show"], "no runs"),
    ],
)
def test_bad_input(lab, toy, args, words):
    assert words in lab.refusal(*args)
    assert list(lab.folder.iterdir()) == []


def test_a_chosen_port_that_is_taken(lab, toy):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in lab.refusal("train", "toy", "c", "--port", taken.getsockname()[1])


@pytest.mark.torch
def test_a_port_that_is_taken_after_our_choice(lab, toy):
    done = lab.api(
        """
        import socket
        from mimtrain import host
        taken = socket.create_server(("127.0.0.1", 0))
        ports = [host.free_port(), taken.getsockname()[1]]
        host.free_port = ports.pop
        assert mimtrain.train("toy", "c", 2)[0]
        """
    )
    assert len(probes(done.stdout)) == 2
    assert "Traceback" not in done.stderr


@pytest.mark.torch
def test_eight_jobs_at_once(lab):
    lab.script("collective.py")
    jobs = [lab.launch("train", "collective.py", "-G2", stdout=subprocess.PIPE, text=True) for _ in range(8)]
    assert len({job.communicate(timeout=240)[0].split()[-1] for job in jobs}) == 8
    assert [job.returncode for job in jobs] == [0] * 8


@pytest.mark.torch
def test_the_demo_learns_with_equal_weights_on_every_rank(lab, launcher):
    output = lab.run("train", "demo", "tiny.py", *launcher).stdout
    assert len(checksums(output)) == (2 if launcher else 1)
    assert len(set(checksums(output))) == 1
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert losses[-1] < losses[0] / 2


@pytest.mark.torch
def test_two_agents_started_by_hand(lab):
    args = ["train", "demo", "tiny", "--nnodes=2", "--master-addr=127.0.0.1", f"--port={host.free_port()}"]
    second = lab.launch(*args, "--node-rank=1")
    assert checksums(lab.run(*args).stdout)[0] and second.wait(60) == 0
    assert checksums(lab.output("out")) == checksums(lab.run("logs", lab.json("runs")[0]["id"]).stdout)
    assert "rank 1 of 2" in lab.output("out")


def test_mpi_gives_open_mpis_variables_and_every_core(lab, toy, mpi):
    alone = lab.probe("train", "toy", "c")[0]
    found = lab.probe("train", "toy", "c", "-l", "mpi", "--mpirun", mpi, "-G", "2")
    names = ["LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "MASTER_ADDR"]
    assert [found[1]["env"][name] for name in names] == ["1", "1", "2", "127.0.0.1"]
    assert found[1]["cores"] == alone["cores"]


@pytest.mark.torch
@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_mpich_on_two_pretend_hosts(lab, mpi):
    lab.write("hosts", b"\xef\xbb\xbf# ours\r\n127.0.0.11 slots=1\r\n\r\n127.0.0.12:2\r\n")
    options = ["--hostfile", "hosts", "--mpirun", mpi, "--mpi-args", "-launcher fork"]
    assert lab.run("train", lab.script("collective.py"), *options).stdout.count("total 6") == 3


@pytest.mark.torch
def test_under_the_users_own_mpirun_each_mimtrain_is_one_rank(lab, mpi):
    flags = ["--allow-run-as-root", "--oversubscribe"] * ("openmpi" in mpi)
    command = [lab.python, "-m", "mimtrain", "train", "demo", "tiny"]
    sums = checksums(lab.call(mpi, *flags, "-n", "2", *command).stdout)
    assert sums == [sums[0]] * 2


@pytest.mark.parametrize("ending", ["pass", "raise KeyError", "gc.set_threshold(123)"])
def test_garbage_is_collected_rarely_only_while_a_library_loads(lab, ending):
    source = "import gc\nbefore = gc.get_stats()\nMADE = [[] for _ in range(20_000)]\n"
    lab.write(lab.site / "library/__init__.py")
    lab.write(lab.site / "library/part.py", f"{source}print(gc.get_stats() == before)\n{ending}")
    script = "import gc\ntry: import library.part\nexcept KeyError: print(gc.get_threshold())\n"
    lab.write("train.py", script + "print(gc.get_threshold(), gc.isenabled())")
    was_spared, *after = lab.run("train", ".").stdout.splitlines()
    assert [was_spared, "False", *after] == ["True", *lab.call(lab.python, "train.py").stdout.splitlines()]


@pytest.mark.parametrize("freezes", [False, True])
def test_a_large_import_leaves_garbage_collectable_and_frozen_objects_frozen(lab, freezes):
    lab.write(lab.site / "library.py", "MADE = [[] for _ in range(20_000)]")
    script = f"""
        import gc, weakref
        kept = [[] for _ in range(20_000)]
        if {freezes}: gc.freeze()
        class Node: pass
        node = Node(); node.itself = node; seen = weakref.ref(node); del node
        import library
        gc.collect()
        print(seen(), gc.get_freeze_count() > 20_000)
    """
    lab.write("train.py", script)
    assert lab.run("train", ".").stdout == f"None {freezes}\n"


@pytest.mark.parametrize("killed", ["keeper", "supervisor"])
def test_a_keeper_that_was_started_ahead_is_replaced_or_ends(lab, killed):
    os.mkfifo(lab / "gate")
    first = lab.run("train", lab.write("first.py", "open('gate').read()"), "--detach").stdout.strip()
    lab.write("train.py", "print('trained')")
    front = lab.launch("train", ".", "--after", first)
    until(lambda: "waiting" in lab.output())
    (keeper,) = psutil.Process(front.pid).children()
    os.kill(keeper.pid if killed == "keeper" else front.pid, signal.SIGKILL)
    (lab / "gate").write_text("")
    assert front.wait(60) == (0 if killed == "keeper" else -signal.SIGKILL)
    assert lab.output("out") == ("trained\n" if killed == "keeper" else "")
    assert not lab.survivors()
