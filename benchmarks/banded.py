"""Banded ridge beside himalaya. `python -m benchmarks.banded` prints CPU times and the errors on fresh rows."""

import sys
import time
from functools import partial

import numpy as np

import foldwise as fw
from benchmarks.harness import Job, Peer

FRESH_ROWS = 3000
ALPHAS = np.logspace(0, 4.5, 10)  # himalaya's grid, which spans the best penalties of these jobs


def banded(rows, widths, targets):
    """Correlated columns, and targets that each draw on the bands in their own proportions, with R2 up to 0.7."""

    def make():
        random, count = np.random.default_rng(0), rows + FRESH_ROWS
        bands = np.repeat(np.arange(len(widths)), widths)
        x = random.standard_normal((count, len(bands)))
        x += random.standard_normal((count, 20)) @ random.standard_normal((20, len(bands))) / 6
        shares = random.dirichlet(np.full(len(widths), 0.5), targets).T / np.array(widths)[:, None]
        signal = x @ (random.standard_normal((len(bands), targets)) * np.sqrt(shares[bands]))
        r2 = random.uniform(0.05, 0.7, targets)
        y = signal / signal.std(axis=0) * np.sqrt(r2 / (1 - r2)) + random.standard_normal((count, targets))
        return x[:rows], y[:rows], bands, x[rows:], y[rows:]

    return make


def ours(x, y, bands, fresh_x, fresh_y):
    """Each target's mean squared error on the fresh rows, where the noise alone gives one."""
    return np.square(fw.BandedRidgeCV(bands=bands, cv=5).fit(x, y).predict(fresh_x) - fresh_y).mean(axis=0)


def himalaya(x, y, bands, fresh_x, fresh_y, dual=False):
    from himalaya.kernel_ridge import MultipleKernelRidgeCV
    from himalaya.ridge import GroupRidgeCV

    search = {"n_iter": 20, "alphas": ALPHAS, "progress_bar": False}
    options = {"solver_params": search, "fit_intercept": True, "cv": 5, "random_state": 0}

    def kernels(rows):
        return np.stack([rows[:, bands == band] @ x[:, bands == band].T for band in np.unique(bands)])

    if dual:
        predicted = MultipleKernelRidgeCV("precomputed", **options).fit(kernels(x), y).predict(kernels(fresh_x))
    else:
        predicted = GroupRidgeCV(bands, **options).fit(x, y).predict(fresh_x)
    return np.square(predicted - fresh_y).mean(axis=0)


JOBS = {
    "banded": Job(
        "Banded ridge, 3 bands, 3,000 x 600, 500 targets, 5 folds",
        banded(3000, [200, 200, 200], 500),
        ours,
        [Peer("himalaya", himalaya, 8, same=False)],
    ),
    "banded-wide": Job(
        "Banded ridge, 4 bands, 500 x 4,000, 1,000 targets, 5 folds",
        banded(500, [50, 450, 1500, 2000], 1000),
        ours,
        [Peer("himalaya", partial(himalaya, dual=True), same=False)],
    ),
}


def main(names):
    for job in (JOBS[name] for name in names or JOBS):
        print(job.about)
        data = job.data()
        for name, run in [("foldwise", job.ours), *((peer.name, peer.run) for peer in job.peers)]:
            start = time.process_time()
            error = run(*data).mean()
            print(f"  {name}: {time.process_time() - start:.1f} s of CPU, mean squared error {error:.5f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
