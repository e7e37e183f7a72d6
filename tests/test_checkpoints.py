"""What a checkpoint is, when it is whole, and which is the latest."""

import io
import json
import pickle
import random
import zipfile

import pytest

from mimtrain.codebase.dialect import USUAL_CHECKPOINTS
from mimtrain.records import checkpoints, wholeness
from mimtrain.supervise.going_on import Situation, Way, choose_way


def zipped(data=b"param_groups"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("data.pkl", data)
    return buffer.getvalue()


def safetensors():
    header = json.dumps({"w": {"dtype": "U8", "shape": [900], "data_offsets": [0, 900]}}).encode()
    return len(header).to_bytes(8, "little") + header + b"w" * 900


def cuts_are_seen(path):
    data = path.read_bytes()
    assert wholeness.is_whole(path)
    for size in [0, len(data) - 1, *random.Random(0).sample(range(12, len(data)), 30)]:
        path.write_bytes(data[:size])
        assert not wholeness.is_whole(path), size
    path.write_bytes(bytes(len(data)))
    assert not wholeness.is_whole(path)


@pytest.mark.parametrize("data", [zipped(), safetensors(), pickle.dumps({"a": "x" * 999})])
def test_every_cut_is_seen(tmp_path, data):
    (tmp_path / "a").write_bytes(data)
    cuts_are_seen(tmp_path / "a")


@pytest.mark.torch
@pytest.mark.parametrize("is_zip", [True, False])
def test_every_cut_of_torchs_own_formats_is_seen(lab, is_zip):
    state = "{'a': torch.ones(500), 'b': torch.ones(70, dtype=torch.long)}"
    lab.call(
        lab.python, "-c", f"import torch; torch.save({state}, 'a', _use_new_zipfile_serialization={is_zip})"
    )
    cuts_are_seen(lab / "a")


def test_no_pickle_is_run(tmp_path):
    (tmp_path / "a").write_bytes(b"\x80\x02cos\nmkdir\n(V" + bytes(tmp_path / "ran") + b"\ntR.")
    assert wholeness.is_whole(tmp_path / "a")
    assert not (tmp_path / "ran").exists()


TRAINER = "optimizer.pt training_args.bin trainer_state.json"


@pytest.mark.parametrize(
    ("files", "ranks", "expected"),
    [
        ({"": "epoch_9.pth epoch_10.pth"}, 1, "epoch_10.pth"),
        ({"": "epoch=2-loss=0.9.ckpt epoch=3-loss=0.1.ckpt"}, 1, "epoch=3-loss=0.1.ckpt"),
        ({"checkpoint-8": TRAINER, "checkpoint-10": TRAINER}, 1, "checkpoint-10"),
        ({"checkpoint-8": TRAINER, "checkpoint-10": "optimizer.pt"}, 1, "checkpoint-8"),
        ({"checkpoint-8": "optimizer.pt training_args.bin"}, 1, None),
        ({"epoch_0": "optimizer.bin random_states_0.pkl", "epoch_1": "optimizer.bin"}, 1, "epoch_0"),
        ({"step_1": "__0_0.distcp .metadata", "step_2": "__0_0.distcp"}, 1, "step_1"),
        ({"": "s1_rank0.pt s1_rank1.pt s2_rank0.pt"}, 2, "s1_rank0.pt"),
        ({"": "s1_rank0.pt s1_rank1.pt s2_rank0.pt s2_rank1.pt"}, 2, "s2_rank0.pt"),
    ],
)
def test_the_latest_whole_one(tmp_path, files, ranks, expected):
    names = [f"{folder}/{name}".lstrip("/") for folder, listed in files.items() for name in listed.split()]
    for name in reversed(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"{}" if name.endswith("json") else zipped())
    found = checkpoints.group(tmp_path, dict.fromkeys(names, 1), USUAL_CHECKPOINTS)
    for each in found:
        each.ranks = ranks
    whole = checkpoints.latest(checkpoints.in_series(found)).whole
    assert (whole and whole.name) == expected


@pytest.mark.parametrize(
    ("seen", "way"),
    [
        ({}, Way.FROM_THE_START),
        ({"cut_off": 1}, Way.FROM_THE_START),
        ({"cut_off": 2}, Way.CANNOT_RESUME),
        ({"has_whole": True, "cut_off": 1}, Way.FROM_CHECKPOINT),
        ({"has_whole": True, "can_resume": False}, Way.CANNOT_RESUME),
        ({"has_dead_end": True}, Way.CANNOT_RESUME),
        ({"has_whole": True, "others_in_the_way": True}, Way.OTHERS_IN_THE_WAY),
        ({"others_in_the_way": True}, Way.OTHERS_IN_THE_WAY),
        ({"has_whole": True, "takes_path": False}, Way.SCRIPT_FINDS_IT),
        ({"has_whole": True, "takes_path": False, "cut_off": 1}, Way.WOULD_LOAD_CUT_OFF),
        ({"work_dir_is_gone": True}, Way.WORK_DIR_GONE),
    ],
)
def test_what_an_attempt_goes_on_from(seen, way):
    assert choose_way(Situation(**seen)) is way


SAVER = """
import argparse, os, sys, zipfile
parser = argparse.ArgumentParser()
parser.add_argument("--work-dir", default="W")
parser.add_argument("--resume")
args = parser.parse_args()
if args.resume:
    sys.exit(os.write(1, os.path.relpath(args.resume).encode() + b"\\n") and 0)
def save(name):
    os.makedirs(os.path.dirname(name), exist_ok=True)
    zipfile.ZipFile(name, "w").writestr("a", "param_groups")
"""


def test_a_pointer_is_followed_out_of_the_work_dir(lab):
    ending = "save('far/e_2.pth'); os.mkdir('W'); open('W/last_checkpoint', 'w').write('far/e_2.pth'); 1 / 0"
    lab.write("train.py", SAVER + ending)
    assert lab.run("train", ".", "--max-restarts=1").stdout == "far/e_2.pth\n"


def test_each_rank_gets_its_own_file(lab):
    both = "[save(f'W/step3_rank{rank}.pt') for rank in (0, 1)] if os.environ['RANK'] == '0' else sys.exit()"
    lab.write("train.py", SAVER + both + "\n1 / 0")
    done = lab.run("train", ".", "-l", "spawn", "--nproc=2", "--max-restarts=1")
    assert sorted(done.stdout.split()) == ["W/step3_rank0.pt", "W/step3_rank1.pt"]
