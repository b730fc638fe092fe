"""The first things to say of a fit, in everyday words: what it is, how far off it is, and for which rows that holds."""

import json
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.errors import listing
from foldwise.present.text import is_forecast, number, subject_of
from foldwise.results import Finding, Member, Result
from foldwise.terms.survey import quantiles

# The findings that change whether, or for what, the predictions should be used.
URGENT = ("leak", "time_order", "groups", "duplicates", "no_gain", "heavy_tails", "outliers")
BOUNDS = (0, 1, 100)  # that the automatic search may keep a count, a share or a percentage within
LINE = "a straight line: each column adds its own amount"
KINDS = {
    "mean": "the average: no column helped, so every row gets the same prediction",
    "additive": "a sum of curves: each column adds its own amount, which need not follow a straight line",
    "interactions": "a formula in which columns also act in pairs",
    "kernel": "one that predicts from the most similar training rows",
    "trees": "boosted trees: a sum of many small sets of yes-or-no rules",
}
MEMBERS = {
    "interactions": "a formula with pairs of columns",
    "kernel": "the most similar training rows",
    "trees": "boosted trees (yes-or-no rules)",
}


@dataclass(frozen=True)
class Misses:
    """The sizes that half, and nine in ten, of the held-out rows' misses stay within."""

    half: float
    most: float

    @classmethod
    def of(cls, result: Result, guessing: bool = False) -> Misses:
        rows = result.held_out
        sizes = np.abs(rows["actual"].to_numpy() - (result.target_mean if guessing else rows["prediction"].to_numpy()))
        return cls(*quantiles(sizes, rows["weight"].to_numpy(), [0.5, 0.9]).tolist())


def quantile_of(result: Result) -> float | None:
    """The quantile that the model predicts, or None if it predicts the mean or the median."""
    quantile = json.loads(result.recipe.settings)["quantile"] if result.recipe else None
    return None if quantile == 0.5 else quantile


def share_below(result: Result) -> float:
    rows = result.held_out
    return float(np.average((rows["actual"] <= rows["prediction"]).to_numpy(), weights=rows["weight"].to_numpy()))


def kind_of(result: Result) -> str:
    """Describe the model in words that complete the sentence "The model is ..."."""
    held = result.held_out["prediction"] if result.held_out.height and not result.named else pl.Series([np.nan])
    stops = [f"{end:g}" for end in BOUNDS if end in (held.min(), held.max()) and held.n_unique() > 1]
    return _kind(result) + f", but predictions stop at {listing(stops)}" * bool(stops)


def _kind(result: Result) -> str:
    if result.recipe and len(members := result.recipe.members) > 1:
        parts = (f"{one.weight:.0%} from {_member(one)}" for one in members)
        return f"a weighted average: {listing(parts)}"
    if result.recipe:
        key, degree, transform = members[0].model, members[0].degree, members[0].transform
    else:
        key, degree, transform = result.leaderboard.filter("chosen")["model", "degree", "transform"].row(0)
    if result.formula and key != "kernel":
        return "the formula that was asked for"
    if key == "mean" and result.named:
        return "the average: every row gets the same prediction"
    if key in KINDS and transform != "linear":
        logs = key == "additive" and "log target" in transform
        return "a product of curves: each column multiplies the prediction by its own factor" if logs else KINDS[key]
    if "log target" in transform:
        return "a product: each column multiplies the prediction by its own factor"
    curved = (degree or 1) > 1 or "log" in transform
    return KINDS["additive"] if curved else LINE


def _member(member: Member) -> str:
    straight = member.degree == 1 and not member.transform
    words = MEMBERS.get(member.model, "a straight line" if straight else "a sum of curves")
    return words.replace("sum of curves", "product of curves") if member.power == 0 else words


def scope_of(result: Result) -> str:
    """Describe the rows that the error is valid for, in words that complete the sentence "This holds for ..."."""
    assert result.error
    groups = [result.recipe.group] if result.recipe else [use.name for use in result.columns if use.role == "group"]
    new = f"a new {groups[0]}" if any(groups) else ""
    if steps := result.error.horizon:
        return (
            f"forecasts {'up to ' * (steps > 1)}{steps:,} time step{'s' * (steps > 1)} ahead"
            + f", for {new}" * bool(new)
        )
    if is_forecast(result):
        return "later rows"
    if result.new_groups:
        return f"more rows of a known {subject_of(result)}"
    return f"rows of {new}" if new else "more rows like those in the table"


def findings_by_urgency(result: Result) -> tuple[list[Finding], list[Finding]]:
    """Split the findings into the urgent ones, of which there are at most two of a kind, and the rest."""
    codes = [finding.code for finding in result.findings]
    first = [place for place, code in enumerate(codes) if code in URGENT and codes[:place].count(code) < 2]
    return [result.findings[place] for place in first], [one for k, one in enumerate(result.findings) if k not in first]


def more_rows(result: Result) -> str:
    """Say whether more rows would help, by comparing the error on all the training rows with that on half of them."""
    if (curve := result.learning_curve) is None or curve.height < 2:
        return ""
    most, rmse = curve["rows", "rmse"].row(-1)
    half = curve[:-1].sort((pl.col("rows") / most).log(2).add(1).abs()).row(0, named=True)
    change = f"Going from {half['rows']:,} to {most:,} training rows"
    if half["low"] > 0 and half["cost"] > 0.01 * rmse:
        gain = half["cost"] / half["rmse"]
        return (
            f"More rows would probably help. {change} lowered the RMSE by {gain:.0%}; later gains are usually smaller."
        )
    if half["high"] < 0.03 * rmse:
        return f"More rows would hardly help this model. {change} lowered the RMSE by under 3%, if at all."
    ends = f"{number(-half['high'], 3)} to {number(-half['low'], 3)}"
    return f"These rows cannot tell whether more would help. {change} changed the RMSE by {ends}."
