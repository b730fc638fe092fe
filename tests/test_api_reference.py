"""The public docstrings are complete, their examples run, and docs/api.md is made from them."""

import ast
import doctest
import inspect
import re
import runpy
import shutil
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from numpydoc.docscrape import NumpyDocString

ROOT = Path(__file__).parent.parent
api = SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "make_api.py")))


def public_items():
    """Each public function, class, method and property by name. An inherited one appears once."""
    names = {}
    for name, item in api.exported().items():
        names[item] = name
        for member_name, member in api.members(item).items():
            names.setdefault(member, f"{name}.{member_name}")
    return {name: item for item, name in names.items()}


PUBLIC = public_items()
CALLABLES = [name for name, item in PUBLIC.items() if not api.is_property(item)]
PROPERTIES = [name for name, item in PUBLIC.items() if api.is_property(item)]


def entries(item, *sections):
    """The type that these sections of the item's docstring give for each name, in order."""
    parsed = NumpyDocString(api.docstring(item))
    return {
        name.strip(" *\\"): entry.type
        for section in sections
        for entry in parsed[section]
        for name in entry.name.split(",")
    }


def has_example(item):
    return any(line.startswith(">>>") for line in NumpyDocString(api.docstring(item))["Examples"])


def test_the_page_is_what_the_generator_gives():
    is_current = api.PAGE.read_text(encoding="utf-8") == api.page()
    assert is_current, "docs/api.md is out of date. Run `python docs/make_api.py`."


def test_each_link_within_the_page_leads_to_one_heading():
    page = api.page()
    anchors = [api.anchor(heading) for heading in re.findall(r"^#+ (.*)", page, re.MULTILINE)]
    links = re.findall(r"\]\(#([^)]*)\)", page)
    assert links
    assert [link for link in links if anchors.count(link) != 1] == []


def test_inherited_and_decorated_methods_are_found_but_not_those_of_scikit_learn():
    assert list(api.members(PUBLIC["Ridge"])) == ["fit", "partial_fit", "predict", "score"]


@pytest.mark.parametrize("name", [name for name, item in PUBLIC.items() if ">>>" in api.docstring(item)])
def test_the_example_runs_as_shown(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(api.docstring(PUBLIC[name]), {}, name, None, None)
    report = []
    result = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert result.attempted
    assert not result.failed, "".join(report)


@pytest.mark.parametrize("name", CALLABLES)
def test_a_callable_has_an_example(name):
    assert has_example(PUBLIC[name])


@pytest.mark.parametrize("name", CALLABLES)
def test_the_documented_parameters_are_those_of_the_signature(name):
    item = PUBLIC[name]
    if is_dataclass(item):
        assert {field.name for field in fields(item)} <= set(entries(item, "Parameters", "Attributes"))
    else:
        expected = list(api.signature(item).parameters) if api.is_called_by_users(item) else []
        assert list(entries(item, "Parameters", "Other Parameters")) == expected


@pytest.mark.parametrize("name", [name for name in CALLABLES if api.is_called_by_users(PUBLIC[name])])
def test_a_documented_default_is_that_of_the_signature(name):
    parameters = inspect.signature(PUBLIC[name]).parameters
    for parameter, kind in entries(PUBLIC[name], "Parameters", "Other Parameters").items():
        if written := re.search(r"default=(.*)", kind):
            assert ast.literal_eval(written[1]) == parameters[parameter].default, parameter


@pytest.mark.parametrize("name", PROPERTIES)
def test_a_property_has_an_example_or_is_among_the_attributes_of_its_class(name):
    owner, attribute = name.split(".")
    assert has_example(PUBLIC[name]) or attribute in entries(PUBLIC[owner], "Attributes")
