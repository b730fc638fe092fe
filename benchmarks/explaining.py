"""Effects, slopes and contributions: python -m benchmarks.explaining [effects | slopes | explain]"""

import sys
import time

import numpy as np
import pandas as pd
import polars as pl

import foldwise as fw
from benchmarks import tables


def predicted(fit, rows):
    return fit.predict(rows)["prediction"].to_numpy()


def effects():
    """The largest gap from the mean prediction over every row, at the ends and the middle of the leading curves."""
    print("| Table | Model | Points | Largest gap, of the target's deviation | Seconds for all curves |")
    print("|---|---|--:|--:|--:|")
    for name in ("ames", "diamonds", "concrete", "Sacramento", "bike"):
        table, target = tables.load_medium(name)[::2] if name in tables.MEDIUM else tables.load(name)
        fit, gaps, start = fw.fit(table, target), [], time.perf_counter()
        curves, seconds = fit.effects.partition_by("term"), time.perf_counter() - start
        for curve in curves[:8]:
            for point in curve[[0, curve.height // 2, -1]].to_dicts():
                value = point["x"] if point["label"] is None else point["label"].replace("(missing)", "")
                gaps.append(abs(predicted(fit, table.assign(**{point["column"]: value})).mean() - point["prediction"]))
        model = fit.leaderboard.filter("chosen")["model"].item()
        print(f"| {name} | {model} | {len(gaps)} | {max(gaps) / table[target].std():.2%} | {seconds:.1f} |", flush=True)


def slopes(samples=100):
    """How often the 95% interval holds the true mean step, on 400 rows of a curve with an interaction."""

    def truth(a, b, c):
        return np.sin(a) + 0.5 * a * b + 0.3 * c

    print("| Model | Intervals | Covered |\n|---|--:|--:|")
    for name, options in {
        "the right formula": {"formula": "y ~ poly(a, 5) + a:b + b + c"},
        "kernel": {"target": "y", "model": "kernel", "cv": 5},
        "auto": {"target": "y", "effort": "quick", "cv": 5},
    }.items():
        held = []
        for seed in range(samples):
            random = np.random.default_rng(seed)
            columns = dict(zip("abc", random.uniform(-2, 2, (3, 400)), strict=True))
            fit = fw.fit(columns | {"y": truth(**columns) + random.normal(0, 0.5, 400)}, **options)
            for column, step, low, high in fit.slopes["column", "step", "low", "high"].rows():
                start = columns[column] - step * (columns[column] + step > columns[column].max())
                change = truth(**columns | {column: start + step}) - truth(**columns | {column: start})
                held.append(low <= change.mean() <= high)
        print(f"| {name} | {len(held)} | {np.mean(held):.1%} |", flush=True)


def explain(count=1000, checked=20):
    """A kernel on the concrete table. Errors are against exact Shapley values with every training row as background."""
    import shap

    table, target = tables.load("concrete")
    fit, x = fw.fit(table, target, model="kernel"), table.drop(columns=target).astype(float)
    on_columns, width = fit.fitted.on_columns, x.shape[1]

    def function(rows):
        """shap gets the bare prediction, with no intervals, flags or reading."""
        return on_columns.predict(pl.DataFrame(np.asarray(rows), list(x), orient="row"))

    masker = shap.maskers.Independent(x.to_numpy(), len(x))
    exact = shap.explainers.Exact(function, masker)(x.to_numpy()[:checked], silent=True).values

    def line(name, explained):
        explained(x[:2])
        start = time.perf_counter()
        values, seconds = explained(x[:count]), time.perf_counter() - start
        error = np.sqrt(np.square(values[:checked] - exact).mean()) / table[target].std()
        print(f"| {name} | {error:.2%} | {seconds:.1f} |", flush=True)

    print(f"| Explainer | Error, of the target's deviation | Seconds for {count:,} rows |\n|---|--:|--:|")
    line("`fit.explain`", lambda rows: fit.explain(rows)[:, 2:].to_numpy())
    for background, orders in ((100, 1), (100, 3), (300, 1)):
        peer = shap.explainers.Permutation(function, shap.maskers.Independent(x.to_numpy(), background), seed=0)

        def values(rows: pd.DataFrame, peer=peer, most=orders * (2 * width + 1)):
            return peer(rows.to_numpy(), max_evals=most, silent=True).values

        line(f"shap, {background} background rows, {orders} order{'s' * (orders > 1)} each way", values)


if __name__ == "__main__":
    for study in sys.argv[1:] or ("effects", "slopes", "explain"):
        {"effects": effects, "slopes": slopes, "explain": explain}[study]()
