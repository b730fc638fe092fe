"""The default search beside default CatBoost and a tuned RidgeCV: python -m benchmarks.accuracy [TABLE ...]

Each is scored on the same five shuffled folds. "diamonds-all" is the whole diamonds table.
"""

import sys
import time

import numpy as np
from catboost import CatBoostRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import foldwise as fw
from benchmarks import tables


def ours(train, new, target):
    return fw.fit(train, target=target).predict(new)["prediction"].to_numpy()


def catboost(train, new, target):
    labels = list(new.select_dtypes(exclude="number"))
    x, new = (frame[new.columns].astype(dict.fromkeys(labels, object)) for frame in (train, new))
    x, new = (frame.fillna(dict.fromkeys(labels, "missing")) for frame in (x, new))
    model = CatBoostRegressor(verbose=False, allow_writing_files=False, cat_features=labels)
    return model.fit(x, train[target]).predict(new)


def ridge(train, new, target):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    model = make_pipeline(columns, RidgeCV(np.logspace(-8, 6, 57)))
    return model.fit(train[new.columns], train[target]).predict(new)


def score(learner, table, target):
    """The pooled held-out RMSE, and the mean seconds for one fit and its predictions."""
    squared, start = 0.0, time.perf_counter()
    for train, test in KFold(5, shuffle=True, random_state=0).split(table):
        new = table.iloc[test]
        squared += np.square(new[target] - learner(table.iloc[train], new.drop(columns=target), target)).sum()
    return np.sqrt(squared / len(table)), (time.perf_counter() - start) / 5


def main(names):
    print("| Table | Rows | RMSE | Against CatBoost | Against RidgeCV | Seconds | Six CatBoost fits |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for name in names or [*tables.PACKAGED, *tables.FILES]:
        table, target = tables.load("diamonds", None) if name == "diamonds-all" else tables.load(name)
        (rmse, seconds), (boosted, theirs), (linear, _) = (score(one, table, target) for one in (ours, catboost, ridge))
        ratios.append(rmse / boosted)
        label = name + " (d)" * (name in tables.DEVELOPMENT)
        cells = f"{rmse:.4g} | {rmse / boosted:.3f} | {rmse / linear:.3f} | {seconds:.1f} | {6 * theirs:.1f}"
        print(f"| {label} | {len(table):,} | {cells} |", flush=True)
    wins = sum(ratio < 1 for ratio in ratios)
    print(f"\nGeometric mean against CatBoost {np.exp(np.log(ratios).mean()):.3f}; lower on {wins} of {len(ratios)}.")


if __name__ == "__main__":
    main(sys.argv[1:])
