"""How large the error is, and how the model was chosen."""

from collections.abc import Iterator

import polars as pl

from foldwise.present.answer import more_rows
from foldwise.present.charts import grammar as g
from foldwise.present.charts.grammar import PLACE, Figure, Spec, axis, by_row, labelled, layer, words
from foldwise.present.text import best_of_each, candidate_name, is_forecast, leaders, number
from foldwise.results import ErrorEstimate, Result

MOST_FOLDS = 12
COLOURS = {"Training rows": g.ORANGE, "Held-out rows": g.BLUE}
SHAPES = {"Training rows": "diamond", "Held-out rows": "circle"}


def error(result: Result) -> Iterator[Figure]:
    if result.error and result.error.baseline_rmse:
        yield _against_baselines(result, result.error)


def _against_baselines(result: Result, error: ErrorEstimate) -> Figure:
    test, new = result.test, result.new_groups
    naive = {"value": error.naive_rmse if error.horizon else error.last_value_rmse, "season": error.seasonal_naive_rmse}
    rows = [
        ("This model", error.rmse, error.low, error.high),
        *([("On the test rows", test.rmse, test.low, test.high)] if test else []),
        *([("On new groups", new.rmse, new.low, new.high)] if new else []),
        *((f"Guess the last {what}", rmse, None, None) for what, rmse in naive.items() if rmse is not None),
        ("Guess the mean", error.baseline_rmse, None, None),
    ]
    schema = {"name": pl.String} | dict.fromkeys(("rmse", "low", "high"), pl.Float64)
    table = pl.DataFrame(rows, schema, orient="row")
    unknown = pl.when(pl.col("high").is_infinite()).then("rmse")  # such an interval is not drawn
    table = table.with_columns(low=unknown.otherwise("low"), high=unknown.otherwise("high"))
    table = labelled(table, table["name"]).with_columns(
        text=pl.Series([number(value) for value in table["rmse"]]), end=pl.max_horizontal("rmse", "high")
    )
    x, ours = axis("rmse", f"RMSE of {result.target}", {"zero": True}, tickCount=4), pl.col("low").is_not_null()
    panel = by_row(
        table,
        layer(table.filter(ours), "bar", {"color": g.BLUE, "height": 18}, x=x, y=PLACE),
        layer(table.filter(~ours), "bar", {"color": g.GREY, "height": 18}, x=x, y=PLACE),
        layer(table, "rule", {"color": g.INK, "strokeWidth": 2}, x="low", x2="high", y=PLACE),
        layer(table, "text", {"align": "left", "dx": 6}, x="end", y=PLACE, text=words("text")),
        step=32,
    )
    reading = "Shorter is better. The thin line shows how well the RMSE is known."
    return Figure("error", "Error on new rows", reading, [panel])


def choice(result: Result) -> Iterator[Figure]:
    if not result.error:
        return
    yield from _learning_curve(result)
    yield from _leaderboard(result)
    yield from _folds(result)
    yield from _degree(result)
    yield from _penalty(result)


def _learning_curve(result: Result) -> Iterator[Figure]:
    if result.learning_curve is None or (curve := g.finite(result.learning_curve)).height < 2:
        return
    curve = curve.with_columns(pl.col("low", "high") + curve["rmse"][-1])
    x = axis("rows", "Training rows", {"zero": True})
    band = layer(curve, "area", {"color": g.SKY, "opacity": 0.3}, x=x, y="low", y2="high")
    panel = g.chart(band, layer(curve, "line", {"point": True}, x=x, y=axis("rmse", "Held-out RMSE")))
    reading = f"{more_rows(result)} The band is a 90% interval for the gap from the last point."
    yield Figure("learning_curve", "Error with fewer rows", reading, [panel])


def _errors(board: pl.DataFrame, *kept: str) -> pl.DataFrame:
    """A row for each candidate's training error, and one for its held-out error."""
    parts = zip(COLOURS, ("train_mse", "cv_mse"), strict=True)
    return g.finite(pl.concat(board.select(*kept, rmse=pl.col(mse).sqrt(), on=pl.lit(on)) for on, mse in parts))


def _error_axis(errors: pl.DataFrame) -> Spec:
    """The axis is logarithmic if one huge held-out error would hide the differences among the others."""
    held_out = errors.filter(on="Held-out rows")["rmse"].to_list()
    wild = (errors["rmse"] > 0).all() and max(held_out, default=0) > 9 * min(held_out, default=0)
    return g.log_axis("rmse", "RMSE, log scale", errors["rmse"]) if wild else axis("rmse", "RMSE")


