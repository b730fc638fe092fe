"""`score` and `compare`: how models do on new rows whose targets are known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from foldwise.api.predicting import columns_to_load, open_new_rows
from foldwise.api.tabulating import named_fits
from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Integers, runs
from foldwise.linalg.threads import each
from foldwise.predict.on_columns import selected
from foldwise.present.answer import quantile_of
from foldwise.results import Score
from foldwise.search.roles import column_or_arithmetic
from foldwise.solvers.scores import Loss
from foldwise.solvers.uncertainty import checked_level
from foldwise.tables.expressions import dense_codes, with_computed
from foldwise.tables.reading.options import Reading
from foldwise.tables.table import Column, Part, check_usable, name_key, verbatim_name
from foldwise.validation.error_interval import Refitting, rmse_interval
from foldwise.validation.paired import mean_interval, rmse_difference

if TYPE_CHECKING:
    from foldwise.api.result import Fit

MOST_PROFILED_ROWS = 20_000
FIGURES = ("rmse", "low", "high", "mae", "r2", "bias", "coverage")


@dataclass(frozen=True)
class _Predicted:
    """Every row of a table, as one model sees it. The weight is zero for a row that cannot be scored."""

    actual: Floats
    prediction: Floats
    inside: Floats  # one where the interval holds the actual value
    weight: Floats
    cluster: Integers
    sample: pl.DataFrame
    weighted: bool

    def sums(self, weight: Floats, cluster: Integers, values: Floats) -> Floats:
        return np.bincount(cluster, weight * np.where(weight > 0, values, 0)).astype(float)


def scores(fits: "Mapping[str, Fit]", data: Any, reading: Reading, level: float) -> dict[str, Score]:
    """On the rows that every model can predict, with the first one's weights, groups and quantile."""
    (first, *_), level = fits.values(), checked_level(level)
    for name, fit in fits.items():
        if name_key(fit.target) != name_key(first.target):
            raise FoldwiseError(
                f"Model {name} predicts {fit.target!r}, but the first predicts {first.target!r}. "
                "Only models of one target can be compared."
            )
    found = {name: _predicted(fit, data, reading, level) for name, fit in fits.items()}
    leader, *others = found.values()
    weight = leader.weight * np.prod([one.weight > 0 for one in others], axis=0)
    if not weight.any():
        raise FoldwiseError(f"No row has both a value of {first.target!r} and a prediction, so none can be scored.")

    def sums(values: Floats) -> Floats:
        return leader.sums(weight, leader.cluster, values)

    mass, quantile, result = sums(np.ones(len(weight))), quantile_of(first), {}
    loss = Loss(quantile)  # squared error, or twice the pinball loss
    to_beat = sums(loss.of(leader.actual - leader.prediction))
    for name, one in found.items():
        fit, error = fits[name], one.prediction - leader.actual
        squared, baseline = sums(error**2), sums((leader.actual - fit.target_mean) ** 2).sum()
        rmse = float(np.sqrt(squared.sum() / mass.sum()))
        low, high = rmse_interval(np.stack([mass, squared]), Refitting())
        bias = mean_interval(mass, sums(error))
        if quantile is None:
            pinball, difference = None, rmse_difference(mass, squared, to_beat)
        else:
            own = sums(loss.of(-error))
            pinball, difference = float(own.sum() / mass.sum() / 2), mean_interval(mass, (own - to_beat) / 2)
        result[name] = Score(
            target=fit.target,
            rows=int(np.count_nonzero(weight)),
            skipped=int((weight == 0).sum()),
            rmse=rmse,
            low=min(low, rmse),
            high=max(high, rmse),
            mae=float(sums(np.abs(error)).sum() / mass.sum()),
            r2=float(1 - squared.sum() / baseline) if baseline else 0.0,
            bias=bias[0],
            bias_low=bias[1],
            bias_high=bias[2],
            below=float(sums((error >= 0) * 1.0).sum() / mass.sum()),
            quantile=quantile_of(fit),
            coverage=float(one.inside[weight > 0].mean()),
            level=level,
            weights=first.fitted.weights.name if first.fitted.weights and leader.weighted else None,
            claim_weights=fit.fitted.weights.name if fit.fitted.weights else None,
            claimed=fit.error,
            judged_at=quantile,
            pinball=pinball,
            difference=difference[0],
            difference_low=difference[1],
            difference_high=difference[2],
            drifted=fit.fitted.profile.value.drifted(one.sample) if fit.fitted.profile else (),
        )
    return result


