"""`like`: the settings of a fit that follows a saved model's recipe."""

import json
from typing import Any

from foldwise.api.result import Fit, load
from foldwise.errors import FoldwiseError
from foldwise.search.model_recipe import SPLITTER
from foldwise.search.options import Options, flag
from foldwise.tables.reading.options import name_list
from foldwise.tables.table import name_key

OF_THE_MODEL = (
    *("formula", "features", "drop", "model", "degree", "intercept", "standardize"),
    *("alpha", "noise_var", "prior_var", "quantile", "kernel", "loss", "select", "effort"),
)
OF_THE_FOLDS = ("cv", "folds", "repeats")
OF_THE_TIME = ("time", "gap", "series", "horizon")
LISTS = ("missing", "not_missing", "categorical")


def settings_like(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The saved settings, with any new ones for the folds, the weights and the reading; and the unflagged options."""
    saved = given["like"] if isinstance(given["like"], Fit) else _loaded(given["like"])
    if saved.recipe is None:
        raise FoldwiseError("Release 0.1.0 saved no recipe with its models. Run the model's own command again.")
    new = {name: given[name] for name in Options.flags() if _is_given(name, given[name])}
    if fixed := [name for name in OF_THE_MODEL if name in new]:
        raise FoldwiseError(f"--like settles the model, so {flag(fixed[0])} does not apply. Leave one of them out.")
    if name_key(str(new.get("target", saved.target))) != name_key(saved.target):
        raise FoldwiseError(f"That model predicts {saved.target!r}, not {new['target']!r}. Leave --target out.")
    settings = json.loads(saved.recipe.settings)
    time, searched_rmse = settings.pop("found_time"), settings.pop("searched_rmse")
    time = None if time is None or new.keys() & {*OF_THE_FOLDS, "time", "group"} else tuple(time)
    settings |= {name: getattr(Options, name) for name in _displaced(settings, new)}
    if settings["cv"] == SPLITTER:
        raise FoldwiseError(
            "That model's folds came from a splitter, which is not saved. Give --cv, --folds or --time."
        )
    lists = {name: tuple(dict.fromkeys([*settings[name], *name_list(given[name] or ())])) for name in LISTS}
    return given | settings | new | lists, {
        "members": saved.recipe.members,
        "searched_rmse": searched_rmse,
        "found_time": time,
    }


def _displaced(saved: dict[str, Any], new: dict[str, Any]) -> set[str]:
    """The saved options that would clash with the new ones, or with having no search."""
    asked, found = Options(**new), set[str]()
    by_rows = saved["cv"] == "loo" and not (saved["group"] or saved["time"])
    if new.keys() & {*OF_THE_FOLDS} or (by_rows and saved["model"] not in ("ols", "ridge")):
        found |= {*OF_THE_FOLDS}
    if asked.folds or asked.has_splitter or asked.repeats != 1:
        found |= {*OF_THE_TIME}
    scheme = "" if asked.cv is None or asked.has_splitter else str(asked.cv).lower()
    if scheme == "none":
        found |= {"horizon", "gap", "series"}
    elif "." in scheme:  # a share of the rows
        found |= {"horizon"}
    if asked.time:
        found |= {"folds", "repeats", *["cv"] * (saved["cv"] == SPLITTER)}
    if asked.cluster or asked.std_errors:
        found |= {"std_errors", *["cluster"] * (asked.std_errors not in ("cluster", "cr2"))}
    return found


def _loaded(path: Any) -> Fit:
    if not (isinstance(path, str) or hasattr(path, "__fspath__")):
        raise FoldwiseError(f"like is a Fit, or the path of a saved one, not a {type(path).__name__}.")
    return load(path)


def _is_given(name: str, value: Any) -> bool:
    """A switch or a list counts only if it is not at its default. Any other option is None unless it is given."""
    default = getattr(Options, name)
    at_default = isinstance(default, bool | tuple) and type(value) is type(default) and value == default
    return value is not None and not at_default
