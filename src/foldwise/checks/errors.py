"""What the held-out errors reveal."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.errors import listing
from foldwise.linalg.arrays import Floats
from foldwise.results import ErrorEstimate, Finding
from foldwise.validation.calibration import Calibration
from foldwise.validation.error_interval import EARLY

UNKNOWABLE = "New rows may hold still larger ones, so the RMSE cannot be known well from this table. Go by the MAE."
UNEVEN = 1.8  # the least ratio of errors between the top and bottom thirds of the predictions that is worth a finding
MOST_SHIFT = 0.15  # of the mean absolute error, between the errors' median and mean; absolute loss would bias totals
CLEAR_GAIN = 0.9  # of a baseline's RMSE


@dataclass(frozen=True)
class Advisable:
    """Which advice would change the chosen model for the better."""

    robust_errors: bool
    absolute_loss: bool


def error_findings(
    held_out: pl.DataFrame, error: ErrorEstimate, calibration: Calibration, advisable: Advisable
) -> list[Finding]:
    first = held_out.filter(repeat=0)
    prediction = first["prediction"].to_numpy()
    plain = first["actual"].to_numpy() - prediction
    residual = plain * np.sqrt(first["weight"].to_numpy())
    found, shown = [_no_gain(error, first)], residual
    if transform := calibration.transform:  # what was assumed of the noise was assumed on this scale
        prediction, actual = transform.apply(prediction), transform.apply(first["actual"].to_numpy())
        residual = (plain := actual - prediction - calibration.plain.shift) * np.sqrt(first["weight"].to_numpy())
    if error.rmse > 1e-9 * error.baseline_rmse > 0:
        every = slice(None, None, len(residual) // 20_000 + 1)
        traced = calibration.weighted or calibration.plain
        uneven = _uneven_variance(residual[every], prediction[every]) if np.ptp(traced.sizes) else None
        usual = calibration.by_weight(first["weight"].to_numpy()) if calibration.by_weight else 1.0
        dominant = _dominant_rows(shown, plain / usual / traced.size(prediction), first["row"], error)
        found += [
            dominant or (_heavy_tails(shown) if error.heavy_tailed else None),
            uneven if advisable.robust_errors else None,
        ]
        # Uneven variance and outliers make heavy tails by themselves, and so do weights that are counts.
        if advisable.absolute_loss and error.loss is None and not (uneven or dominant) and _laplace(plain[every]):
            found.append(_laplace(residual[every]))
    return [finding for finding in found if finding]


def _heavy_tails(residual: Floats) -> Finding:
    squares = np.sort(np.square(residual))
    few = max(len(squares) // 100, 2)
    return Finding(
        "heavy_tails",
        f"The {few} largest errors give {squares[-few:].sum() / squares.sum():.0%} of the squared error. {UNKNOWABLE}",
    )


def _no_gain(error: ErrorEstimate, held_out: pl.DataFrame) -> Finding | None:
    if error.baseline_rmse <= 0:
        return Finding(
            "no_gain", "The target is the same in every row, so there is nothing to predict. Check --target."
        )
    measure, own, rival, theirs = "RMSE", error.rmse, "always predicting the mean", error.baseline_rmse
    advice = "Look for columns that say more about the target, or for more rows."
    if error.loss is not None and error.baseline_loss is not None:
        measure, own, rival, theirs = "pinball loss", error.loss / 2, "the best constant", error.baseline_loss / 2
    elif (
        best := min(error.seasonal_naive_rmse or np.inf, np.inf if error.naive_rmse is None else error.naive_rmse)
    ) < theirs:
        rival, theirs = f"repeating the last known {'value' if best == error.naive_rmse else 'season'}", best
        advice = "Forecast with that instead, or add the earlier values that you will know as columns."
        column, folds = "naive" if best == error.naive_rmse else "seasonal_naive", held_out["fold"].to_numpy().max() + 1
        if _gains_from(held_out, column, int(folds * EARLY)):
            return None
        if _gains_from(held_out, column, folds - 1):
            advice = "It did win the latest fold, which had the most past to learn from. Try both on new rows."
    if own < 0.99 * theirs:
        return None
    return Finding(
        "no_gain", f"The model's {measure} of {own:.4g} is no real gain on the {theirs:.4g} of {rival}. {advice}"
    )


def _gains_from(held_out: pl.DataFrame, baseline: str, fold: int) -> bool:
    """Whether the model clearly beats the baseline from this forward fold on. The first ones have short pasts."""
    later = held_out.filter(pl.col("fold") >= fold)
    misses = later.select("prediction", baseline).to_numpy() - later.select("actual").to_numpy()
    own, theirs = later["weight"].to_numpy() @ np.square(misses)
    return bool(own < CLEAR_GAIN**2 * theirs)


def _dominant_rows(residual: Floats, scaled: Floats, rows: pl.Series, error: ErrorEstimate) -> Finding | None:
    """`scaled` has the residuals over their usual size at each prediction and weight."""
    squares, few = np.square(residual), min(max(len(residual) // 100, 1 + (len(residual) >= 100)), 10)
    if len(residual) < 20:
        return None
    worst = np.argpartition(-squares, few)[:few]
    worst = worst[np.argsort(-squares[worst])]
    worst = worst[squares[worst] > 0.05 * squares[worst[0]]]
    share = squares[worst].sum() / squares.sum()
    # A row is no outlier if errors are as large among its like.
    apart = (scaled := scaled**2)[worst].max() > 16 * np.delete(scaled, worst).mean()
    if share < 0.4 or squares[worst[0]] < 25 * np.delete(squares, worst).mean() or not apart:
        return None
    numbers = rows[worst].to_list()
    return Finding(
        "outliers",
        f"Data {'rows' if len(numbers) > 1 else 'row'} {listing(f'{row + 1}' for row in numbers)} alone "
        f"{'give' if len(numbers) > 1 else 'gives'} {share:.0%} of the squared error; the other rows' RMSE is "
        f"{1 - np.sqrt(1 - share):.0%} lower. Check for mistakes there." + f" {UNKNOWABLE}" * error.heavy_tailed,
        rows=tuple(numbers),
    )


def _uneven_variance(residual: Floats, prediction: Floats) -> Finding | None:
    if len(residual) < 15:
        return None
    thirds = np.array_split(np.abs(residual[np.argsort(prediction, kind="stable")]), 3)
    # Capped, so that one wild row is not taken for a trend.
    low, high = (np.minimum(third, np.quantile(third, 0.95, method="lower")).mean() for third in thirds[::2])
    ratio = max(low, high) / max(min(low, high), 1e-3 * max(low, high), 1e-300)
    if ratio < max(UNEVEN, np.exp(4 * 1.1 / np.sqrt(len(thirds[0])))):
        return None
    return Finding(
        "uneven_variance",
        f"Errors are {ratio:.1f} times as large among the {'highest' if high > low else 'lowest'} third of the "
        "predictions as at the other end. Prediction intervals allow for that, but the coefficients' standard errors "
        "do not. Add --std-errors hc3.",
    )


def _laplace(residual: Floats) -> Finding | None:
    """Compares the two maximised likelihoods."""
    scale = np.abs(residual - np.median(residual)).mean()
    if not scale or abs(np.median(residual) - residual.mean()) > MOST_SHIFT * scale:
        return None
    gain = np.log(np.sqrt(2 * np.pi * math.e) * residual.std() / (2 * math.e * scale))
    if gain < 0.02 or gain * len(residual) < 6:
        return None
    return Finding(
        "laplace",
        f"The errors look more Laplace than Gaussian: their tails are heavy, and Laplace gains "
        f"{gain:.2f} in log-likelihood a row. --model lad should estimate the same line more precisely.",
    )
