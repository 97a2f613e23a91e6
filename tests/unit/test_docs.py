"""The manual points only to what exists, and its example runs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from keeper_core.demo import open_demo

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_tests_that_it_names_exist():
    named = {name for page in PAGES for name in re.findall(r"`(test_\w+)`", page.read_text())}
    sources = "".join(path.read_text() for path in ROOT.glob("tests/*/test_*.py"))
    assert named
    assert named <= set(re.findall(r"def (test_\w+)", sources))


def test_each_guarantee_names_a_test_that_ci_runs_on_a_real_gateway():
    sources = "".join(path.read_text() for path in ROOT.glob("tests/e2e/test_*.py"))
    essential = set(re.findall(r"mark.essential\(NEW.*\nasync def (test_\w+)", sources))
    _, *guarantees = (ROOT / "docs/guarantees.md").read_text().split("\n## ")
    assert guarantees
    for text in guarantees:
        assert essential & set(re.findall(r"`(test_\w+)`", text)), text.partition("\n")[0]


def test_the_python_example_rolls_a_session_over(tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/scripting.md").read_text(), re.S)[1]
    with open_demo(live=False, folder=tmp_path / "keeper-tui") as demo:
        env = {**os.environ, **demo.config.env, "XDG_CONFIG_HOME": str(tmp_path)}
        printed = subprocess.check_output([sys.executable, "-c", example], env=env, text=True, timeout=120)
    assert printed.endswith("rollover the user asked for it\n")
