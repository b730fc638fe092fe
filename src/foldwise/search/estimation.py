"""The final fit of a linear model: its coefficients in the table's own units, and their inference."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.compensated import Double
from foldwise.predict.predictor import Model
from foldwise.search.inference_tables import dfbetas, most_influential, ridge_path_table
from foldwise.search.options import Options
from foldwise.search.std_errors import LeastSquares, StandardErrors, standard_errors
from foldwise.search.training import TrainingSet
from foldwise.solvers import inference
from foldwise.solvers.bayes import Posterior
from foldwise.solvers.fixed_effects import WithinFit
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.hypotheses import LEVEL, Sampling
from foldwise.solvers.leave_one_out import NEAR_ONE, residuals_left_out
from foldwise.solvers.output import Output
from foldwise.solvers.path import Path, Specification
from foldwise.solvers.refinement import solve
from foldwise.tables.blocks import Block
from foldwise.terms.absorbed import Absorbed
from foldwise.terms.contrasts import Contrast, matrix
from foldwise.terms.design import Design
from foldwise.terms.rows import DesignRows

ALWAYS_REFINED = 300_000  # entries of the design; below this, the last digits cost too little to leave
COEFFICIENTS = ("estimate", "std_error", "t", "p_value", "low", "high")
MOST_COVARYING = 1000  # coefficients whose covariance is kept


@dataclass(frozen=True)
class Inferred:
    """A linear model's fit to all the rows, and how far its coefficients can be trusted."""

    model: Model
    coefficients: Double  # the weights, then the prediction at the centre
    contrasts: list[Contrast]  # what is reported
    errors: StandardErrors
    statistics: dict[str, float]
    biased: bool = False  # shrunken weights get no p-values
    has_intervals: bool = True  # those of ridge do not, since no prior says that they should be shrunk
    ridge_path: pl.DataFrame = field(default_factory=pl.DataFrame)
    influence: pl.DataFrame = field(default_factory=pl.DataFrame)
    dfbetas: pl.DataFrame = field(default_factory=pl.DataFrame)
    coordinates: Floats | None = None  # of the contrasts, where X'WX is the identity
    absorbed: frozenset[int] = frozenset()  # the places of columns that are constant, or that other terms account for
    estimated_freedom: Floats | None = None  # of each contrast, where its variance is a sum of several estimates
    basis: Any = None  # sparse, if the uncertainty is of fewer amounts: each coefficient as a combination of those

    @cached_property
    def table(self) -> pl.DataFrame:
        terms, errors = self.contrasts, self.errors
        batches = [terms[:1], *(terms[at : at + 128] for at in range(1, len(terms), 128))]
        variances = np.vstack([self._variance(*matrix(batch, self._width)) for batch in batches])[:, 0]
        estimates = np.array([term.estimate(self.coefficients) for term in terms])
        estimates[self._lost] = variances[self._lost] = np.nan
        if self._freedom is not None:
            variances[np.isnan(self._freedom)] = np.nan
        columns = errors.uncertainty.tests(estimates, variances, LEVEL, self._freedom)
        hidden = ("t", "p_value", *(() if self.has_intervals else ("low", "high"))) if self.biased else ()
        columns |= dict.fromkeys(hidden, np.full(len(terms), np.nan))
        names = {"term": [term.term for term in terms]}
        table = pl.DataFrame(names | columns | {"column": [term.column for term in terms]}, nan_to_null=True)
        return table.cast({"term": pl.String, "column": pl.String})

    @cached_property
    def sampling(self) -> Sampling | None:
        if self.basis is not None or (amounts := amounts_of(self.contrasts, self._width)) is None:
            return None
        uncertainty, clusters = self.errors.uncertainty, self.errors.clusters
        root = np.where(
            self.table["std_error"].is_null().to_numpy()[:, None], np.nan, uncertainty.spread(amounts=amounts)
        )
        coordinates, freedom = self.coordinates if clusters else None, uncertainty.degrees_of_freedom
        own, resampled = self.estimated_freedom, self.errors.kind == "jackknife"
        freedom = float(own.max()) if resampled and own is not None else freedom
        return Sampling(root, freedom, self.biased, coordinates, clusters, own, resampled)

    @property
    def absorbed_terms(self) -> list[Contrast]:
        return [term for term, lost in zip(self.contrasts, self._lost, strict=True) if lost]

    @property
    def on_one_cluster(self) -> list[str]:
        """The terms that have an estimate, but rest too much on single clusters to have a standard error."""
        unseen = np.isnan(self._freedom) & ~self._lost if self._freedom is not None else ()
        return [self.contrasts[place].term for place in np.flatnonzero(unseen)]

    @cached_property
    def _freedom(self) -> Floats | None:
        """Each coefficient's own degrees of freedom, under CR2 or with shrunken labels."""
        if not self.errors.clusters or self.coordinates is None:
            return self.estimated_freedom
        return np.asarray(np.min([way.degrees_of_freedom(self.coordinates) for way in self.errors.clusters], axis=0))

    @property
    def _width(self) -> int:
        return len(self.coefficients.high) - 1

    @cached_property
    def _lost(self) -> Mask:
        return np.array(
            [bool(term.column) and self.absorbed.issuperset(list(term.amounts)[:1]) for term in self.contrasts],
            dtype=bool,
        )

    def _variance(self, places: Integers, amounts: Floats) -> Floats:
        if self.basis is None:
            return self.errors.uncertainty.variance_among(places, amounts)
        return self.errors.uncertainty.variance(type(self.basis)(amounts) @ self.basis[np.append(places, -1)])


