"""The rules of docs/architecture.md."""

import ast
import re
import sys
import sysconfig
from importlib.util import find_spec

import pytest
from lab import ROOT

from mimtrain.codebase.dialect import built_in_names
from mimtrain.codebase.known import known_codebases

SOURCE = ROOT / "mimtrain"
LAYERS = """__main__ cli commands __init__ api run_info dispatch doctor settings ui sweep supervise plan
    records launchers diagnosis codebase devices host model folders
    tomlfile notes errors warm rank __version__"""


def imports(*layers):
    """(layer, what it imports) for the package's own layers, written `.name`, and for other modules."""
    for path in SOURCE.rglob("*.py"):
        parts = path.with_suffix("").relative_to(SOURCE).parts
        if parts[0] == "demo" or parts[-1] == "torchrun" or (layers and parts[0] not in layers):
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            for alias in node.names if isinstance(node, (ast.Import, ast.ImportFrom)) else ():
                dotted = (getattr(node, "module", None) or alias.name).split(".")
                level = getattr(node, "level", 0)
                yield parts[0], "." + [*parts[:-level], *dotted][0] if level else dotted[0]


def test_imports_point_down():
    order = LAYERS.split()
    own = {(layer, name[1:]) for layer, name in imports() if name[0] == "."}
    assert [pair for pair in own if order.index(pair[0]) > order.index(pair[1])] == []


def test_only_the_top_knows_click_and_nothing_imports_torch():
    assert {layer for layer, name in imports() if name in ("click", "rich")} == {"cli", "commands", "ui"}
    assert not {name for _, name in imports()} & {"torch", "numpy", "pip", "setuptools"}


def test_what_runs_beside_a_script_needs_only_the_standard_library():
    names = {name for _, name in imports("rank", "warm")} - {".rank", ".warm", "mimtrain", "sitecustomize"}
    names.discard("_frozen_importlib_external")
    names.discard("typing_extensions")  # for the type checker only
    for name in names - set(sys.builtin_module_names):
        origin = find_spec(name).origin
        assert origin == "frozen" or origin.startswith(sysconfig.get_path("stdlib")), name
        assert "site-packages" not in origin


@pytest.mark.parametrize(
    "policy",
    [
        "supervise/stopping",
        "supervise/going_on",
        "supervise/turns",
        "sweep/halving",
        "supervise/retrying",
        "launchers/slurm/endings",
    ],
)
def test_policies_touch_no_process_clock_or_file(policy):
    source = (SOURCE / f"{policy}.py").read_text()
    assert not re.search(r"(?m)^(import|from) (os|subprocess|time|pathlib|socket)\b", source)


def test_only_the_launchers_test_a_launchers_name():
    pattern = r"""launcher(\.name)? *(==|!=|in|not in) *\(?["']"""
    outside = [path for path in SOURCE.rglob("*.py") if not {"launchers", "demo"} & set(path.parts)]
    assert not [path for path in outside if re.search(pattern, path.read_text())]


@pytest.mark.parametrize("layer", ["launchers", "supervise", "rank", "warm"])
def test_no_codebase_is_named(layer):
    """Two dialects' names are also a Python decorator and MPICH's launcher."""
    names = "|".join(
        [*(set(built_in_names()) - {"dataclass", "hydra"}), *known_codebases(), "mmengine", "mmcv"]
    )
    assert not [path for path in (SOURCE / layer).rglob("*.py") if re.search(names, path.read_text().lower())]
