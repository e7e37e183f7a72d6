import random

import pytest
from soak import one_run


@pytest.mark.torch
@pytest.mark.parametrize("seed", range(12))
def test_a_random_fault_leaves_no_process_and_a_true_record(lab, seed):
    one_run(lab, random.Random(seed))
