"""Write docs/api.md from the numpydoc docstrings of the names in `foldwise.__all__`.

Run `python docs/make_api.py` after changing a public docstring. A test fails while the page is out of date.
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from numpydoc.docscrape import NumpyDocString

import foldwise

PAGE = Path(__file__).with_name("api.md")
LONGEST_SIGNATURE = 100  # a longer one gets a line for each parameter
TABLES = ("Parameters", "Other Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns")
PROSE = ("Warnings", "Notes", "References", "Examples")

INTRODUCTION = """\
# API reference

Every name here is imported from `foldwise`. The estimators and transformers also have the methods that scikit-learn's
base classes give them, such as `get_params`, `set_params`, `score` and `fit_transform`. Examples that read a file run
from the root of the repository.

This page is generated from the docstrings by `python docs/make_api.py`, so make any change in the docstrings."""


def exported() -> dict[str, Any]:
    """The package's public functions and classes, by name."""
    return {name: getattr(foldwise, name) for name in foldwise.__all__}


def members(owner: Any) -> dict[str, Any]:
    """The public methods and properties that foldwise defines on a class or its bases, with `fit` first."""
    found = {}
    for name in sorted(dir(owner), key=lambda name: (name != "fit", name)) if inspect.isclass(owner) else ():
        member = inspect.getattr_static(owner, name)
        function = _function(member)
        if not name.startswith("_") and inspect.isfunction(function) and function.__module__.startswith("foldwise."):
            found[name] = member if is_property(member) else function
    return found


def is_property(item: Any) -> bool:
    return isinstance(item, property | cached_property)


def is_called_by_users(item: Any) -> bool:
    """Properties are read, and results and exceptions are made by foldwise, so none of those has a signature here."""
    return not (is_property(item) or is_dataclass(item) or (inspect.isclass(item) and issubclass(item, Exception)))


def docstring(item: Any) -> str:
    """The item's own docstring. `inspect.getdoc` would fall back on an inherited one."""
    return inspect.cleandoc(item.__doc__ or "")


def signature(item: Any) -> inspect.Signature:
    """The signature without `self`, and without annotations, since the table of parameters gives the types."""
    parameters = [one for one in inspect.signature(item).parameters.values() if one.name not in ("self", "cls")]
    return inspect.Signature([one.replace(annotation=one.empty) for one in parameters])


def page() -> str:
    """The whole of docs/api.md."""
    contents, sections = ["| Name | Summary |", "|---|---|"], []
    described: dict[Any, str] = {}  # a method that several classes inherit is described under the first of them
    for name, item in exported().items():
        # The word before the name keeps the links to `fit` and `Fit` apart.
        heading = f"{'class' if inspect.isclass(item) else 'function'} {name}"
        summary = " ".join(docstring(item).split("\n\n")[0].split())
        contents.append(_row(_link(name, heading), summary))
        sections += [f"## {heading}", *_description(name, item)]
        for member_name, member in members(item).items():
            title = f"{name}.{member_name}"
            if member in described:
                sections += [f"### {title}", f"The same as {_link(described[member], described[member])}."]
            elif docstring(member):
                described[member] = title
                sections += [f"### {title}", *_description(title, member)]
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *sections]) + "\n"


def anchor(heading: str) -> str:
    """The name by which a Markdown link refers to this heading."""
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def _function(member: Any) -> Any:
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    return member.__func__ if isinstance(member, classmethod | staticmethod) else member


def _description(name: str, item: Any) -> Iterator[str]:
    """The paragraphs that describe one function, class, method or property."""
    parsed = NumpyDocString(docstring(item))
    if is_called_by_users(item):
        yield _fenced("text", _call(name, signature(item)))
    yield from _prose([*parsed["Summary"], "", *parsed["Extended Summary"]])
    for title in filter(parsed.get, TABLES):
        yield f"**{title}**"
        yield _table(parsed[title])
    if parsed["See Also"]:
        yield "**See also**"
        yield "\n".join(
            "- " + ": ".join(filter(None, [", ".join(f"`{other}`" for other, _ in others), " ".join(text)]))
            for others, text in parsed["See Also"]
        )
    for title in filter(parsed.get, PROSE):
        yield f"**{title}**"
        yield from _prose(parsed[title])


def _call(name: str, parameters: inspect.Signature) -> str:
    if len(line := f"{name}{parameters}") <= LONGEST_SIGNATURE:
        return line
    listed = list(parameters.parameters.values())
    words = [str(one) for one in listed]
    kinds = [one.kind for one in listed]
    if inspect.Parameter.KEYWORD_ONLY in kinds and inspect.Parameter.VAR_POSITIONAL not in kinds:
        words.insert(kinds.index(inspect.Parameter.KEYWORD_ONLY), "*")
    return "\n".join([f"{name}(", *(f"    {word}," for word in words), ")"])


def _prose(lines: list[str]) -> Iterator[str]:
    """Paragraphs of a docstring as Markdown. Doctests and indented formulas become code blocks."""
    for paragraph in filter(None, re.split(r"\n{2,}", "\n".join(lines).strip("\n"))):
        if paragraph.startswith(">>>"):
            yield _fenced("pycon", paragraph)
        elif paragraph.startswith(" "):
            yield _fenced("text", textwrap.dedent(paragraph))
        else:
            yield re.sub(r"::$", ":", paragraph)


def _table(entries: list[Any]) -> str:
    """The entries of a section such as Parameters. A column that is empty in every row is left out."""
    columns: dict[str, list[str]] = {"Name": [], "Type": [], "Default": [], "Description": []}
    for name, kind, description in entries:
        kind, *default = re.split(r",\s*default\s*[=:]?\s*", kind, maxsplit=1)
        columns["Name"].append(", ".join(f"`{one}`" for one in name.replace("\\", "").split(", ") if one))
        columns["Type"].append(kind)
        columns["Default"].append(f"`{default[0]}`" if default else "")
        columns["Description"].append(" ".join(" ".join(description).split()))
    used = {title: cells for title, cells in columns.items() if any(cells)}
    rows = [_row(*cells) for cells in zip(*used.values(), strict=True)]
    return "\n".join([_row(*used), "|---" * len(used) + "|", *rows])


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _link(name: str, heading: str) -> str:
    return f"[`{name}`](#{anchor(heading)})"


def _fenced(language: str, code: str) -> str:
    return f"```{language}\n{code}\n```"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
