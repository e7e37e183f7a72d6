import re
import shlex

import pytest
from lab import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_command_reference_is_current(lab):
    generated = lab.call(lab.python, ROOT / "docs/generate_commands.py").stdout
    assert generated == (ROOT / "docs/commands.md").read_text()


@pytest.mark.torch
def test_the_readmes_commands_print_what_it_shows(lab):
    """The two commands that make an environment are run by .ci/run."""
    session = "".join(re.findall(r"(?s)```console\n(.*?)```", PAGES[0].read_text()))
    commands = re.findall(r"(?m)^\$ mimtrain (.*)\n((?:(?!\$ ).*\n)*)", session)
    assert len(commands) >= 4
    for command, shown in commands:
        done = lab.run(*shlex.split(command), code=int("failed:" in shown))
        words = set(re.findall(r"(?<!\S)[A-Za-z]{5,}(?!\S)", shown))
        assert words <= set((done.stdout + done.stderr).split()), command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
        assert (page.parent / target).exists()
    assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text()
