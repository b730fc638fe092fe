"""The examples in the manual run and print what it quotes, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from foldwise import cli

pytestmark = pytest.mark.usefixtures("one_blas_thread")

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = ["tutorial", "estimating", "forecasting", "calibrating", "explaining"]
REFERENCE_WITH_EXAMPLES = ["formulas", "additive", "validation", "migrating"]


def words_by_line(text):
    return [line.split() for line in text.splitlines() if line.strip()]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in GUIDES + REFERENCE_WITH_EXAMPLES)])
def test_the_examples_run_and_print_what_is_quoted(page, tmp_path, monkeypatch, capsys):
    """A `text` block quotes lines that the example before it prints. A block with no language is not run."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(sh|python|text)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    printed = []
    for language, code in blocks:
        if language == "text":
            assert [line for line in words_by_line(code) if line not in printed] == []
            continue
        if language == "python":
            exec(code, {})
        for line in re.findall(r"^foldwise (.*)", code, re.MULTILINE):
            assert cli.commands(shlex.split(line), standalone_mode=False) is None
        printed = words_by_line(capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        assert not anchor or anchor in anchors(linked)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []
