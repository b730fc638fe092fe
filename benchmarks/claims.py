"""Whether the default run's claims hold on real tables.

Run it as: python -m benchmarks.claims [rows] [weights] [subjects] [future]
Every fit is `fw.fit(table, target)`, with no other option than `weights`.
"""

import sys
from itertools import product

import numpy as np

import foldwise as fw
from benchmarks.harness import workers
from benchmarks.real_tables import LARGE, REPEATED, SERIES, WEIGHTED

SIZES, SEEDS = (100, 300, 1000), range(100, 106)
WEIGHTED_ROWS, WEIGHTED_SEEDS = 150, range(20)
SUBJECT_SEEDS = range(4)
ORIGINS = (4, 5, 6)


def outcome(fit, new, target):
    """The RMSE on new rows, whether each is inside its 90% interval, and the predictions."""
    found, actual = fit.predict(new), new[target].to_numpy()
    covered = (found["low"].to_numpy() <= actual) & (actual <= found["high"].to_numpy())
    return np.sqrt(np.mean((found["prediction"].to_numpy() - actual) ** 2)), covered, found


def worst_subgroup(new, covered):
    """The lowest coverage in any label with a tenth of the rows, or any fifth of a column."""
    shares = []
    for _, cells in new.items():
        labels = cells if cells.dtype.kind not in "if" or cells.nunique() <= 5 else np.ceil(cells.rank(pct=True) * 5)
        shares += [
            covered[rows].mean() for rows in labels.groupby(labels).indices.values() if len(rows) >= len(new) / 10
        ]
    return min(shares)


def few_rows(real, size, seed):
    table = real.load()
    order = np.random.default_rng([seed, size]).permutation(len(table))
    fit, rest = fw.fit(table.iloc[order[:size]], real.target), table.iloc[order[size : size + 20_000]]
    rmse, covered, _ = outcome(fit, rest, real.target)
    error, subgroup = fit.error, worst_subgroup(rest.drop(columns=real.target), covered)
    said = getattr(error, "heavy_tailed", False)
    return (
        error.low <= rmse <= error.high,
        error.high / error.low,
        said,
        covered.mean(),
        subgroup if size == 1000 else np.nan,
    )


def rows(pool):
    print(
        "| Table | Error's interval held | High / low | Said heavy-tailed | Rows covered | Worst subgroup, 1,000 rows |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    every = []
    for real in [*LARGE, None]:
        found = np.array(pool.starmap(few_rows, product([real], SIZES, SEEDS))) if real else np.vstack(every)
        every.append(found)
        held, _, said, covered, subgroup = np.nanmean(found, axis=0)
        figures = f"{held:.0%} | {np.median(found[:, 1]):.3f} | {said:.0%} | {covered:.1%} | {subgroup:.1%}"
        print(f"| {real.name if real else '**All**'} | {figures} |", flush=True)


def weighted_rows(real, seed):
    table = real.load().sample(frac=1, random_state=seed)
    fit, rest = fw.fit(table[:WEIGHTED_ROWS], real.target, weights=real.key), table[WEIGHTED_ROWS:]
    _, covered, found = outcome(fit, rest, real.target)
    weight, errors = rest[real.key].to_numpy(), found["prediction"].to_numpy() - rest[real.target].to_numpy()
    rmse, fifths = np.sqrt(np.average(errors**2, weights=weight)), np.array_split(covered[np.argsort(weight)], 5)
    return fit.error.low <= rmse <= fit.error.high, covered.mean(), fifths[0].mean(), fifths[-1].mean()


def weights(pool):
    print("| Table | Weights | Error's interval held | Rows covered | Lightest fifth | Heaviest fifth |")
    print("|---|---|--:|--:|--:|--:|")
    for real in WEIGHTED:
        found = np.mean(pool.starmap(weighted_rows, product([real], WEIGHTED_SEEDS)), axis=0)
        print(f"| {real.name} | {real.key} | {' | '.join(map('{:.0%}'.format, found))} |", flush=True)


def new_subjects(real, seed):
    table = real.load()
    subjects = np.random.default_rng(seed).permutation(table[real.key].unique().tolist())
    apart = table[real.key].isin(subjects[: len(subjects) // 4])
    fit = fw.fit(table[~apart], real.target)
    rmse, covered, found = outcome(fit, table[apart], real.target)
    new = getattr(fit, "new_groups", None)
    return (
        fit.error.rmse,
        (new or fit.error).rmse,
        rmse,
        covered.mean(),
        bool(new),
        found["flags"].str.contains(real.key).mean(),
    )


def subjects(pool):
    print("| Table | RMSE for more rows | Claimed for new subjects | Got | Covered | Raised `groups` | Flagged |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    coverages = []
    for real in REPEATED:
        known, claim, rmse, covered, raised, flagged = np.mean(
            pool.starmap(new_subjects, product([real], SUBJECT_SEEDS)), 0
        )
        coverages.append(covered)
        print(
            f"| {real.name} | {known:.3g} | {claim:.3g} | {rmse:.3g} | {covered:.0%} | {raised:.0%} | {flagged:.0%} |",
            flush=True,
        )
    print(f"\nMean coverage for new subjects: {np.mean(coverages):.1%}")


def best_baseline(past, future, real):
    """The lowest RMSE of the mean, each series' last value, and its last 4, 7, 12, 52 or 364 values repeated."""
    unique = (name for name in past if name != real.target and not past.duplicated([name, real.key]).any())
    series = min(unique, key=lambda name: past[name].nunique()) if past[real.key].duplicated().any() else None
    errors = {}
    for name, later in future.groupby(series) if series else [(None, future)]:
        known = (past[past[series] == name] if series else past).sort_values(real.key)[real.target].to_numpy()
        actual = later.sort_values(real.key)[real.target].to_numpy()
        guesses = {lag: np.resize(known[-lag:], len(actual)) for lag in (1, 4, 7, 12, 52, 364)}
        for lag, guess in (guesses | {0: past[real.target].mean()}).items():
            errors.setdefault(lag, []).append(guess - actual)
    return min(np.sqrt(np.mean(np.concatenate(misses) ** 2)) for misses in errors.values())


def forecast(real, sevenths):
    """Train on that many sevenths of the times, and forecast the next."""
    table = real.load()
    times = np.sort(table[real.key].unique())
    past = table[table[real.key] < times[len(times) * sevenths // 7]]
    later = table[table[real.key] <= times[len(times) * (sevenths + 1) // 7 - 1]].drop(past.index)
    fit = fw.fit(past, real.target)
    rmse, covered, _ = outcome(fit, later, real.target)
    said = any(finding.code == "no_gain" for finding in fit.findings)
    ratio = rmse / best_baseline(past, later, real)
    return "forward" in fit.error.method, rmse / fit.error.rmse, covered.mean(), ratio, said


def future(pool):
    print("| Table | Forward folds | Got / claimed | Covered | Against the best baseline |")
    print("|---|--:|---|---|---|")
    found = np.reshape(pool.starmap(forecast, product(SERIES, ORIGINS), 1), (len(SERIES), len(ORIGINS), -1))
    for real, (forward, claim, covered, ratio, said) in zip(SERIES, found.transpose(0, 2, 1), strict=True):
        marks = np.where(said, "*", np.where(ratio > 2, " **missed**", ""))
        cells = (
            map("{:.2f}".format, claim),
            map("{:.0%}".format, covered),
            map("{:.2f}{}".format, ratio, marks, strict=True),
        )
        print(f"| {real.name} | {forward.sum():.0f} | {' | '.join(map(', '.join, cells))} |")
    by_origin = ", ".join(map("{:.1%}".format, found[:, :, 2].mean(axis=0)))
    print(f"\nMean coverage of the future: {found[:, :, 2].mean():.1%} ({by_origin}). * said no_gain.")


if __name__ == "__main__":
    with workers() as pool:
        for part in (rows, weights, subjects, future):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(pool)
                print()
