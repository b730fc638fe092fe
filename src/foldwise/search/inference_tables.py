"""The tables that follow from a linear fit's coefficients: joint tests, influence and the ridge path."""

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.solvers.hypotheses import Sampling
from foldwise.solvers.path import Path
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.uncertainty import Uncertainty
from foldwise.terms.contrasts import matrix
from foldwise.terms.design import Design

MOST_PATH_TERMS = 300
MOST_DFBETAS = 100_000  # rows times terms
ANOVA = {"term": pl.String, "df": pl.Int64, "f": pl.Float64, "p_value": pl.Float64, "residual_df": pl.Float64}


def anova(coefficients: pl.DataFrame, sampling: Sampling | None, titles: dict[str, str]) -> pl.DataFrame:
    """For each term, a test that all its coefficients are zero, given the other terms."""
    found = []
    if sampling and not sampling.biased:
        estimates, places = coefficients["estimate"].to_numpy(), coefficients.with_row_index("place")
        known = places.filter(pl.col("column").is_not_null())
        for name, own in known.group_by("column", maintain_order=True).agg("place").iter_rows():
            own = [place for place in own if not np.isnan(sampling.root[place]).any()]
            amounts = (np.array(own, dtype=int)[:, None] == np.arange(len(estimates))).astype(float)
            test = sampling.test(amounts, estimates, np.zeros(len(own))) if own else None
            figures = (test.f, test.p_value, test.residual_df) if test else (None,) * 3
            found.append((titles.get(name, name), len(own), *figures))
    return pl.DataFrame(found, ANOVA, orient="row").fill_nan(None)


def most_influential(influence: pl.DataFrame, terms: int) -> Integers:
    """The rows that get DFBETAS: all of them or, if they are many, those with the largest Cook's distance."""
    if influence.height <= (most := MOST_DFBETAS // terms):
        return np.arange(influence.height)
    return np.sort(np.argpartition(-influence["cooks_distance"].fill_null(0).to_numpy(), most)[:most])


def dfbetas(
    influence: pl.DataFrame, along: Floats, weight: Floats, coordinates: Floats, usual: Uncertainty
) -> pl.DataFrame:
    """How far each row moves each coefficient, in classical standard errors of the fit without that row.

    `along` and `coordinates` have the rows and the coefficients where X'WX is the identity.
    """
    row, residual, left_out = (influence[name].to_numpy() for name in ("row", "residual", "loo_residual"))
    freedom, terms = usual.degrees_of_freedom, len(coordinates)
    with np.errstate(divide="ignore", invalid="ignore"):
        deviation = np.sqrt((usual.noise_variance * freedom - weight * residual * left_out) / (freedom - 1))
        directions = coordinates / np.linalg.norm(coordinates, axis=1, keepdims=True)
        values = along @ directions.T * (weight * left_out / deviation)[:, None]
    columns = {"row": np.repeat(row, terms), "coefficient": np.tile(np.arange(terms), len(row))}
    return pl.DataFrame(columns | {"dfbetas": values.ravel()}, nan_to_null=True)


def ridge_path_table(design: Design, path: Path, used: Mask, noise: float) -> pl.DataFrame:
    """Each term's estimate and sampling variance along the penalties. Of many terms, an even selection is kept."""
    width = design.width
    terms = [term for term in design.contrasts(used, np.zeros(width), path.intercept) if term.column]
    terms = terms[:: len(terms) // MOST_PATH_TERMS + 1]
    penalties = Penalties.spanning(1 / path.softness)
    alphas = penalties.alphas[penalties.extension : -penalties.extension]
    places, amounts = matrix(terms, width)
    along, kept = amounts[:, :-1] @ path.directions[places], path.shrinkage(alphas)
    estimates = path.combine(along, kept)[:, :, 0]
    spread = np.sqrt(path.training.spread() / path.training.weight)
    return pl.DataFrame(
        {
            "term": pl.Series([term.term for term in terms for _ in alphas], dtype=pl.String),
            "alpha": np.tile(alphas, len(terms)),
            "degrees_of_freedom": np.tile(path.degrees_of_freedom(alphas), len(terms)),
            "estimate": estimates.ravel(),
            "variance": (noise * along**2 @ kept.T**2).ravel(),
            "standardised": (estimates * spread[[min(term.amounts) for term in terms], None]).ravel(),
        },
        nan_to_null=True,
    )
