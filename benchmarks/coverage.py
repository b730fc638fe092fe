"""How often intervals hold the truth: python -m benchmarks.coverage [RUNS [MODEL]]

The interval for the error is checked against each fitted model's true error, which is known because
the rows are simulated. Prediction intervals are checked on held-out rows of two real tables.
"""

import sys
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import signal
from sklearn.model_selection import KFold

import foldwise as fw
from benchmarks import tables
from benchmarks.harness import workers

# Each has variance one.
NOISES = {
    "Gaussian": lambda random, n: random.normal(size=n),
    "Laplace": lambda random, n: random.laplace(size=n) / 2**0.5,
    "t(5)": lambda random, n: random.standard_t(5, n) * 0.6**0.5,
    "t(3)": lambda random, n: random.standard_t(3, n) / 3**0.5,
    "skewed": lambda random, n: random.exponential(size=n) - 1,
}


@dataclass(frozen=True)
class Setting:
    rows: int
    columns: int
    model: str
    noise: str = "Gaussian"
    groups: int = 0
    serial: float | None = None  # under --time, the correlation of each row with the last


SETTINGS = [
    *(Setting(rows, 5, "ols") for rows in (30, 100, 500, 5000)),
    Setting(50, 5, "ridge"),
    Setting(50, 20, "ols"),
    Setting(200, 100, "ols"),
    Setting(100, 50, "ridge"),
    Setting(50, 100, "ridge"),
    Setting(100, 5, "lad", "Laplace"),
    Setting(100, 5, "ridge", "skewed"),
    *(Setting(rows, 5, "ols", noise) for noise in ("t(5)", "t(3)") for rows in (50, 200, 2000)),
    Setting(200, 5, "ols", groups=10),
    Setting(200, 5, "ridge", groups=40),
    Setting(500, 20, "ols", "t(5)", groups=25),
    Setting(150, 4, "auto"),
    *(Setting(rows, 5, "ols", serial=serial) for rows in (60, 300, 3000) for serial in (0.0, 0.7)),
    Setting(200, 30, "ols", serial=0.3),
    Setting(200, 30, "ridge", serial=0.3),
    Setting(500, 5, "ridge", "t(5)", serial=0.5),
]


def bend(x):
    """What the automatic search gets on top of the line."""
    return 2 * np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2]


def wandering(values, serial):
    """A first-order autoregression of the same variance."""
    fresh = (1 - serial**2) ** 0.5
    return signal.lfilter([fresh], [1, -serial], values, axis=0, zi=values[:1] * (1 - fresh))[0]


def trial(setting, seed):
    """The fit's estimate, and its true RMSE."""
    random, n, d = np.random.default_rng([seed, setting.rows]), setting.rows, setting.columns
    truth = random.normal(size=d) * (2 / d) ** 0.5
    x, noise, options = random.normal(size=(n, d)), NOISES[setting.noise](random, n), {}
    if setting.groups:
        # Half the variance of the columns and of the noise is shared within a group.
        group, options = np.arange(n) % setting.groups, {"group": "group"}
        x = (x + random.normal(size=(setting.groups, d))[group]) / 2**0.5
        noise = (noise + NOISES[setting.noise](random, setting.groups)[group]) / 2**0.5
    if setting.serial is not None:
        x, noise = (wandering(values, setting.serial) for values in (x, noise))
        group, options = np.arange(n), {"time": "group", "drop": "group"}
    table = pl.DataFrame(x, orient="row").with_columns(y=x @ truth + noise, **{"group": group} if options else {})
    if setting.model == "auto":
        new = random.normal(size=(4000, d))
        fit = fw.fit(table.with_columns(pl.col("y") + bend(x)), "y", seed=seed)
        missed = fit.predict(pl.DataFrame(new))["prediction"].to_numpy() - new @ truth - bend(new)
        return fit.error, np.sqrt(1 + np.mean(missed**2))
    fit = fw.fit(table, "y", model=setting.model, seed=seed, **options)
    missed = fit.coefficients["estimate"].to_numpy() - np.append(0, truth)
    return fit.error, np.sqrt(1 + missed @ missed)


def error_intervals(runs, only):
    print("| Rows | Columns | Model | Noise | Groups | In time | Covered | Truth below | Truth above | High / low |")
    print("|--:|--:|---|---|--:|--:|--:|--:|--:|--:|")
    with workers() as pool:
        for setting in (one for one in SETTINGS if not only or one.model in only):
            found = pool.starmap(trial, [(setting, 20_000 + seed) for seed in range(runs)])
            low, high, truth = np.array([(error.low, error.high, true) for error, true in found]).T
            below, above = np.mean(truth < low), np.mean(truth > high)
            figures = f"{1 - below - above:.1%} | {below:.1%} | {above:.1%} | {np.median(high / low):.2f}"
            rows, columns, model, noise, groups, serial = vars(setting).values()
            scheme = f"{groups or ''} | {'' if serial is None else serial}"
            print(f"| {rows:,} | {columns} | {model} | {noise} | {scheme} | {figures} |", flush=True)


def prediction_intervals():
    print("| Table | Model | Covered | By fifth of the predictions |\n|---|---|--:|---|")
    for name, most, models in (("ames", None, "ridge auto"), ("diamonds", None, "ols lad"), ("diamonds", 3000, "auto")):
        table, target = tables.load(name, most)
        for model in models.split():
            found = pl.concat(
                fw.fit(table.iloc[train], target, model=model).predict(table.iloc[test], keep=target)
                for train, test in KFold(3, shuffle=True, random_state=0).split(table)
            ).sort("prediction")
            covered = found[target].is_between(found["low"], found["high"]).to_numpy()
            fifths = ", ".join(f"{fifth.mean():.0%}" for fifth in np.array_split(covered, 5))
            print(f"| {name}, {len(table):,} rows | {model} | {covered.mean():.1%} | {fifths} |", flush=True)


if __name__ == "__main__":
    error_intervals(int(sys.argv[1]) if sys.argv[1:] else 600, sys.argv[2:])
    print()
    prediction_intervals()
