"""The values of `--model`. A new model is one file in this package, and one line in `MODELS`."""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foldwise.search.families.family import ModelChoice

# Where each `ModelChoice` is. They are imported on first use, so that `--help` can list them at once.
MODELS = {
    "auto": "foldwise.search.families.automatic:AUTO",
    "ols": "foldwise.search.families.linear:OLS",
    "ridge": "foldwise.search.families.linear:RIDGE",
    "bayes": "foldwise.search.families.linear:BAYES",
    "lad": "foldwise.search.families.quantile:LAD",
    "kernel": "foldwise.search.families.kernel:KERNEL",
    "additive": "foldwise.search.families.additive:ADDITIVE_MODEL",
}
FORMULA_SEARCH = "foldwise.search.families.formula_search:FORMULA_SEARCH"


@cache
def model_named(name: str, formula: bool = False) -> "ModelChoice":
    choice: "ModelChoice" = resolve_name(FORMULA_SEARCH if formula and name == "auto" else MODELS[name])
    return choice


def glossary() -> dict[str, str]:
    """What each name in a leaderboard means."""
    return {kind.key: kind.meaning for name in MODELS for kind in model_named(name).kinds}
