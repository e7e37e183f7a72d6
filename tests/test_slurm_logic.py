"""The parts of the Slurm launcher that need no cluster."""

import pytest

from mimtrain.diagnosis.evidence import Evidence
from mimtrain.errors import Refusal
from mimtrain.launchers.queue import Batch
from mimtrain.launchers.slurm import client, endings
from mimtrain.launchers.slurm.batch import batch_script, limit_seconds, warning_seconds
from mimtrain.launchers.slurm.client import QueueEntry, cancel_command
from mimtrain.launchers.slurm.layout import fewest_nodes, lay_out, usable_gpus
from mimtrain.launchers.slurm.sbatch import Sbatch
from mimtrain.launchers.slurm.site import joined, read_site
from mimtrain.model.options import Request
from mimtrain.model.states import State, StopReason
from mimtrain.model.verbs import Verb
from mimtrain.model.verdict import Verdict


def request(**options):
    return Request(Verb.TRAIN, "toy", None, [], "/", typed=list(options), **options)


def test_the_batch_script():
    flags = ["--nodes=2", '--job-name=a "b"', "--comment", "c d"]
    batch = Batch(flags, "/my project", ["python", "-m", "mimtrain", "supervise"], ["train", "$(id)"])
    assert batch_script(batch, "'/runs/1'").splitlines() == [
        "#!/bin/sh",
        "#SBATCH --nodes=2",
        r'#SBATCH "--job-name=a \"b\""',
        '#SBATCH --comment "c d"',
        "trap '' USR1  # until mimtrain can take the warning",
        '[ -e "${MIMTRAIN_TICKET:-/}" ] || exit 0  # withdrawn, after sbatch had timed out',
        "unset MIMTRAIN_TICKET",
        "record='/runs/1'",
        'mkdir -p "$record" && exec >>"$record/supervisor.log" 2>&1',
        "cd '/my project' || exit",
        """exec python -m mimtrain supervise "$record" train '$(id)'""",
    ]


@pytest.mark.parametrize(
    ("limit", "seconds"),
    [
        ("5", 300),
        ("5:30", 330),
        ("1:00:00", 3600),
        ("1-2", 93600),
        ("1-0:1", 86460),
        ("0", None),
        ("infinite", None),
    ],
)
def test_time_limits(limit, seconds):
    assert limit_seconds(limit) == seconds


def test_the_warning_leaves_most_of_a_short_limit():
    assert [warning_seconds(request(time=limit)) for limit in ("2", "60", None)] == [40, 150, 150]


@pytest.mark.parametrize(
    ("options", "nodes_ranks_gpus"),
    [
        ({}, (1, 1, 1)),
        ({"gpus": 0, "nproc": 3}, (1, 3, 0)),
        ({"gpus": 6}, (2, 6, 6)),
        ({"gpus": 5}, (5, 5, 5)),
        ({"gpus": 4, "gpus_per_node": 1}, (4, 4, 4)),
        ({"nnodes": 2, "gpus_per_node": 3}, (2, 6, 6)),
    ],
)
def test_layouts_on_nodes_of_four(options, nodes_ranks_gpus):
    assert lay_out(request(**options), False, lambda: [4] * 9) == nodes_ranks_gpus


def test_a_layout_that_would_hold_idle_gpus_is_refused():
    with pytest.raises(Refusal, match="--gpus 8"):
        lay_out(request(gpus=6, gpus_per_node=4), False, lambda: [4] * 9)


@pytest.mark.parametrize(
    ("slurm", "ours"),
    [
        ("PENDING", State.PENDING),
        ("COMPLETING", State.RUNNING),
        ("CANCELLED", State.STOPPED),
        ("TIMEOUT", State.FAILED),
    ],
)
def test_slurms_states(slurm, ours):
    assert endings.standing("7", QueueEntry(slurm, "None")).state is ours


@pytest.mark.parametrize(
    ("fields", "count", "expected"),
    [
        ({"Restarts": "1"}, "0", True),
        ({"Restarts": "1"}, "1", False),
        ({"PreemptTime": "2027-01-01"}, "0", True),
    ],
)
def test_preemption(fields, count, expected):
    assert endings.was_preempted(fields, {"SLURM_RESTART_COUNT": count}) is expected


@pytest.mark.parametrize("state", ["RESV_DEL_HOLD", "SPECIAL_EXIT", "RESIZING", "STAGE_OUT", "EXPEDITING"])
def test_every_other_state_is_live(state):
    assert endings.standing("7", QueueEntry(state, "None")).state.is_live


def test_a_mixed_partition():
    nodes = ["gpu:a100:8(S:0-1)", "gpu:v100:4", "gpu:v100:4", "gpu:v100:4", "gpu:1g.10gb:28,tmp:9", "(null)"]
    assert [usable_gpus(node, None) for node in nodes] == [8, 4, 4, 4, 0, 0]
    assert [usable_gpus(node, "1g.10gb") for node in nodes] == [0, 0, 0, 0, 28, 0]
    assert [fewest_nodes(gpus, [8, 4, 4, 4]) for gpus in (8, 12, 16)] == [1, 3, 4]


def test_a_job_on_another_cluster_is_cancelled_there():
    assert cancel_command(["7_1;far", "8;far"]) == ["scancel", "--quiet", "--clusters=far", "7_1", "8"]


def test_site_flags():
    asked, site = read_site(request(srun_args=["-t5", "--part", "a", "--gres=tmp:9", "-O"]), is_batch=True)
    assert (asked.time, asked.partition) == ("5", "a")
    assert joined({"gres": "gpu:2", "ntasks-per-node": 2}, site) == ["--gres=gpu:2,tmp:9", "-O"]
    with pytest.raises(Refusal, match="contradict"):
        read_site(request(srun_args=["--cpus-per-gpu=2"], cpus_per_task=3), is_batch=False)


def test_a_warning_before_a_preemption_is_not_a_time_limit(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(client, "job_fields", lambda job: {"PreemptTime": "2027-01-01T00:00:00"})
    evidence = Evidence(None, {}, StopReason.TIME_LIMIT)
    assert Sbatch().interruption(evidence, Verdict(State.STOPPED)).cause_name == "preempted"
