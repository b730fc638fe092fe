"""What the selection rules of the automatic search cost and gain: python -m benchmarks.selection

Each set of rules is switched off in turn. Samples of the large real tables are fitted, and scored on other rows.
"""

from functools import cache
from itertools import product
from unittest import mock

import numpy as np

import foldwise as fw
from benchmarks.harness import workers
from benchmarks.real_tables import LARGE
from foldwise.search import policy

SIZES, SEEDS = (100, 400), range(200, 204)
FOR_SIMPLICITY = ("LINE_MARGIN", "SIMPLER_LINE_MARGIN", "SIMPLER_CURVE_MARGIN", "KERNEL_OPTIMISM")
FOR_BLENDS = ("PRIOR_ROWS", "PICKING_OPTIMISM")
SWITCHED_OFF = {
    "Nothing": (),
    "The preference for simple models": FOR_SIMPLICITY,
    "The prior of blends, and the allowance for picking": FOR_BLENDS,
}


@cache
def loaded(place):
    return LARGE[place].load(), LARGE[place].target


def trial(rules, place, size, seed):
    """The RMSE on other rows without these rules, and whether the chosen model has coefficients of its own."""
    table, target = loaded(place)
    order = np.random.default_rng([seed, size]).permutation(len(table))
    with mock.patch.dict(vars(policy), dict.fromkeys(rules, 0.0)):
        fit, rest = fw.fit(table.iloc[order[:size]], target), table.iloc[order[size : size + 5000]]
    misses = fit.predict(rest)["prediction"].to_numpy() - rest[target].to_numpy()
    return np.sqrt(np.mean(misses**2)), fit.estimation.model == fit.model


def main(pool):
    usual = None
    print("| Switched off | RMSE against the default | Worst | Models with coefficients |\n|---|--:|--:|--:|")
    for name, rules in SWITCHED_OFF.items():
        rmse, readable = np.transpose(pool.starmap(trial, product([rules], range(len(LARGE)), SIZES, SEEDS), 1))
        ratio = rmse / (usual := rmse if usual is None else usual)
        print(
            f"| {name} | {np.exp(np.log(ratio).mean()):.3f} | {ratio.max():.2f} | {readable.mean():.0%} |", flush=True
        )


if __name__ == "__main__":
    with workers() as pool:
        main(pool)
