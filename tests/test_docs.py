"""The examples in the manual run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from foldwise import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/tutorial.md",
        "docs/formulas.md",
        "docs/additive.md",
        "docs/migrating.md",
        "docs/explaining.md",
    ],
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {})
        for line in re.findall(r"^foldwise (.*)", code, re.MULTILINE):
            assert cli.commands(shlex.split(line), standalone_mode=False) is None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\(([^):#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
