"""Formulas and fixed effects, beside fixest, pyfixest and statsmodels."""

from functools import partial

import numpy as np
import polars as pl

import foldwise as fw
from benchmarks.harness import Job, Peer, Timed, in_r, linear

SLOPES = " + ".join(f"column_{j}" for j in range(10))


def panel(people, years=10, firms=0):
    """A tenth of the people move to a random firm each year."""

    def make():
        random, (x, y) = np.random.default_rng(1), linear(people * years, 10)()
        person, year = np.divmod(np.arange(people * years), years)
        moved = np.maximum.accumulate(np.where((year == 0) | (random.random(len(y)) < 0.1), np.arange(len(y)), 0))
        other = random.integers(firms, size=len(y))[moved] if firms else year
        effect = random.normal(size=people)[person] + random.normal(size=firms or years)[other]
        frame = pl.DataFrame(x + 0.3 * effect[:, None]).with_columns(person=person, other=other, y=y + effect).rechunk()
        return frame, frame.to_pandas()

    return make


def ours(frame, _, formula, **options):
    return fw.fit(frame, formula=formula, cv="none", **options).coefficients["estimate", "std_error"].to_numpy()


def fixest(_, table, formula):
    call = f"feols({formula}, d, ~person, nthreads=1)"
    script = f"library(fixest); t <- c(); for (k in 1:3) t[k] <- system.time(f <- {call})[3]"
    answer, (seconds,) = in_r(table, script, "coeftable(f)[, 1:2]", "min(t)")
    return Timed(answer.reshape(2, -1).T, seconds)


def pyfixest(_, table, formula):
    from pyfixest import feols

    return feols(formula, table, vcov={"CRV1": "person"}).tidy()[["Estimate", "Std. Error"]].to_numpy()


def statsmodels(_, table, formula):
    from statsmodels.formula.api import ols

    found = ols(formula.replace("log", "np.log").replace("^", "**"), table).fit()
    return np.column_stack([found.params, found.bse])


def effects(about, data, pyfixest_target):
    formula = f"y ~ {SLOPES} | person + other"
    peers = [
        Peer("fixest", partial(fixest, formula=formula)),
        Peer("pyfixest", partial(pyfixest, formula=formula), pyfixest_target),
    ]
    return Job(about, data, partial(ours, formula=formula, cluster="person"), peers, tolerance=1e-5, cores=1)


def formula_job(people):
    formula = "log(y + 20) ~ column_0*C(other) + I(column_1^2) + column_2"
    peer = Peer("statsmodels", partial(statsmodels, formula=formula), 2 if people > 100 else 1, same=False)
    return Job(
        f"A formula with 22 terms, no folds, {10 * people:,} rows",
        panel(people),
        partial(ours, formula=formula),
        [peer],
    )


JOBS = {
    "effects": effects("People and years absorbed, clustered, 2,000,000 x 10, one core", panel(200_000), 5),
    "effects-firms": effects("The same with 10,000 firms for the years", panel(200_000, firms=10_000), 2),
    "effects-medium": effects("People and 700 firms, 120,000 x 10, one core", panel(20_000, 6, 700), 2),
    "formula": formula_job(50_000),
    "formula-small": formula_job(50),
}
