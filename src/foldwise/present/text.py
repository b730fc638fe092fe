"""Numbers and sentences that the terminal and the report share."""

import math
import unicodedata

import polars as pl

from foldwise.errors import listing
from foldwise.results import Additive, ErrorEstimate, Estimation, Result

INTERACTION_CAPTION = "A term that is also in an interaction is tested at the other's reference label, or at zero."


def number(value: float | None, digits: int = 4) -> str:
    """Write a number to about `digits` significant figures. Only very large or small ones get an exponent."""
    if value is None or math.isnan(value):
        return ""
    if value == 0 or not 1e-4 <= abs(value) < 1e10:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def signed(value: float) -> str:
    return "+" * (value > 0) + number(value, 3)


def r_squared(value: float) -> str:
    """Write R2 with enough decimal places to show how far it is from one."""
    return (
        f"{value:.{min(max(1 - math.floor(math.log10(1 - value + 1e-12)), 3), 8)}f}" if value > -100 else number(value)
    )


def p_value(value: float | None) -> str:
    return "" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def printable(text: str) -> str:
    """Replace the characters in a user's text that a terminal would act on instead of showing."""
    unsafe = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(" " if c.isspace() else ascii(c)[1:-1] if unicodedata.category(c) in unsafe else c for c in text)


def short(text: str, most: int = 80) -> str:
    """Shorten a long text by cutting out its middle, since names that begin alike differ at the end."""
    text = printable(text if len(text) <= 2 * most else text[:most] + text[-most:])
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def with_interval(error: ErrorEstimate) -> str:
    return f"{number(error.rmse)} ({interval_words(error.level, error.low, error.high)})"


def interval_words(level: float, low: float, high: float) -> str:
    if high == float("inf"):
        return "too few rows or groups for an interval"
    return f"{level:.0%} interval {number(low)} to {number(high)}"


def has_own_coefficients(result: Result) -> bool:
    """Whether the coefficients belong to the chosen model, and not to a linear model that is shown beside it."""
    return result.estimation.model == result.model


def is_forecast(result: Result) -> bool:
    """Whether the folds ran forward in time. Only such folds have a last value to compare the model with."""
    return result.error is not None and result.error.last_value_rmse is not None


def best_of_each(result: Result) -> pl.DataFrame:
    """The leaderboard with one row for each kind of model: the winner, or its best penalty and width."""
    ranked = result.leaderboard.sort(~pl.col("chosen"), "cv_loss", maintain_order=True)
    kind = pl.struct("model", "degree", pl.col("transform").str.replace(", local solves( at half weight)?", ""))
    return ranked.filter(kind.is_first_distinct()).sort("cv_loss", maintain_order=True)


def leaders(result: Result, most: int = 10) -> pl.DataFrame:
    """The best few kinds of model, with the winner and the mean."""
    return best_of_each(result).filter((pl.int_range(pl.len()) < most) | pl.col("chosen") | (pl.col("model") == "mean"))


def by_absolute_loss(board: pl.DataFrame) -> bool:
    """Whether the candidates in this leaderboard were ranked by absolute loss, and not by squared loss."""
    return not board["cv_loss"].equals(board["cv_mse"], check_names=False)


def clearest(coefficients: pl.DataFrame, count: int, named: bool = False) -> pl.DataFrame:
    """The intercept and the terms that lie most standard errors from zero, in the table's order.

    A column's second term counts for half, and so on, so that one category's labels do not crowd out the rest.
    In a `named` model, a column with more labels than can be shown is there as a control, so its labels come last.
    """
    strength = (pl.col("estimate") / pl.col("std_error")).abs().fill_nan(0).fill_null(0)
    strength /= strength.rank("ordinal", descending=True).over("column")
    if named:
        strength = pl.when(pl.len().over("column") > count).then(-1 / (1 + strength)).otherwise(strength)
    strength = pl.when(pl.col("column").is_null()).then(math.inf).otherwise(strength)
    return coefficients.filter(strength.rank("ordinal", descending=True) <= count)


def subject_of(result: Result) -> str:
    """The name of the column that identifies the subjects, for a result that has `new_groups`."""
    return next(finding.columns[0] for finding in result.findings if finding.code == "groups")


def naive_forecasts(error: ErrorEstimate) -> dict[str, str]:
    """Describe the RMSE of repeating the last "value" and the last "season", under those keys.

    Each forecast first knows only what the model knew. Its RMSE when told each new value follows, if that differs.
    """
    if error.last_value_rmse is None:
        return {}
    if error.naive_rmse is None:  # A model that release 0.1.0 saved has only the second figure.
        return {"value": f"{number(error.last_value_rmse)}, if told each time's mean"}
    pairs = {
        "value": (error.naive_rmse, error.last_value_rmse),
        "season": (error.seasonal_naive_rmse, error.last_season_rmse),
    }
    return {
        what: number(fair)
        + f" ({error.season} steps)" * (what == "season")
        + f"; {number(told)} if told each new value" * (told != fair)
        for what, (fair, told) in pairs.items()
        if fair is not None
    }


