"""Time each feature from Python and from the command line, at two sizes: python -m benchmarks.features [FEATURE ...]

The table is a panel of shops, with a shape to which nothing was tuned. A time is that of one run, or the better of two
if the first takes under two seconds. A command's time includes starting Python and reading its files.
"""

import os
import sys
import tempfile
import time

import numpy as np
import polars as pl

import foldwise as fw
from benchmarks.harness import command

SIZES = (2_400, 24_000)
CURVES = "sales ~ s(price) + s(warmth) + kind + re(shop)"
FITS = {
    "The default search": {"target": "sales", "drop": "day,shop"},
    "The same, `--effort quick`": {"target": "sales", "drop": "day,shop", "effort": "quick"},
    "A refit with `--like`": {"like": "search.fw"},
    "The search for new groups": {"target": "sales", "drop": "day", "group": "shop"},
    "The search for a forecast": {"target": "sales", "time": "day", "series": "shop", "horizon": 4},
    "A ridge forecast": {"target": "sales", "model": "ridge", "time": "day", "series": "shop", "horizon": 4},
    "Ridge with both studies": {"target": "sales", "model": "ridge", "learning_curve": True, "drop_costs": True},
    "A formula with fixed effects": {"formula": "log(sales) ~ log(price)*kind + warmth | shop", "cluster": "shop"},
    "An additive formula": {"formula": CURVES},
    "A quantile": {"target": "sales", "model": "lad", "quantile": 0.9, "drop": "shop"},
}
USES = {
    "Predicting every row": (lambda: fw.load("search.fw").predict("shops.csv"), "predict search.fw shops.csv"),
    "Scoring every row": (lambda: fw.load("search.fw").score("shops.csv"), "score search.fw --data shops.csv"),
    "Explaining a hundredth of the rows": (
        lambda: fw.load("search.fw").explain("few.csv"),
        "predict search.fw few.csv --explain",
    ),
    "Inverting every row": (
        lambda: fw.load("curve.fw").predict("shops.csv", inverse=True),
        "predict curve.fw shops.csv --inverse",
    ),
    "The report": (lambda: fw.load("search.fw").report("report.html"), "show search.fw --report report.html"),
}


def shops(rows, weeks=60):
    random, shop, week = np.random.default_rng(rows), np.arange(rows) // weeks, np.arange(rows) % weeks
    price, warmth, kind = random.lognormal(1, 0.4, rows), random.normal(12, 6, rows), random.integers(5, size=rows)
    level = 0.1 * random.normal(size=shop.max() + 1)[shop] + 0.2 * kind + 0.3 * np.sin(warmth / 5) + week / 300
    others = {f"x{place}": random.normal(size=rows) for place in range(7)}
    return pl.DataFrame(
        {
            "day": np.datetime64("2021-01-04") + week * np.timedelta64(7, "D"),
            "shop": [f"shop {one}" for one in shop],
            "kind": np.array(list("abcde"))[kind],
            "price": price,
            "warmth": warmth,
            **others,
            "sales": np.exp(
                4 + level - np.log(price) + 0.1 * others["x0"] * others["x1"] + random.normal(0, 0.2, rows)
            ),
        }
    ).sample(fraction=1, shuffle=True, seed=0)


def seconds(run):
    times = []
    while len(times) < 1 + (sum(times) < 2):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def flags(options):
    pairs = (("--" + name.replace("_", "-"), str(value)) for name, value in options.items())
    return [word for pair in pairs for word in pair if word != "True"]


def times_at(rows, wanted):
    """For each feature, its seconds from Python and as a command."""
    (table := shops(rows)).write_csv("shops.csv")
    table.head(rows // 100).write_csv("few.csv")
    fw.fit(table, **FITS["The default search"]).save("search.fw")
    fw.fit(table, formula="log(sales) ~ poly(log(price), 2)").save("curve.fw")
    runs = {
        name: (lambda options=options: fw.fit(table, **options), ["fit", "shops.csv", *flags(options)])
        for name, options in FITS.items()
    }
    runs |= {name: (run, words.split()) for name, (run, words) in USES.items()}
    runs["`AutoRegressor`"] = (lambda: fw.AutoRegressor().fit(table.drop("day", "shop", "sales"), table["sales"]), None)
    found = {}
    for name, (run, words) in runs.items():
        if not wanted or any(word.lower() in name.lower() for word in wanted):
            found[name] = seconds(run), seconds(lambda words=words: command(*words)) if words else None
            print(rows, name, *found[name], file=sys.stderr)
    return found


def main(*wanted):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        small, large = (times_at(rows, wanted) for rows in SIZES)
    print("| Feature |", *(f"{how}, {rows:,} rows |" for rows in SIZES for how in ("Python", "Command")))
    print("|---|--:|--:|--:|--:|")
    for name in small:
        print(f"| {name} |", *(f"{one:.2f} |" if one else "|" for one in (*small[name], *large[name])))


if __name__ == "__main__":
    main(*sys.argv[1:])
