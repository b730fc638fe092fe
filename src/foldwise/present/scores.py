"""A model's score on new rows, in words."""

import math
from collections.abc import Mapping

from foldwise.present.text import interval_words, number, r_squared
from foldwise.results import Drift, Score

MOST_DRIFTS = 6


def score_lines(score: Score) -> list[tuple[str, str]]:
    """A label and a sentence for each line."""
    skipped = f" ({score.skipped:,} more lack a target, a weight or a prediction)" * bool(score.skipped)
    interval = interval_words(0.9, score.low, score.high)
    lines = [
        ("Rows scored", f"{score.rows:,}{skipped}" + f", weighted by {score.weights}" * bool(score.weights)),
        *_pinball(score),
        ("Error", f"RMSE {number(score.rmse)} ({interval}), MAE {number(score.mae)}, R2 {r_squared(score.r2)}"),
        ("Claimed", _against_claim(score)),
        ("Bias", _bias(score)) if score.quantile is None else ("Quantile", _share_below(score.below, score.quantile)),
        ("Intervals", _coverage(score)),
    ]
    drifts = [_drift(drift) for drift in score.drifted[:MOST_DRIFTS]]
    drifts += [f"{len(score.drifted) - MOST_DRIFTS:,} more columns have drifted."] * (len(score.drifted) > MOST_DRIFTS)
    return lines + [("" if place else "Drift", words) for place, words in enumerate(drifts)]


def comparison_lines(scores: Mapping[str, Score]) -> list[tuple[str, str]]:
    (first, _), *others = scores.items()
    lines: list[tuple[str, str]] = []
    for name, one in others:
        verdict = "is better than" if one.difference_high < 0 else "is worse than" if one.difference_low > 0 else ""
        ends = f"{number(one.difference_low, 3)} to {number(one.difference_high, 3)}"
        gap = f"its {measure_of(one)} differs by {number(one.difference, 3)} (paired 90% interval {ends})"
        aims = " The two aim at different things, and the first sets the measure." * (one.quantile != one.judged_at)
        lines.append(("" if lines else "Compared", f"{name} {verdict or 'cannot be told from'} {first}: {gap}.{aims}"))
    return lines


def measure_of(score: Score) -> str:
    """What its difference from the first model is in."""
    return "RMSE" if score.judged_at is None else f"pinball loss at {score.judged_at:g}"


def _pinball(score: Score) -> list[tuple[str, str]]:
    if score.pinball is None:
        return []
    claim = score.claimed.loss if score.claimed and score.quantile == score.judged_at else None
    claimed = "" if claim is None else f", against a claim of {number(claim / 2)}"
    return [("Pinball loss", f"{number(score.pinball)} at the {score.judged_at:g} quantile{claimed}")]


def _against_claim(score: Score) -> str:
    if not (claim := score.claimed):
        return "nothing, since the model was not validated"
    words = "These rows agree with that."
    if score.claim_weights != score.weights:
        rows = f"weighted by {score.claim_weights}" if score.claim_weights else "that count equally"
        words = f"That was for rows {rows}, so these cannot check it."
    elif not math.isfinite(score.high):
        words = "These rows are too few to check that."
    elif score.rmse - claim.rmse > math.hypot(score.rmse - score.low, claim.high - claim.rmse):
        words = "It does clearly worse on these rows."
    elif claim.rmse - score.rmse > math.hypot(score.high - score.rmse, claim.rmse - claim.low):
        words = "It does clearly better on these rows. If it was trained on any of them, that is why."
    return f"RMSE {number(claim.rmse)} ({number(claim.low)} to {number(claim.high)}). {words}"


def _bias(score: Score) -> str:
    if not math.isfinite(score.bias_high):
        return f"{number(score.bias, 3)} on average. These rows are too few to tell that from chance."
    way = "Predictions run high." if score.bias_low > 0 else "Predictions run low." if score.bias_high < 0 else ""
    ends = f"{number(score.bias_low, 3)} to {number(score.bias_high, 3)}"
    return f"{number(score.bias, 3)} on average ({ends}). {way or 'That may be chance.'}"


def _share_below(below: float, quantile: float) -> str:
    """A quantile is meant to run high or low, so its bias says nothing."""
    return f"{below:.1%} of the rows stayed under their prediction, for an aim of {100 * quantile:g}%."


def _coverage(score: Score) -> str:
    chance = 2 * math.sqrt(score.level * (1 - score.level) / score.rows) + 0.01
    gap = score.coverage - score.level
    verdict = " They are too narrow here." if gap < -chance else " They are wider than needed here." * (gap > chance)
    return f"The {100 * score.level:g}% intervals held {score.coverage:.1%} of the rows.{verdict}"


def _drift(drift: Drift) -> str:
    if drift.what in ("mean", "spread"):
        what = "mean" if drift.what == "mean" else "standard deviation"
        return f"The {what} of {drift.column} went from {number(drift.before)} to {number(drift.now)}."
    state = "missing" if drift.what == "missing" else repr(drift.label)
    return f"{drift.column} is {state} in {drift.now:.0%} of the rows, against {drift.before:.0%} in training."