@dataclass(frozen=True)
class LinearProblem:
    """A linear model of all the training rows."""

    training: TrainingSet
    design: Design
    data: FoldedRows
    specification: Specification  # without imputation, since the design already holds these rows' means
    output: Output
    within: WithinFit | None = None  # if the design ends with fixed effects


def infer_from_path(
    problem: LinearProblem, path: Path, alpha: float, bayes: Posterior | None, options: Options
) -> Inferred:
    training, design, within, rows = problem.training, problem.design, problem.within, problem.data.rows
    absorption, alpha = within.absorption if within else None, bayes.alpha if bayes else alpha
    listed = Design(tuple(term for term in design.terms if not isinstance(term, Absorbed))) if within else design
    used = np.ones(listed.width, dtype=bool) if problem.specification.used is None else problem.specification.used
    curved = (listed.layout.degree[used] > 1).any()
    exact = within.rows if within else DesignRows(training.dataset, design, with_rounding=True) if curved else rows
    solution = solve(exact, path, alpha, always=rows.count * rows.width <= ALWAYS_REFINED)
    line, error = solution.model, solution.squared_error
    usual = (
        bayes.uncertainty(path)
        if bayes
        else inference.classical(path, error, alpha, absorption.rank if absorption else 0)
    )
    contrasts = listed.contrasts(used, usual.centre, path.intercept)
    fit, errors = LeastSquares(training, design, rows, path, line, usual, absorption), None
    amounts = None if alpha else amounts_of(contrasts, listed.width)
    coordinates = None if amounts is None else amounts @ usual.root[0]
    if not (alpha or bayes):
        errors = standard_errors(fit, options, coordinates)
    influence, moves = _influence(problem, fit, alpha, coordinates)
    return Inferred(
        Model(design, within.function(line.weights) if within else line, problem.output),
        solution.coefficients,
        contrasts,
        errors or StandardErrors("posterior" if bayes else "classical", usual),
        _statistics(fit, error, alpha, bayes),
        biased=bool(alpha),
        has_intervals=bool(bayes) or not alpha,
        ridge_path=ridge_path_table(listed, path, used, usual.noise_variance[0]) if alpha else pl.DataFrame(),
        influence=influence,
        dfbetas=moves,
        coordinates=coordinates,
        absorbed=frozenset(np.flatnonzero(~path.directions.any(axis=1)).tolist() if within or options.resolved else ()),
    )


def amounts_of(contrasts: list[Contrast], width: int) -> Floats | None:
    """The amounts of the contrasts, (contrasts, width + 1), unless they are too many."""
    if len(contrasts) > MOST_COVARYING:
        return None
    places, some = matrix(contrasts, width)
    amounts = np.zeros((len(contrasts), width + 1))
    amounts[:, np.append(places, -1)] = some
    return amounts


def _statistics(fit: LeastSquares, error: Floats, alpha: float, bayes: Posterior | None) -> dict[str, float]:
    path, training, absorbed = fit.path, fit.training, fit.absorption.rank if fit.absorption else 0
    figures = inference.statistics(path, error, training.targets.log_weights(training.everything), absorbed)
    statistics = {name: float(value[0]) for name, value in figures.items()}
    if alpha:
        statistics = {name: statistics[name] for name in ("r2", "squared_error", "noise_variance_ml", "log_likelihood")}
        noise = float(fit.usual.noise_variance[0])
        statistics |= {"alpha": alpha, "noise_variance": noise, "residual_sd": noise**0.5}
        statistics["degrees_of_freedom"] = float(path.degrees_of_freedom(np.array([alpha]))[0]) + absorbed
    if bayes:
        statistics |= {"prior_variance": bayes.prior_variance, "log_evidence": bayes.log_evidence}
    if fit.absorption:
        total = float(path.training.target_spread()[0] + max(fit.absorption.explained[-1, -1], 0)) or np.nan
        statistics |= {"within_r2": max(statistics["r2"], 0.0), "r2": 1 - statistics["squared_error"] / total}
        if not alpha:
            statistics["adjusted_r2"] = 1 - statistics["noise_variance"] / (total / (fit.rows.count - 1))
    return statistics


def _influence(
    problem: LinearProblem, fit: LeastSquares, alpha: float, coordinates: Floats | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each sampled row's influence and, given the coefficients' coordinates, its DFBETAS."""
    if fit.absorption and not fit.absorption.has_leverage:
        return pl.DataFrame(), pl.DataFrame()
    sample, path, noise = problem.design.affordable(problem.training.survey.sample), fit.path, fit.usual.noise_variance
    block = Block(problem.design.encode(sample.frame), sample.y[:, None], sample.weight, sample.number)
    found = inference.influence(block, path, fit.line, noise, alpha, fit.absorption)
    columns = {name: values[:, 0] for name, values in found.items()}
    # The shortcut loses its digits near leverage one. Those rows are refitted where the sample holds every row.
    near_one = columns["leverage"].max() > 1 - NEAR_ONE and not fit.absorption
    if near_one and problem.data.rows.count == block.count > 2 * len(path.softness):
        marked = replace(problem.specification, marker=problem.design.layout.marker)
        columns["loo_residual"] = residuals_left_out(problem.data.rows, marked, alpha)[:, 0]
    table = pl.DataFrame({"row": sample.row} | columns, nan_to_null=True)
    if coordinates is None or not len(coordinates):
        return table, pl.DataFrame()
    kept = most_influential(table, len(coordinates))
    along = inference.coordinates_and_residuals(block.take(kept), path, fit.line, fit.absorption)[0]
    return table, dfbetas(table[kept], along, block.weights[kept], coordinates, fit.usual)
