import subprocess
import sys
from xml.etree import ElementTree

import pytest
from oracles import complete_table

import foldwise as fw
from foldwise.present.text import number

NASTY = r"<b>_%&|\x $1 [a](b)" + "\x1b"


@pytest.fixture(scope="module")
def fits():
    table = complete_table(0).rename({"a": NASTY})
    return [fw.fit(table, formula=f"y ~ `{NASTY}` + {more}") for more in ("kind", "b | side")]


def test_each_fit_has_a_column_with_its_estimates_and_facts(fits):
    rows = [line.split() for line in fw.table({"pooled": fits[0], "within": fits[1]}).splitlines()]
    b = fits[1].coefficients.row(1, named=True)
    assert rows[0] == ["pooled", "within"]
    assert rows[rows.index(["b", number(b["estimate"]) + "***"]) + 1] == [f"({number(b['std_error'])})"]
    assert ["Fixed", "effects:", "side", "no", "yes"] in rows and ["Rows", "70", "70"] in rows
    assert rows[-1] == ["Reference", "labels:", f"kind={fits[0].estimation.references['kind']}."]


def test_names_stay_text_in_every_format(fits):
    assert all("\x1b" not in fw.table(fits, kind) for kind in ("text", "markdown", "latex", "html"))
    assert r"\<b\>\_%\&\|\\x \$1 \[a\](b)" in fw.table(fits, "markdown")
    assert r"\textless{}b\textgreater{}\_\%\&\textbar{}\textbackslash{}x \$1 {[}a{]}(b)" in fw.table(fits, "latex")
    assert NASTY[:-1] + r"\x1b" in [cell.text for cell in ElementTree.fromstring(fw.table(fits, "html")).iter("th")]


def test_show_sets_saved_models_side_by_side(fits, tmp_path):
    for name, fit in zip("ab", fits, strict=True):
        fit.save(tmp_path / f"{name}.fw")
    command = [
        sys.executable,
        "-c",
        "from foldwise.cli import main; main()",
        "show",
        "a.fw",
        "b.fw",
        "--format",
        "latex",
    ]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert printed == fw.table(dict(zip("ab", fits, strict=True)), "latex") + "\n"


@pytest.mark.parametrize(
    ("given", "kind", "cause"), [([], "text", "one or more fits"), ("a.fw", "tex", "Did you mean 'text'")]
)
def test_mistakes_are_explained(given, kind, cause):
    with pytest.raises(fw.FoldwiseError, match=cause):
        fw.table(given, kind)
