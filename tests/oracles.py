"""Slow, obvious twins of the fast paths."""

import mpmath
import numpy as np
import polars as pl


def problem(seed, rows=60, columns=5, targets=None, noise=1.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)) @ (np.eye(columns) + 0.3 * random.normal(size=(columns, columns)))
    shape = () if targets is None else (targets,)
    y = x @ random.normal(size=(columns, *shape)) + 3 + noise * random.normal(size=(rows, *shape))
    return x + random.normal(size=columns), y, random.uniform(0.2, 3, rows)


def ridge(x, y, alpha, weight=None, intercept=True, standardised=False, free=()):
    """A function that predicts, from one stacked least squares problem."""
    weight = np.ones(len(x)) if weight is None else weight
    centre = np.average(x, axis=0, weights=weight) * intercept
    level = np.average(y, axis=0, weights=weight) * intercept
    varies = np.ptp(x, axis=0) > 1e-13 * np.abs(x).max(axis=0) if intercept else x.any(axis=0)
    spread = np.sqrt(np.average((x - centre) ** 2, axis=0, weights=weight))
    scale = np.where(varies, np.where(standardised | (alpha == 0), spread, 1), np.inf)
    penalty = np.sqrt(alpha) * np.diag(~np.isin(np.arange(x.shape[1]), free))
    root = np.sqrt(weight)
    top = ((x - centre) / scale).T * root
    right = np.concatenate([((y - level).T * root).T, np.zeros((x.shape[1], *y.shape[1:]))])
    weights = np.linalg.lstsq(np.vstack([top.T, penalty]), right, rcond=1e-12)[0]
    return lambda new: (new - centre) / scale @ weights + level


def kernel_ridge(matrix, y, alpha, weight=None):
    """The bordered system. The function takes the kernel between new and training rows."""
    count = len(y)
    weight = np.ones(count) if weight is None else weight
    system = np.block([[matrix + np.diag(alpha / weight), np.ones((count, 1))], [np.ones(count), 0]])
    solution = np.linalg.solve(system, np.concatenate([y, np.zeros((1, *y.shape[1:]))]))
    return lambda cross: cross @ solution[:-1] + solution[-1]


def pooled_mse(predict, y, pairs, weight=None):
    """`predict(train, test)` refits."""
    weight = np.ones(len(y)) if weight is None else weight
    pairs = list(pairs)
    total = sum(weight[test] @ (y[test] - predict(train, test)) ** 2 for train, test in pairs)
    return total / sum(weight[test].sum() for _, test in pairs)


def exact_ridge(x, y, alpha=0.0):
    """The intercept and weights, at 80 digits."""
    with mpmath.workdps(80):
        design = mpmath.matrix(np.column_stack([np.ones(len(x)), x]).tolist())
        gram = design.T * design + mpmath.diag([0] + [alpha] * x.shape[1])
        return np.array([float(v) for v in mpmath.lu_solve(gram, design.T * mpmath.matrix(y.tolist()))])


def digits(found, right):
    """Correct digits in the worst entry, as NIST counts them."""
    found, right = np.atleast_1d(found).astype(float), np.atleast_1d(right).astype(float)
    return -np.log10(max((np.abs(found - right) / np.where(right == 0, 1, np.abs(right))).max(), 1e-16))


def mixed_table(seed, rows=70):
    """Numbers that stay exact when shifted, two categories, missing cells, a lone label and weights."""
    random = np.random.default_rng(seed)
    a, b, c = np.round(random.normal(size=(3, rows)) * 64) / 64
    kind = random.choice(["p", "q", "r"], rows).astype(object)
    y = 2 * a - b + 0.7 * c**2 + (kind == "q") + random.normal(size=rows)
    kind[3], kind[random.random(rows) < 0.1] = "lone", None
    b[random.random(rows) < 0.15], c[5] = np.nan, np.nan
    columns = {"a": a, "b": b, "c": c, "kind": kind.tolist(), "side": random.choice(["l", "r"], rows)}
    return pl.DataFrame(columns | {"y": y, "w": random.integers(1, 4, rows).astype(float)}, nan_to_null=True)


def complete_table(seed, rows=70):
    """A mixed table with no missing cell, all of which least squares can use."""
    return mixed_table(seed, rows).with_columns(pl.col("b", "c").fill_null(0.5), pl.col("kind").fill_null("none"))


def prices(seed, rows):
    """A target whose errors grow with its size."""
    random = np.random.default_rng(seed)
    size = random.lognormal(0, 0.5, rows)
    return pl.DataFrame(
        {"size": size, "age": random.uniform(size=rows), "y": size**2 * random.lognormal(0, 0.25, rows)}
    )


def table_refit(table, alpha, degree=1):
    """`predict(train, test)` for a mixed table. Everything is learned from the training rows."""
    numbers = np.column_stack([table["a", "b", "c"].to_numpy() ** power for power in range(1, degree + 1)])
    indicators = np.column_stack([np.isnan(numbers[:, :3]), table["kind", "side"].to_dummies().to_numpy()])
    standardised = np.arange(numbers.shape[1] + indicators.shape[1]) < numbers.shape[1]
    y, weight = table["y"].to_numpy(), table["w"].to_numpy()

    def predict(train, test):
        means = np.ma.average(np.ma.masked_invalid(numbers[train]), axis=0, weights=weight[train]).data
        x = np.column_stack([np.where(np.isnan(numbers), means, numbers), indicators])
        return ridge(x[train], y[train], alpha, weight[train], standardised=standardised)(x[test])

    return predict


def few_clusters(x, y, cluster, contrasts):
    """CR2 from whole matrices: the covariance of the contrasts, and the degrees of freedom of its Wishart match."""
    inverse = np.linalg.pinv(x)
    spare = np.eye(len(y)) - x @ inverse
    pieces = []
    for rows in (np.flatnonzero(cluster == label) for label in np.unique(cluster)):
        values, vectors = np.linalg.eigh(spare[np.ix_(rows, rows)])
        root = vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9]) @ vectors[:, values > 1e-9].T
        pieces.append(contrasts @ inverse[:, rows] @ root @ spare[rows])
    covariance = sum(np.outer(piece @ y, piece @ y) for piece in pieces)
    turn = np.linalg.inv(np.linalg.cholesky(sum(piece @ piece.T for piece in pieces)))
    pieces, count = [turn @ piece for piece in pieces], len(contrasts)
    variance = sum(np.trace(a @ b.T @ a @ b.T) + np.trace(a @ b.T) ** 2 for a in pieces for b in pieces)
    return covariance, count * (count + 1) / variance


def pairs_of(labels, among=None):
    """Hold out each label in turn."""
    among = np.arange(len(labels)) if among is None else among
    return [(among[labels[among] != k], among[labels[among] == k]) for k in np.unique(labels[among])]
