"""What the held-out errors reveal."""

import numpy as np
import polars as pl

from foldwise.errors import listing
from foldwise.linalg.arrays import Floats
from foldwise.results import ErrorEstimate, Finding
from foldwise.tables.dataset import Chunk
from foldwise.tables.table import Column


def ordering_date(sample: Chunk, features: tuple[Column, ...]) -> str | None:
    """A date column that the rows follow, up or down, perhaps starting over for each site."""
    for column in features:
        cells = sample.frame.get_column(column.name)
        if column.kind == "date" and not cells.has_nulls() and cells.n_unique() >= 20:
            steps = np.diff(cells.to_physical().to_numpy())
            if max((steps > 0).sum(), (steps < 0).sum()) > 0.9 * np.count_nonzero(steps):
                return column.name
    return None


def serial_correlation(held_out: pl.DataFrame, sample: Chunk | None = None, date: str | None = None) -> float:
    """The correlation of each error with the one before, by date or by row; zero if chance explains it."""
    errors = held_out.filter(repeat=0).select("row", error=pl.col("actual") - pl.col("prediction"))
    if sample is not None and date is not None:
        dates = pl.DataFrame({"row": sample.row, "date": sample.frame.get_column(date)})
        errors = errors.join(dates, on="row").group_by("date").agg(pl.mean("error")).sort("date")
    ranks = errors["error"][:50_000].rank().to_numpy()
    ranks = ranks - ranks.mean()
    if len(ranks) < 20 or not ranks.any():
        return 0.0
    correlation = float(ranks[1:] @ ranks[:-1] / (ranks @ ranks))
    return correlation if correlation > max(0.25, 3 / np.sqrt(len(ranks))) else 0.0


def error_findings(held_out: pl.DataFrame, error: ErrorEstimate, absolute: bool) -> list[Finding]:
    first = held_out.filter(repeat=0)
    prediction = first["prediction"].to_numpy()
    residual = (first["actual"].to_numpy() - prediction) * np.sqrt(first["weight"].to_numpy())
    found = [_no_gain(error)]
    if error.rmse > 1e-9 * error.baseline_rmse:
        step = len(residual) // 20_000 + 1
        dominant = _dominant_rows(residual, first["row"])
        uneven = _uneven_variance(residual[::step], prediction[::step])
        found += [dominant, uneven, None if absolute else _laplace(residual[::step])]
    return [finding for finding in found if finding]


def _no_gain(error: ErrorEstimate) -> Finding | None:
    if error.r2 < 0.02:
        rival, rmse = "always predicting the mean", error.baseline_rmse
    elif error.last_value_rmse is not None and error.last_value_rmse < error.rmse:
        rival, rmse = "repeating the last value", error.last_value_rmse
    else:
        return None
    return Finding(
        "no_gain",
        f"The model's RMSE of {error.rmse:.4g} is no real gain on the {rmse:.4g} of {rival}. "
        "Look for columns that say more about the target, or for more rows.",
    )


def _dominant_rows(residual: Floats, rows: pl.Series) -> Finding | None:
    squares, few = np.square(residual), min(max(len(residual) // 100, 1 + (len(residual) >= 100)), 10)
    if len(residual) < 20:
        return None
    worst = np.argpartition(-squares, few)[:few]
    worst = worst[np.argsort(-squares[worst])]
    worst = worst[squares[worst] > 0.05 * squares[worst[0]]]
    share = squares[worst].sum() / squares.sum()
    if share < 0.4 or squares[worst[0]] < 25 * np.delete(squares, worst).mean():
        return None
    numbers = rows[worst].to_list()
    return Finding(
        "outliers",
        f"Data {'rows' if len(numbers) > 1 else 'row'} {listing(f'{row + 1}' for row in numbers)} alone "
        f"{'give' if len(numbers) > 1 else 'gives'} {share:.0%} of the squared error; the other rows' RMSE is "
        f"{1 - np.sqrt(1 - share):.0%} lower. Check for mistakes there, or try --model lad.",
        rows=tuple(numbers),
    )


def _uneven_variance(residual: Floats, prediction: Floats) -> Finding | None:
    if len(residual) < 60:
        return None
    thirds = np.array_split(np.abs(residual[np.argsort(prediction, kind="stable")]), 3)
    low, high = thirds[0].mean(), thirds[2].mean()
    ratio = max(low, high) / max(min(low, high), 1e-3 * max(low, high), 1e-300)
    if ratio < max(1.8, np.exp(4 * 1.1 / np.sqrt(len(thirds[0])))):
        return None
    return Finding(
        "uneven_variance",
        f"Errors are {ratio:.1f} times as large among the {'highest' if high > low else 'lowest'} third of the "
        "predictions as at the other end. Prediction intervals allow for that; for the coefficients, use "
        "--model ols --std-errors hc3.",
    )


def _laplace(residual: Floats) -> Finding | None:
    """Compares the two maximised likelihoods."""
    scale = np.abs(residual - np.median(residual)).mean()
    if not scale:
        return None
    gain = np.log(np.sqrt(2 * np.pi * np.e) * residual.std() / (2 * np.e * scale))
    if gain < 0.02 or gain * len(residual) < 6:
        return None
    return Finding(
        "laplace",
        f"The errors look more Laplace than Gaussian: their tails are heavy, and Laplace gains "
        f"{gain:.2f} in log-likelihood a row. Consider --model lad, or --loss absolute.",
    )
