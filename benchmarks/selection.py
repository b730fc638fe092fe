"""What each selection rule of the automatic search costs and gains: python -m benchmarks.selection

Each rule is switched off in turn. Samples of the large real tables are fitted, and scored on the rest of their rows.
"""

from itertools import product
from unittest import mock

import numpy as np

import foldwise as fw
from benchmarks.real_tables import LARGE
from foldwise.search import policy

SIZES, SEEDS = (100, 400), range(200, 204)
RULES = ("LINE_MARGIN", "SIMPLER_LINE_MARGIN", "SIMPLER_CURVE_MARGIN", "KERNEL_OPTIMISM")


def trial(table, target, size, seed):
    """The RMSE on other rows, and whether the chosen model has coefficients of its own."""
    order = np.random.default_rng([seed, size]).permutation(len(table))
    fit, rest = fw.fit(table.iloc[order[:size]], target), table.iloc[order[size : size + 5000]]
    misses = fit.predict(rest)["prediction"].to_numpy() - rest[target].to_numpy()
    return np.sqrt(np.mean(misses**2)), fit.estimation.model == fit.model


def main():
    tables, usual = [(real.load(), real.target) for real in LARGE], None
    print("| Switched off | RMSE against the default | Worst | Models with coefficients |\n|---|--:|--:|--:|")
    for rules in [(), *zip(RULES), RULES]:
        with mock.patch.dict(vars(policy), dict.fromkeys(rules, 0.0)):
            rmse, readable = np.array([trial(*table, *draw) for table in tables for draw in product(SIZES, SEEDS)]).T
        ratio = rmse / (usual := rmse if usual is None else usual)
        name = {0: "nothing", 1: f"`{''.join(rules)}`"}.get(len(rules), "all four")
        print(
            f"| {name} | {np.exp(np.log(ratio).mean()):.3f} | {ratio.max():.2f} | {readable.mean():.0%} |", flush=True
        )


if __name__ == "__main__":
    main()
