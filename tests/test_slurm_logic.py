"""The parts of the Slurm launcher that need no cluster."""

import pytest

from mimtrain.errors import Refusal
from mimtrain.launchers.queue import Batch
from mimtrain.launchers.slurm import endings
from mimtrain.launchers.slurm.batch import batch_script, limit_seconds, warning_seconds
from mimtrain.launchers.slurm.client import QueueEntry
from mimtrain.launchers.slurm.layout import lay_out
from mimtrain.model.options import Request
from mimtrain.model.states import State
from mimtrain.model.verbs import Verb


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
    assert lay_out(request(**options), False, lambda: 4) == nodes_ranks_gpus


def test_a_layout_that_would_hold_idle_gpus_is_refused():
    with pytest.raises(Refusal, match="--gpus 8"):
        lay_out(request(gpus=6, gpus_per_node=4), False, lambda: 4)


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