def _leaderboard(result: Result) -> Iterator[Figure]:
    board = leaders(result).filter(pl.col("chosen") | (pl.col("model") != "mean"))
    board = labelled(board, map(candidate_name, board.iter_rows(named=True))).with_columns(
        low=pl.max_horizontal(pl.col("cv_mse") - pl.col("cv_se"), pl.col("cv_mse") / 100).sqrt(),
        high=(pl.col("cv_mse") + pl.col("cv_se")).sqrt(),
    )
    if (errors := _errors(board, "place")).height < 6:
        return
    x = _error_axis(errors)
    panel = by_row(
        board,
        layer(board.filter("chosen"), "bar", {"color": g.SKY, "opacity": 0.18, "height": 24}, y=PLACE),
        layer(board, "rule", {"color": g.BLUE, "strokeWidth": 1.5}, x="low", x2="high", y=PLACE),
        layer(errors, "point", x=x, y=PLACE, color=g.keyed("on", COLOURS), shape=g.keyed("on", SHAPES)),
    )
    reading = (
        "Further left is better, and the shaded model was chosen. Lines reach one standard error each way. "
        "A wide gap between the two marks is a model that memorises its training rows."
    )
    yield Figure("leaderboard", "The leading models", reading, [panel])


def _along(board: pl.DataFrame, x: Spec, dotted: bool) -> Spec:
    errors = _errors(board, x["field"])
    y, colour = _error_axis(errors), g.keyed("on", COLOURS)
    points = layer(errors, "point", x=x, y=y, color=colour, shape=g.keyed("on", SHAPES))
    return g.chart(
        layer(errors, "line", x=x, y=y, color=colour),
        *[points] * dotted,
        layer(board.filter("chosen"), "rule", {"strokeDash": g.DASHED}, x=x),
    )


def _best_series(board: pl.DataFrame, along: str, keys: list[str], least: int) -> pl.DataFrame:
    """Pick at least `least` candidates that agree in `keys` and differ in the setting `along`.

    The series that holds the winner is preferred. Otherwise it is the one with the lowest loss.
    """
    board = board.filter(pl.col("cv_mse").is_finite()).filter(pl.col(along).n_unique().over(keys) >= least)
    best = board.sort(~pl.col("chosen"), "cv_loss").head(1)
    return board.join(best, keys, "semi", nulls_equal=True).sort(along)


def _degree(result: Result) -> Iterator[Figure]:
    board = _best_series(best_of_each(result).filter(pl.col("degree") > 0), "degree", ["model", "transform"], 2)
    if board.height:
        x = axis("degree", f"Degree ({board['model'][0]})", values=board["degree"].to_list())
        reading = (
            "Higher powers let the model bend further. Only a fall in the held-out error is a real gain."
            + " The dashed line is the choice." * board["chosen"].any()
        )
        yield Figure("degree", "Error by degree", reading, [_along(board, x, dotted=True)])


def _penalty(result: Result) -> Iterator[Figure]:
    board = result.leaderboard.filter(pl.col("alpha") > 0)
    board = _best_series(board, "alpha", ["model", "degree", "transform", "gamma"], 3)
    if board.height:
        x = g.log_axis("alpha", f"Penalty alpha ({candidate_name(board.row(0, named=True))})", board["alpha"])
        reading = (
            "A heavier penalty makes a stiffer model. The best is where the held-out curve is lowest."
            + " The dashed line is the choice." * board["chosen"].any()
        )
        yield Figure("penalty", "Error by penalty", reading, [_along(board, x, dotted=board.height < 12)])


def _folds(result: Result) -> Iterator[Figure]:
    folds, forward = result.folds.head(MOST_FOLDS), is_forecast(result)
    if folds.height < 2:
        return
    train, held = pl.col("train_rows"), pl.col("held_out_rows")
    start = train if forward else pl.min_horizontal((held.cum_sum() - held) % (train + held), train)
    table = labelled(folds, (f"Fold {fold + 1}" for fold in folds["fold"])).with_columns(
        start=start, end=start + held, zero=0, total=train + held, edge=(train + held).max()
    )
    table = table.with_columns(text=pl.Series([f"RMSE {number(value)}" for value in folds["rmse"]]))
    blocks = pl.concat(
        table.select("place", start=pl.col(start).cast(pl.Int64), end=end, on=pl.lit(on))
        for on, (start, end) in zip(COLOURS, [("zero", "total"), ("start", "end")], strict=True)
    )
    x = axis("start", "Rows, in time order" if forward else "Rows, sorted by fold", {"zero": True}, grid=False)
    colour = g.keyed("on", COLOURS | {"Training rows": "#f5d999"})
    panel = by_row(
        table,
        layer(blocks, "bar", {"height": 18}, x=x, x2="end", y=PLACE, color=colour),
        layer(table, "text", {"align": "left", "dx": 8}, x="edge", y=PLACE, text=words("text")),
        step=min(240 // folds.height, 32),
    )
    reading = "Each line is one rehearsal: a model is built from the training rows alone and scored on the rest."
    reading += " It only ever learns from the past." * forward
    reading += f" These are the first {MOST_FOLDS} of {result.folds.height:,}." * (result.folds.height > MOST_FOLDS)
    yield Figure("folds", "The folds behind the error estimate", reading, [panel])
