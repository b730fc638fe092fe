"""The default search beside default CatBoost: python -m benchmarks.accuracy [STUDY] [TABLE ...]

"small" scores tables on five shuffled folds, with a tuned RidgeCV too. "medium" holds out a fifth of each table.
"other" and "larger" do the same on further tables. "reshuffled" pools four further shuffles of the small tables.
"bagged" scores medium tables against the mean of eight CatBoost models, each stopped early on its own fold.
"""

import sys
import time
from statistics import geometric_mean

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
    x, new, labels = for_catboost(train, new)
    model = CatBoostRegressor(verbose=False, allow_writing_files=False, cat_features=labels)
    return model.fit(x, train[target]).predict(new)


def bagged_catboost(train, new, target):
    (x, new, labels), y, predictions = for_catboost(train, new), train[target], []
    for fitted, held in KFold(8, shuffle=True, random_state=0).split(x):
        model = CatBoostRegressor(10_000, learning_rate=0.05, verbose=False, allow_writing_files=False)
        stopping = {"eval_set": (x.iloc[held], y.iloc[held]), "early_stopping_rounds": 100}
        predictions.append(model.fit(x.iloc[fitted], y.iloc[fitted], labels, **stopping).predict(new))
    return np.mean(predictions, axis=0)


def for_catboost(train, new):
    labels = list(new.select_dtypes(exclude="number"))
    frames = (frame[new.columns].astype(dict.fromkeys(labels, object)) for frame in (train, new))
    return *(frame.fillna(dict.fromkeys(labels, "missing")) for frame in frames), labels


def ridge(train, new, target):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    model = make_pipeline(columns, RidgeCV(np.logspace(-8, 6, 57)))
    return model.fit(train[new.columns], train[target]).predict(new)


def score(learner, table, target, seeds=(0,)):
    """The pooled held-out RMSE, and the mean seconds for one fit and its predictions."""
    squared, start = 0.0, time.perf_counter()
    for train, test in (split for seed in seeds for split in KFold(5, shuffle=True, random_state=seed).split(table)):
        new = table.iloc[test]
        squared += np.square(new[target] - learner(table.iloc[train], new.drop(columns=target), target)).sum()
    return np.sqrt(squared / len(table) / len(seeds)), (time.perf_counter() - start) / 5 / len(seeds)


def score_once(learner, train, new, target):
    start = time.perf_counter()
    errors = new[target] - learner(train, new.drop(columns=target), target)
    return np.sqrt(np.square(errors).mean()), time.perf_counter() - start


def small(names, most=3000, seeds=(0,)):
    print("| Table | Rows | RMSE | Against CatBoost | Against RidgeCV | Seconds | Six CatBoost fits |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in names or [*tables.PACKAGED, *tables.FILES]:
        table, target = tables.load(name, most)
        scores = (score(one, table, target, seeds) for one in (ours, catboost, ridge))
        (rmse, seconds), (boosted, theirs), (linear, _) = scores
        cells = f"{rmse:.4g} | {rmse / boosted:.3f} | {rmse / linear:.3f} | {seconds:.1f} | {6 * theirs:.1f}"
        print(f"| {marked(name)} | {len(table):,} | {cells} |", flush=True)
        yield rmse / boosted, 6 * theirs / seconds


def medium(names, peer=catboost, validated=True):
    """If the peer is `validated`, its time includes five folds, as ours does."""
    print("| Table | Training rows | Model | RMSE | Claimed | z | Against CatBoost | Seconds | CatBoost's seconds |")
    print("|---|--:|---|--:|--:|--:|--:|--:|--:|")
    for name in names or tables.MEDIUM:
        (train, new, target), start = tables.load_medium(name), time.perf_counter()
        rmse = (scored := (fit := fw.fit(train, target=target)).score(new)).rmse
        seconds, (boosted, theirs) = time.perf_counter() - start, score_once(peer, train, new, target)
        if validated:
            theirs += 5 * score(peer, train, target)[1]
        model = " + ".join(member.model for member in fit.recipe.members)
        z = np.log(rmse / fit.error.rmse) / np.hypot(
            *(np.log(one.high / one.low) / 3.29 for one in (scored, fit.error))
        )
        cells = f"{rmse:.4g} | {fit.error.rmse:.4g} | {z:+.1f} | {rmse / boosted:.3f} | {seconds:.1f}"
        print(f"| {marked(name)} | {len(train):,} | {model} | {cells} | {theirs:.1f} |", flush=True)
        yield rmse / boosted, theirs / seconds


def marked(name):
    return name + " (d)" * (name in tables.DEVELOPMENT)


def main(study="small", *names):
    studies = {
        "small": small,
        "other": lambda names: small(names or tables.OTHER, most=1200),
        "reshuffled": lambda names: small(names, seeds=(1, 2, 3, 4)),
        "medium": medium,
        "larger": lambda names: medium(names or tables.LARGER),
        "bagged": lambda names: medium(names, bagged_catboost, False),
    }
    ratios, speeds = np.transpose(list(studies[study](names)))
    print(f"\nRMSE against CatBoost: worst {ratios.max():.3f}")
    for name, values in {"RMSE against CatBoost": ratios, "Times as fast": speeds}.items():
        print(f"{name}: median {np.median(values):.3f}, geometric mean {geometric_mean(values):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
