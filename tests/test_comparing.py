"""Finding runs and comparing them."""

import csv
import html
import os
import re
import shutil

import pytest
from conftest import require
from lab import TESTS

HOSTILE = "=<script>document.title='ran'</script>"


@pytest.fixture
def two(lab):
    lab.script("stepper.py", "train.py")
    lab.run("train", ".", "--lr=10", "--label=fast")
    lab.run("train", ".", "--lr=9", "--label", HOSTILE)
    return [run["id"] for run in lab.json("runs")][::-1]


def test_runs_tells_them_apart_within_80_columns(lab, two):
    lines = lab.run("runs", cwd=lab / "out").stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert "val_score 100" in lines[2] and "[fast] . --lr=10" in lines[2]
    assert two[0] in lab.run("runs", "--all", cwd=lab.site).stdout
    for name in ("fast", two[0][-4:], "out"):
        assert lab.json("show", name)["id"] == two[0]


def test_compare(lab, two):
    found = lab.json("compare")
    assert (found["keys"], found["metric"]) == (["lr"], "val_score")
    assert [(run["settings"], run["last"]) for run in found["runs"]] == [
        ({"lr": "10"}, 100),
        ({"lr": "9"}, 90),
    ]
    rows = list(csv.reader(lab.run("compare", *two, "--csv").stdout.splitlines()))
    assert rows[2][1] == f"'{HOSTILE}"
    plot = lab.run("compare", "--metric=loss").stdout.partition("\n\n")[2]
    assert "loss" in plot and "B" in plot
    assert lab.json("diff", *two) == {"arguments and config": ["lr 10 -> 9"], "libraries": [], "files": []}


def test_the_page_sorts_in_a_real_browser_and_text_stays_text(lab, two):
    browser = require(shutil.which("chromium"), "chromium is not installed")
    lab.run("compare", "--html=page.html")
    page = (lab / "page.html").read_text()
    assert "http" not in page
    lab.write("page.html", page + "<script>document.querySelectorAll('button')[3].click()</script>")
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", f"--user-data-dir={lab.site}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    shown = lab.call(browser, *flags, "--dump-dom", (lab / "page.html").as_uri()).stdout
    assert "<title>mimtrain compare</title>" in shown and shown.count("<polyline") == 4
    assert re.findall(r"<tr style.*?<td>(\S+?)</td>", shown) == two[::-1]  # 9 before 10
    assert html.escape(HOSTILE, quote=False) in shown


def test_a_record_of_the_first_release_compares(lab, two):
    shutil.copytree(TESTS / "format-1/runs", lab / ".mimtrain/runs", dirs_exist_ok=True)
    old = lab.json("runs")[-1]["id"]
    assert [run["state"] for run in lab.json("compare", old, "fast")["runs"]] == ["failed", "succeeded"]
    assert "no snapshot" in lab.run("diff", old).stdout + lab.refusal("rerun", old)


def test_runs_in_python(lab, two):
    lab.api(
        """
        result = mimtrain.train(".", other_args=["--lr=2"])
        ok, message = result
        assert result == (True, message) and result.run.id == mimtrain.runs()[0].id
        run = mimtrain.show("fast")
        assert (run.state, run.metrics["val_score"].last, run.work_dir.name) == ("succeeded", 100, "out")
        assert run.checkpoints[-1] == run.latest_checkpoint == run.work_dir / "step_3.pth"
        assert mimtrain.train("absent.py").run is None
        assert mimtrain.rerun("fast").run.metrics == run.metrics
        """
    )