def measure_caption(result: Result) -> str:
    """Say whether the errors are weighted and, for a forecast, how the latest fold did."""
    words = [f"Errors are weighted by {use.name}." for use in result.columns if use.role == "weights"]
    if is_forecast(result) and result.folds.height > 1:
        words.append(
            f"Early folds have little past to learn from; the latest has RMSE {number(result.folds['rmse'][-1])}."
        )
    return " ".join(words)


def choice_caption(result: Result) -> str:
    """Explain why the candidate with the lowest score may not have won."""
    if result.leaderboard.is_empty():
        return ""
    best = result.leaderboard.sort("cv_loss").row(0, named=True)
    tuned = "The best score is of a model tuned on these rows, so it is a little too good. " * bool(best["optimistic"])
    scale = f" These scores are of {result.response}." * (result.response != result.target)
    chosen = result.leaderboard.filter("chosen").row(0, named=True)
    flexible = chosen["model"] == "blend" or (chosen["model"] == "kernel" and best["model"] not in ("kernel", "blend"))
    tie = (
        "The tie goes to the kind of model that tends to do better on new rows." if flexible else "A simpler tie wins."
    )
    return (tuned + tie * (not best["chosen"]) + scale).strip()


def candidate_name(row: dict[str, object]) -> str:
    degree = row["degree"] not in (None, 0, 1) and row["model"] != "interactions"
    return ", ".join(
        str(part) for part in (row["model"], degree and f"degree {row['degree']}", row["transform"]) if part
    )


def leading_terms(additive: Additive, most: int) -> pl.DataFrame:
    """The terms whose estimates vary most, in the model's order."""
    if additive.curves.is_empty():
        return additive.terms
    spread = additive.curves.group_by("term", maintain_order=True).agg(pl.std("estimate", ddof=0))["estimate"]
    return additive.terms.filter(spread.rank("ordinal", descending=True) <= most)


def additive_caption(result: Result) -> str:
    """Say which model the additive terms belong to, and what scale they are on."""
    assert result.additive
    model, words = result.additive.model, []
    if model != result.model:
        error = number(result.additive.cv_rmse)
        words.append(f"These are of a readable model near the winner: {model}, whose held-out RMSE is {error}.")
    if result.response != result.target or "log target" in model:
        words.append(f"They are on the scale of {result.response if result.formula else f'log({result.target})'}.")
    return " ".join(words)


def error_kind(estimation: Estimation) -> str:
    """The kind of standard errors in a few words."""
    by = " and ".join(estimation.clusters) or "group"
    kinds = {"hc3": "HC3", "cluster": f"by {by}", "cr2": f"by {by} (CR2)", "hac": "Newey-West"}
    return kinds.get(estimation.std_errors, estimation.std_errors)


def coefficients_meaning(result: Result) -> str:
    """Explain how to read a coefficient. Powers and interactions are read differently from plain terms."""
    terms = result.coefficients["term"]
    if terms.str.contains(r"\^[0-9]+$").any() or (result.formula and terms.str.contains(":").any()):
        return (
            "A column that has powers or is in an interaction acts through all its terms at once, so one such "
            "coefficient is not the worth of a step in it."
        )
    return (
        f"A coefficient is the change in {result.response} for one more unit of its term, or for having its label "
        "instead of the reference, with every other term held fixed."
    )


def coefficients_caption(result: Result) -> str:
    estimation, words = result.estimation, []
    if not has_own_coefficients(result):
        error = number(estimation.cv_rmse)
        words.append(f"Those of the best linear model, {estimation.model}, whose held-out RMSE is {error}.")
    if result.response != result.target:
        words.append(f"Coefficients are on the scale of {result.response}.")
    if estimation.references:
        words.append(
            f"Labels are against {listing((f'{name}={to}' for name, to in estimation.references.items()), 8)}."
        )
    if estimation.absorbed:
        effects = listing(f"{name} ({count:,} labels)" for name, count in estimation.absorbed.items())
        within = estimation.statistics.get("within_r2")
        words.append(f"Fixed effects: {effects}{'' if within is None else f'; within R2 {r_squared(within)}'}.")
    by = " and ".join(f"{name} ({count:,})" for name, count in estimation.clusters.items()) or "group"
    kinds = {
        "posterior": "Standard errors are posterior standard deviations.",
        "hc3": "Standard errors are HC3.",
        "cluster": f"Standard errors are clustered by {by}.",
        "cr2": f"Standard errors are clustered by {by}, with the CR2 correction for few or uneven ones.",
        "jackknife": f"Standard errors are from the jackknife over {by}.",
        "hac": "Standard errors allow for autocorrelation.",
    }
    words.append(kinds.get(estimation.std_errors, ""))
    if "alpha" in estimation.statistics:
        words.append("Shrunk by the penalty, so no p-values.")
    if estimation.selected:
        words.append("The model was selected on these rows, so the errors are somewhat too small.")
    if estimation.coefficients["term"].str.contains(r" is missing$|=\(missing\)$").any() and not result.named:
        words.append("Filling missing cells can bias these; --model ols uses complete rows.")
    return " ".join(filter(None, words))
