import inspect

import pytest

import mimtrain
from mimtrain.model.options import OPTIONS, Options


def test_every_outcome_is_returned(lab, toy):
    lab.write("bad.py", "raise SystemExit(5)")
    lab.api(
        """
        from concurrent.futures import ThreadPoolExecutor
        import sys
        assert mimtrain.train("toy", "c.py", 1)[0]
        assert ThreadPoolExecutor().submit(mimtrain.train, "toy", "c", other_args=["--x", 1]).result()[0]
        for (ok, message), words in [
            (mimtrain.train("bad.py"), "exited with code 5"),
            (mimtrain.train("toy", "absent.py"), "no config"),
            (mimtrain.train("absent"), "pip install absent"),
            (mimtrain.train("toy", "c", gpus=-1), "whole number"),
            (mimtrain.train("toy", "c", graze=1), "Did you mean grace"),
            (mimtrain.train("toy", "c", other_args="--a 1"), "must be a list"),
            (mimtrain.test("toy", "c"), "no test script"),
            (mimtrain.run("toy", "absent"), "no tool"),
            (mimtrain.resume("absent"), "no run"),
            (mimtrain.gridsearch("toy", "c"), "nothing to search"),
        ]:
            assert not ok and words in message, message
        assert not {"torch", "numpy", "pip", "setuptools", "toy"} & set(sys.modules)
        """
    )


@pytest.mark.parametrize("verb", ["train", "test", "gridsearch"])
def test_the_signature_has_every_option(verb):
    named = {*inspect.signature(getattr(mimtrain, verb)).parameters, *Options.__annotations__}
    assert {name for name, option in OPTIONS.items() if verb in option.verbs} <= named
    assert set(Options.__annotations__) <= set(OPTIONS)


def test_mims_positional_order():
    order = "package config gpus gpus_per_node cpus_per_task partition launcher port srun_args other_args"
    assert list(inspect.signature(mimtrain.train).parameters)[:10] == order.split()
