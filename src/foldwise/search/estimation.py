"""The final fit of a linear model: its coefficients in the table's own units, and their inference."""

from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.compensated import Double
from foldwise.predict.predictor import Model
from foldwise.search.training import TrainingSet
from foldwise.solvers import inference
from foldwise.solvers.bayes import Posterior
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.leave_one_out import NEAR_ONE, residuals_left_out
from foldwise.solvers.linear import Linear
from foldwise.solvers.output import Output
from foldwise.solvers.path import Path, Specification
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.refinement import solve
from foldwise.solvers.uncertainty import Uncertainty
from foldwise.tables.blocks import Block
from foldwise.terms.contrasts import matrix
from foldwise.terms.design import Design
from foldwise.terms.rows import DesignRows
from foldwise.validation.plans import Assignment

LEVEL = 0.95
ALWAYS_REFINED = 300_000  # entries of the design; below this, the last digits cost too little to leave
COEFFICIENTS = ("estimate", "std_error", "t", "p_value", "low", "high")
MOST_PATH_TERMS = 300


@dataclass(frozen=True)
class Inferred:
    """A linear model's fit to all the rows, and how far its coefficients can be trusted."""

    model: Model
    coefficients: Double  # the weights, then the prediction at the centre
    used: Mask
    uncertainty: Uncertainty
    std_errors: str
    statistics: dict[str, float]
    biased: bool = False  # shrunken weights get no p-values
    ridge_path: pl.DataFrame = field(default_factory=pl.DataFrame)
    influence: pl.DataFrame = field(default_factory=pl.DataFrame)
    basis: Any = None  # sparse, if the uncertainty is of fewer amounts: each coefficient as a combination of those

    def table(self, intercept: bool) -> pl.DataFrame:
        design, uncertainty = self.model.design, self.uncertainty
        terms = design.contrasts(self.used, uncertainty.centre, intercept)
        batches = [terms[:1], *(terms[at : at + 128] for at in range(1, len(terms), 128))]
        variances = [self._variance(*matrix(batch, design.width)) for batch in batches]
        estimates = np.array([term.estimate(self.coefficients) for term in terms])
        columns = uncertainty.tests(estimates, np.vstack(variances)[:, 0], LEVEL)
        hidden = ("t", "p_value", *(() if self.std_errors == "posterior" else ("low", "high"))) if self.biased else ()
        columns |= dict.fromkeys(hidden, np.full(len(terms), np.nan))
        names = {"term": [term.term for term in terms]}
        table = pl.DataFrame(names | columns | {"column": [term.column for term in terms]}, nan_to_null=True)
        return table.cast({"term": pl.String, "column": pl.String})

    def _variance(self, places: Integers, amounts: Floats) -> Floats:
        if self.basis is None:
            return self.uncertainty.variance_among(places, amounts)
        return self.uncertainty.variance(type(self.basis)(amounts) @ self.basis[np.append(places, -1)])


@dataclass(frozen=True)
class LinearProblem:
    """A linear model of all the training rows."""

    training: TrainingSet
    design: Design
    data: FoldedRows
    specification: Specification  # without imputation, since the design already holds these rows' means
    output: Output


def infer_from_path(
    problem: LinearProblem, path: Path, alpha: float, bayes: Posterior | None, std_errors: str | None
) -> Inferred:
    training, design, specification, rows = problem.training, problem.design, problem.specification, problem.data.rows
    used = np.ones(design.width, dtype=bool) if specification.used is None else specification.used
    alpha = bayes.alpha if bayes else alpha
    curved = (design.layout.degree[used] > 1).any()
    exact_rows = DesignRows(training.dataset, design, with_rounding=True) if curved else rows
    solution = solve(exact_rows, path, alpha, always=rows.count * rows.width <= ALWAYS_REFINED)
    error = solution.squared_error
    uncertainty = bayes.uncertainty(path) if bayes else inference.classical(path, error, alpha)

    figures = inference.statistics(path, error, training.targets.log_weights(training.everything))
    statistics = {name: float(value[0]) for name, value in figures.items()}
    kind = "posterior" if bayes else "classical"
    if alpha:
        statistics = {name: statistics[name] for name in ("r2", "squared_error", "noise_variance_ml", "log_likelihood")}
        noise = float(uncertainty.noise_variance[0])
        statistics |= {"alpha": alpha, "noise_variance": noise, "residual_sd": noise**0.5}
        statistics["degrees_of_freedom"] = float(path.degrees_of_freedom(np.array([alpha]))[0])
    if bayes:
        statistics |= {"prior_variance": bayes.prior_variance, "log_evidence": bayes.log_evidence}
    elif not alpha:
        # Rows that are validated as groups or as a series are not independent here either.
        groups, times = training.plan.groups, training.plan.times
        kind = std_errors or ("cluster" if groups and groups.are_subjects else "hac" if times else "classical")
        units = {"cluster": groups, "hac": times}.get(kind)
        labelling = Assignment(units.names, lambda chunk: units.numbers(chunk)[:, None]) if units else None
        labelled = DesignRows(training.dataset, design, labelling)
        uncertainty = inference.robust(labelled, path, solution.model, uncertainty, cast(inference.StdErrors, kind))

    return Inferred(
        Model(design, solution.model, problem.output),
        solution.coefficients,
        used,
        uncertainty,
        kind,
        statistics,
        biased=bool(alpha),
        ridge_path=_ridge_path(design, path, used, uncertainty.noise_variance[0]) if alpha else pl.DataFrame(),
        influence=_influence(problem, path, solution.model, uncertainty.noise_variance, alpha),
    )


def _ridge_path(design: Design, path: Path, used: Mask, noise: float) -> pl.DataFrame:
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


def _influence(problem: LinearProblem, path: Path, model: Linear, noise: Floats, alpha: float) -> pl.DataFrame:
    sample = problem.design.affordable(problem.training.survey.sample)
    block = Block(problem.design.encode(sample.frame), sample.y[:, None], sample.weight, sample.number)
    columns = {name: values[:, 0] for name, values in inference.influence(block, path, model, noise, alpha).items()}
    # The shortcut loses its digits near leverage one. Those rows are refitted where the sample holds every row.
    if columns["leverage"].max() > 1 - NEAR_ONE and problem.data.rows.count == block.count > 2 * len(path.softness):
        marked = replace(problem.specification, marker=problem.design.layout.marker)
        columns["loo_residual"] = residuals_left_out(problem.data.rows, marked, alpha)[:, 0]
    return pl.DataFrame({"row": sample.row} | columns, nan_to_null=True)
