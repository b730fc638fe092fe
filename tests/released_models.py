"""Models saved by each release, and everything that a user can see of them.

On a release's own commit, `python tests/released_models.py FORMAT` writes that format's folder. Its files are never
made again. Between them, the models use every field of the format.
"""

import dataclasses
import hashlib
import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

import foldwise as fw

RELEASED = Path(__file__).parent / "storage" / "released"
TABLES = "leaderboard coefficients spectrum ridge_path influence held_out folds importances effects points"


def table(seed, rows):
    random = np.random.default_rng(seed)
    a, b, c, noise = random.normal(size=(4, rows)).round(3)
    columns = {
        "a": a,
        "b": np.where(random.random(rows) < 0.15, np.nan, b),
        "c": c,
        "sum": a + c,
        "far": 5000 + (a + 0.1 * b).round(2),
        "size": np.where(random.random(rows) < 0.05, 0, random.lognormal(0, 0.9, rows)).round(3),
        "dose": random.choice([0, 1, 2, 3, 10], rows),
        "kind": random.choice(["p", "q", "r", "Deep Sea"], rows, p=[0.2, 0.4, 0.2, 0.2]),
        "shop": [f"s{k}" for k in random.integers(130, size=rows)],
        "day": np.datetime64("2021-01-01") + np.arange(rows) * np.timedelta64(11, "D"),
        "cost": random.integers(1000, 9000, rows) + 0.5,
        "w": random.choice([1.0, 30.0], rows),
        "noise": noise,
    }
    return pl.DataFrame(columns, nan_to_null=True)


def fits(folder):
    a, b, c, size, noise = (pl.col(name).fill_null(0) for name in ("a", "b", "c", "size", "noise"))
    level = pl.col("kind").replace_strict({"p": 0, "q": 1, "r": -1}, default=0.3)

    def fit(y, features, rows=80, **options):
        return fw.fit(table(rows, rows).with_columns(y=y), "y", features=features, **options)

    precise = a + 0.1 * c**3 + level + 8 * noise / pl.col("w").sqrt()
    yield "ols", fit(precise, "far,b,c,kind,day", 100, model="ols", degree=3, weights="w", cv=5, test=0.2)
    yield "origin", fit(a + c**2 + level + noise, "a,c,kind", model="ols", degree=2, intercept=False, std_errors="hc3")
    yield "dependent", fit(a + noise, "a,c,sum", model="ols")
    yield "bayes", fit(a + noise, "a,c,sum,kind", model="bayes")
    yield "curve", fit(pl.col("dose") ** 2 + noise, "dose", model="ridge", degree=2, alpha=[0.1, 1])
    yield "quantile", fit(precise, "a,c", model="lad", quantile=0.8, weights="w", time="day")
    yield "matern", fit(a * c + 0.1 * noise, "a,c,kind", 40, model="kernel", kernel="matern", alpha=[0.01, 1])
    yield "polynomial", fit(a * c + 0.1 * noise, "a,c", 40, model="kernel", kernel="polynomial", alpha=[0.01, 1])
    yield "learned", fit((1.2 * a + (2 * c + level).sin() + 0.1 * noise).exp(), "a,c,size,kind", 210)
    yield "spline", fit((3 * (size + 0.2).log()).sin() + a.abs() + 0.5 * noise, "a,size", 150, select="simplest")
    yield "interactions", fit(a * c + b + 0.01 * noise, "a,b,c,size", select="simplest")
    yield "pooled", fit(a**2 + 0.1 * noise, "a,shop", 330, degree=2, select="simplest")

    sheet = table(0, 60).select("cost", "a", "day", y=pl.col("cost") / 1000 + a + noise)
    sheet = sheet.with_columns(pl.when(a < 1).then(a.cast(pl.String).str.replace(r"\.", ",")).otherwise(pl.lit("void")))
    sheet.write_csv(folder / "sheet.csv", separator=";", decimal_comma=True, date_format="%d/%m/%Y")
    found = fw.fit(folder / "sheet.csv", "y", model="ols", missing="void", cv=4)
    (folder / "sheet.csv").unlink()
    yield "sheet", dataclasses.replace(found, command="foldwise fit sheet.csv --target y")


def new_rows(name):
    """Rows that raise every flag. The last model's rows can only be read as its training file was."""
    if name == "sheet":
        return {"cost": ["2,500", "3,250"], "a": ["void", "1,000"], "day": ["01/02/2022", "03/04/2022"]}
    rows = table(1, 14).with_columns(pl.col("day").gather(pl.int_range(14).reverse()))
    changes = {"a": [9.0, None, -2, 2], "c": [-7.0, 0, 2, -2], "far": [5002.0, 5000, None, 4990], "dose": [6, 12, 5, 0]}
    changes |= {"kind": ["new", None, "DEEP  SEA.", "Q"], "size": [-1.0, 900, 0, np.inf], "w": [None, 4.0, 100, 1]}
    for column, values in changes.items():
        for row, value in enumerate(values):
            rows[row, column] = value
    rows[4, "a"], rows[4, "c"], rows[4, "sum"] = 1.0, 1.0, -2.0
    return rows


def observed(fit, name):
    """Predictions, and every stored result. Results are stored exactly, so a digest stands for a table's column."""
    seen = {}
    for interval, level in [("calibrated", 0.9), ("calibrated", 0.999), ("row", 0.8), ("mean", 0.8)]:
        if interval == "calibrated" or fit.model.startswith(("least squares", "Bayes")):
            found = fit.predict(new_rows(name), level, interval=interval)
            seen |= {f"{interval} {level} {column.name}": column.to_list() for column in found}
    for part in TABLES.split():
        for column in getattr(fit, part):
            seen[f"{part} {column.name}"] = hashlib.sha256(repr(column.to_list()).encode()).hexdigest()[:12]
    records = {"error": fit.error, "test": fit.test, "estimation": fit.estimation, "fit": fit}
    records |= {f"{part} {k}": one for part in ("findings", "columns") for k, one in enumerate(getattr(fit, part))}
    for part, record in records.items():
        for field, value in vars(record).items() if record else ():
            if isinstance(value, str | int | float | dict | None) or field in ("notes", "rows"):
                seen[f"{part} {field}"] = repr(value)
    return seen | {f"findings {k} columns": repr(one.columns) for k, one in enumerate(fit.findings)}


if __name__ == "__main__":
    folder = RELEASED / f"format{sys.argv[1]}"
    folder.mkdir()
    for name, fit in fits(folder):
        fit.save(folder / f"{name}.fw")
        seen = observed(fw.load(folder / f"{name}.fw"), name)
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in seen.items())
        (folder / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")
        print(name, fit.model)
