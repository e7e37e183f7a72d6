"""Metrics that a script only prints."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mimtrain.records.metrics import Metrics, Source
from mimtrain.records.printed import usual_row


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("epoch 3  loss 0.25  accuracy 95.7", {"epoch": 3, "loss": 0.25, "accuracy": 95.7}),
        ("Test:  Acc@1 75.5 Acc@5 92.0", {"Test_Acc@1": 75.5, "Test_Acc@5": 92}),
        ("[val] mIoU=0.5, lr=0.1", {"val_mIoU": 0.5, "lr": 0.1}),
        (
            "train loss: 2 acc: 0.9 | valid loss: 3 acc: 0.8",
            {"train_loss": 2, "train_acc": 0.9, "valid_loss": 3, "valid_acc": 0.8},
        ),
        ("Epoch: [1] [ 5/50] loss: 2.5 acc: 0.5", {"epoch": 1, "loss": 2.5, "acc_step": 0.5}),
        ("Epoch [1/50] val acc: 0.5", {"epoch": 1, "val_acc": 0.5}),
        ("Iter [300/900] val_acc: 0.5", {"iter": 300, "val_acc": 0.5}),
        ("[eval.py:12] data/test loss: 1.5", {"eval.py": 12, "loss": 1.5}),
        ("Namespace(dice=0.5, lr=0.1)", {}),
        ("{'eval': False, 'acc': 0.5} test=None auc=0.7", {"acc": 0.5, "auc": 0.7}),
        ("torch 2.16 keeps the top5 3 models, accuracy 2.1.0", {}),
    ],
)
def test_a_line(line, row):
    assert usual_row(line) == row


@pytest.mark.parametrize("heading", ["Test: ", " * "])
def test_an_evaluations_summary_counts_and_not_its_batches(heading):
    lines = [
        "Epoch: [0][ 9/10]  Loss 1.5e+00 (1.9e+00)  Acc@1 100.00 ( 80.00)",
        "Test: [ 4/ 5]  Loss 1.0e+00 (2.0e+00)  Acc@1  90.00 ( 55.00)",
        f"{heading} Acc@1 60.000 Acc@5 85.000",
    ]
    metrics = Metrics(map(usual_row, lines), source=Source.OUTPUT)
    assert metrics.last(metrics.main()) == metrics.best(metrics.main(), "max") == 60


@given(
    st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from([": ", "=", " = ", " ", "   "]),
    st.sampled_from(["", ",", "%", " |", ")"]),
)
def test_a_printed_number_is_read_back(value, link, after):
    assert usual_row(f"val_loss{link}{value}{after}") == {"val_loss": value}
