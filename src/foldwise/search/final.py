"""The winner fitted to all the rows, and the coefficients that stand beside it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.checks.columns import MOST_COLUMNS, Overlap, leaks
from foldwise.linalg.moments import Products
from foldwise.predict.predictor import Model
from foldwise.results import Estimation, Finding
from foldwise.search.contest import Outcome
from foldwise.search.estimation import COEFFICIENTS
from foldwise.search.study import Study
from foldwise.solvers.uncertainty import Uncertainty
from foldwise.terms.building import OVERVIEW
from foldwise.terms.survey import MOST_LEVELS
from foldwise.terms.terms import Category, Number


@dataclass(frozen=True)
class Final:
    model: Model
    uncertainty: Uncertainty | None
    estimation: Estimation
    findings: list[Finding]


def final_fit(study: Study, outcome: Outcome) -> Final:
    """If the winner has no coefficients in the table's units, those of the best straight-line model are given."""
    options, candidates, board = study.options, outcome.scores.candidates, outcome.leaderboard
    winner, shown = outcome.candidate, outcome.winner
    if not winner.family.has_coefficients:
        lines = [place for place, one in enumerate(candidates) if one.family.has_coefficients and one.degree == 1]
        shown = min(lines, key=board["cv_loss"].to_list().__getitem__, default=shown)
    candidate = candidates[shown]
    inferred = candidate.family.infer(candidate) if candidate.family.has_coefficients else None
    own = inferred if candidate is winner else None
    model = own.model if own else winner.family.fit(study.everything, winner)

    design = study.design(OVERVIEW)
    sample = design.affordable(study.survey.sample)
    overlap = None
    if design.width <= 2 * MOST_COLUMNS:
        overlap = Overlap.of(design, Products.of(design.encode(sample.frame), sample.y[:, None], sample.weight))
    findings = leaks(design, sample, study.dataset.target) + (overlap.findings(len(sample.y)) if overlap else [])
    for term in model.design.terms:
        if isinstance(term, Category) and term.pooled:
            more = f" A named --model keeps up to {MOST_LEVELS}." * (term.width == OVERVIEW.most_levels)
            study.notes.append(f"All but the {len(term.labels):,} commonest labels of {term.name!r} were pooled.{more}")
        if own and (winner.degree or 0) > 1 and isinstance(term, Number) and term.curve and term.bounds:
            low, high = (bound + term.origin for bound in term.bounds)
            if low > term.low or high < term.high:
                study.notes.append(
                    f"Powers of {term.name!r} stay level outside {low:.4g} to {high:.4g}, where few rows are, so its "
                    "coefficients hold only there. A named --model follows them everywhere."
                )
    if options.std_errors and inferred and inferred.std_errors != options.std_errors:
        study.notes.append("--std-errors applies to least squares, which did not win. Add --model ols.")

    schema = {"term": pl.String} | dict.fromkeys(COEFFICIENTS, pl.Float64) | {"column": pl.String}
    table = inferred.table(options.intercept) if inferred else pl.DataFrame(schema=schema)
    statistics = dict(inferred.statistics) if inferred else {}
    if inferred:
        slopes = table.filter(pl.col("column").is_not_null())["std_error"]
        statistics["weight_error"] = float(np.square(slopes.to_numpy()).sum())
    if "r2" not in statistics:
        variance = np.average(
            (sample.y - study.census.mean(study.everything) * options.intercept) ** 2, weights=sample.weights
        )
        statistics["r2"] = float(1 - board["train_mse"][shown] / variance) if variance else np.nan
    inflation = dict(zip(overlap.terms, overlap.figures.inflation.tolist(), strict=True)) if overlap else {}
    eigenvalues = overlap.figures.eigenvalues if overlap else np.zeros(0)
    if overlap:
        statistics["condition_number"] = overlap.figures.condition_number
    estimation = Estimation(
        model=str(candidate),
        cv_rmse=board["cv_mse"][shown] ** 0.5,
        selected=len(candidates) > 1,
        std_errors=inferred.std_errors if inferred else "",
        coefficients=table.with_columns(
            vif=pl.Series([inflation.get(term) for term in table["term"]], dtype=pl.Float64)
        ),
        statistics={name: None if np.isnan(value) else float(value) for name, value in statistics.items()},
        spectrum=pl.DataFrame({"component": np.arange(len(eigenvalues)) + 1, "eigenvalue": eigenvalues}),
        ridge_path=inferred.ridge_path if inferred else pl.DataFrame(),
        influence=inferred.influence if inferred else pl.DataFrame(),
    )
    gaussian = winner.model in ("mean", "ols", "bayes")
    return Final(model, own.uncertainty if own and gaussian else None, estimation, findings)