def compare(fits: "Sequence[Fit] | Mapping[str, Fit]", data: Any, level: float = 0.9, **reading: Any) -> pl.DataFrame:
    """Score several models on the same labelled rows, and say how far each is from the first.

    Parameters
    ----------
    fits : list of Fit, or dict of Fit
        Models of one target. The keys of a dict name them, and otherwise they are numbered.
    data : path, glob, list of paths, or table of shape (rows, columns)
        Rows that none of the models was trained on, with the target.
    level : float, default=0.9
        The share of rows that the prediction intervals are to cover.
    **reading
        How to read a file, with the keywords of `fit`.

    Returns
    -------
    DataFrame of shape (models, 13)
        `model`, the figures of `Fit.score`, and `claimed_rmse`. Then `difference`, which is the RMSE less the first
        model's, with its paired 90% interval from `difference_low` to `difference_high`. Last, the `drifted` columns.
        If the first model predicts a quantile other than the median, the difference is in the pinball loss there.

    Examples
    --------
    >>> import foldwise as fw, polars as pl
    >>> rows = pl.read_csv("examples/penguins.csv", null_values="NA")
    >>> fits = [fw.fit(rows[::2], formula=f"body_mass_g ~ {terms}") for terms in ("sex", "sex + species")]
    >>> fw.compare(fits, rows[1::2])["difference_high"][1] < 0
    True
    """
    found = scores(named_fits(fits, "compare"), data, Reading.named("compare", ["level"], reading), level)
    differences = ("difference", "difference_low", "difference_high")
    rows = [
        {"model": name}
        | {figure: getattr(one, figure) for figure in FIGURES}
        | {"claimed_rmse": one.claimed.rmse if one.claimed else None}
        | {figure: getattr(one, figure) for figure in differences}
        | {"drifted": [drift.column for drift in one.drifted]}
        for name, one in found.items()
    ]
    return pl.DataFrame(rows, schema_overrides={"claimed_rmse": pl.Float64, "drifted": pl.List(pl.String)})


def _predicted(fit: "Fit", data: Any, reading: Reading, level: float) -> _Predicted:
    fitted, target = fit.fitted, fit.fitted.target or Column(fit.target, "number")
    uses = (use for use in fit.columns if use.role == "target" and use.name != fit.target)
    made_of = [Column(use.name, "category" if use.kind == "category" else "number") for use in uses]
    groups = [use.name for use in fit.columns if use.role == "group"]
    with_target = replace(fitted, others=(*fitted.others, target, *made_of))
    table = open_new_rows(with_target, data, reading, groups)
    if not table.rows:
        raise FoldwiseError("The table has no rows to score.")
    present = {name_key(column.name) for column in table.columns}
    if name_key(fit.target) not in present and not (made_of and present >= {name_key(one.name) for one in made_of}):
        raise FoldwiseError(
            f"Scoring needs the true values, in a column {fit.target!r}, and the table has none. "
            "To predict rows whose target is not known, use predict."
        )
    actual = column_or_arithmetic(table, fit.target, "the target", signs=r"\W")
    check_usable(table.find(actual.reads))
    groups = [verbatim_name(column.name) for column in table.find(name for name in groups if name_key(name) in present)]
    names = list(dict.fromkeys([*columns_to_load(fitted, table), *actual.reads, *groups]))
    times = fitted.calibration.distance.columns if fitted.calibration.distance else ()
    order, every = [name for name in times if name in names][:1], table.rows // MOST_PROFILED_ROWS + 1

    reads = {one.name: one.reads for one in fitted.computed}
    weighted = bool(fitted.weights and {*reads.get(fitted.weights.name, [fitted.weights.name])} <= {*names})

    def on_part(part: Part) -> tuple[Floats, pl.DataFrame, pl.DataFrame]:
        frame, found = part.load(names), []
        for rows in runs(frame.height, fitted.predictor.design.rows_in(600_000, least=1000)):
            some = frame[rows]
            y, predicted = actual.cells(some).to_numpy(), fitted.predict(some, level, "calibrated")
            whole = with_computed(some, fitted.computed)
            weight: Floats = np.ones(len(y))
            if weighted and fitted.weights:
                if (whole.get_column(fitted.weights.name).to_numpy() < 0).any():
                    raise FoldwiseError(f"{fitted.weights.name!r} is negative in some rows. A weight is zero or more.")
                weight = fitted.weight(whole)
            usable = np.isfinite(y) & np.isfinite(predicted.prediction)
            inside = (predicted.low <= y) & (y <= predicted.high)
            found.append(np.column_stack([y, predicted.prediction, inside, np.nan_to_num(weight * usable)]))
        return np.vstack([np.zeros((0, 4)), *found]), selected(frame, groups or order), frame[::every]

    numbers, keys, samples = zip(*each(on_part, table.parts, np.inf), strict=True)
    cluster: Integers = np.arange(table.rows)
    if groups or order:
        cluster = dense_codes(pl.concat(keys).to_series())
        cluster //= 1 if groups else max(round(cluster.max() ** 0.5 / 2), 1)  # neighbouring times err alike
    y, prediction, inside, weight = np.vstack(numbers).T
    return _Predicted(y, prediction, inside, weight, cluster, pl.concat(samples), weighted)
