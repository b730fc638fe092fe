"""The winner fitted to all the training rows, and the coefficients that are shown beside it."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldwise.checks.columns import Overlap
from foldwise.errors import listing
from foldwise.linalg.threads import for_matrices
from foldwise.predict.predictor import Predictor
from foldwise.results import Additive, Estimation
from foldwise.search import policy
from foldwise.search.comparison import Comparison
from foldwise.search.estimation import COEFFICIENTS, Inferred
from foldwise.search.families.family import Candidate
from foldwise.search.inference_tables import anova
from foldwise.search.jackknife import for_dependent_rows
from foldwise.search.options import Options
from foldwise.search.original_units import retransformed
from foldwise.search.training import TrainingSet
from foldwise.solvers.uncertainty import Uncertainty
from foldwise.terms.absorbed import Absorbed
from foldwise.terms.category import Category
from foldwise.terms.design import Design
from foldwise.terms.number import Number
from foldwise.terms.product import Product
from foldwise.terms.recipes import OVERVIEW


@dataclass(frozen=True)
class Refit:
    predictor: Predictor
    uncertainty: Uncertainty | None  # if the predictor has intervals of its own
    shown: Candidate  # the winner or, if that has no coefficients in the table's units, the best straight line
    inferred: Inferred | None  # of the candidate shown
    additive: Additive | None
    notes: list[str]


def refit(training: TrainingSet, comparison: Comparison, options: Options, in_time: TrainingSet | None = None) -> Refit:
    """`in_time` has the rows in stretches of time, if standard errors must allow for an order that the folds ignore."""
    winner = shown = comparison.winner
    if not winner.family.has_coefficients:
        losses = zip(comparison.leaderboard["cv_loss"], comparison.candidates, strict=True)
        lines = [pair for pair in losses if pair[1].family.has_coefficients and pair[1].form.degree in (1, None)]
        shown = min(lines, key=lambda pair: pair[0])[1] if lines else winner
    inferred = _inferred(shown, in_time) if shown.family.has_coefficients else None
    own = inferred if shown is winner else None
    with for_matrices(len(training.survey.sources)):
        predictor = own.model if own else winner.family.fit(training.everything, winner)
        predictor = retransformed(predictor.guarded(training.survey.sample), training.survey.sample, winner, options)
    notes = [_pooling_note(term) for term, _ in predictor.design.spans_of(Category) if term.pooled]
    notes += filter(None, (_merging_note(training, term) for term in _categories(predictor.design)))
    if own and (winner.form.degree or 0) > 1:
        notes += filter(None, (_taming_note(term) for term, _ in predictor.design.spans_of(Number)))
    if (options.std_errors or options.cluster) and (shown.form.kind.penalised or not shown.form.kind.gaussian):
        asked = "--cluster" if options.cluster else "--std-errors"
        notes.append(
            f"{asked} applies to least squares, which did not win." + " Add --model ols." * (not options.members)
        )
    if inferred and (alone := inferred.on_one_cluster):
        notes.append(f"No standard error can be given for {listing(alone, 4)}, since too much rests on one cluster.")
    gaussian = winner.form.kind.gaussian and not any(predictor.design.spans_of(Absorbed))
    additive = _additive(comparison, uncertainty := own.errors.uncertainty if own else None)
    return Refit(predictor, uncertainty if gaussian else None, shown, inferred, additive, notes)


def _inferred(shown: Candidate, in_time: TrainingSet | None) -> Inferred:
    ordered = shown.on(in_time) if in_time else shown
    found = for_dependent_rows(ordered.family.infer(ordered), ordered)
    if not in_time:
        return found
    # The order changes only the standard errors, and not how far predictions may go.
    return replace(found, model=replace(found.model, output=shown.family.output(shown.family.training.everything)))


def _additive(comparison: Comparison, uncertainty: Uncertainty | None) -> Additive | None:
    """The winner's terms if it is additive. Beside a winner with no coefficients, those of one that is close to it."""
    shown = winner = comparison.winner
    if not (winner.form.kind.additive or winner.family.has_coefficients):
        losses = zip(comparison.leaderboard["cv_mse"], comparison.candidates, strict=True)
        most = policy.CLOSE**2 * comparison.leaderboard.filter("chosen")["cv_mse"].item()
        close = [(loss, one) for loss, one in losses if one.form.kind.additive and loss <= most]
        shown = min(close, key=lambda pair: pair[0])[1] if close else winner
    found, row = shown.family.additive(shown, uncertainty), comparison.scores(shown)
    return replace(found, cv_rmse=row["cv_mse"] ** 0.5) if found and row else found


def estimation_of(
    training: TrainingSet, comparison: Comparison, final: Refit, overlap: Overlap | None, options: Options
) -> Estimation:
    inferred, row = final.inferred, comparison.scores(final.shown)
    schema = {"term": pl.String} | dict.fromkeys(COEFFICIENTS, pl.Float64) | {"column": pl.String}
    table = inferred.table if inferred else pl.DataFrame(schema=schema)
    statistics = dict(inferred.statistics) if inferred else {}
    if inferred:
        slopes = table.filter(pl.col("column").is_not_null())["std_error"]
        statistics["weight_error"] = float(np.square(slopes.to_numpy()).sum())
    if row and "r2" not in statistics:
        sample = training.encoder.design(OVERVIEW).affordable(training.survey.sample)
        centred = sample.y - training.targets.mean(training.everything) * options.intercept
        variance = np.average(centred**2, weights=sample.weights)
        statistics["r2"] = float(1 - row["train_mse"] / variance) if variance else np.nan
    inflation = dict(zip(overlap.terms, overlap.figures.inflation.tolist(), strict=True)) if overlap else {}
    eigenvalues = overlap.figures.eigenvalues if overlap else np.zeros(0)
    if overlap:
        statistics["condition_number"] = overlap.figures.condition_number
    design = inferred.model.design if inferred else Design(())
    terms = options.resolved.terms if options.resolved else ()
    titles = {":".join(one.name for one in term): ":".join(one.title for one in term) for term in terms}
    return Estimation(
        model=str(final.shown),
        cv_rmse=row["cv_mse"] ** 0.5 if row else None,
        rows=training.dataset.count,
        selected=comparison.leaderboard.height > 1,
        std_errors=inferred.errors.kind if inferred else "",
        coefficients=table.with_columns(
            vif=pl.Series([inflation.get(term) for term in table["term"]], dtype=pl.Float64)
        ),
        statistics={name: None if np.isnan(value) else float(value) for name, value in statistics.items()},
        spectrum=pl.DataFrame({"component": np.arange(len(eigenvalues)) + 1, "eigenvalue": eigenvalues}),
        ridge_path=inferred.ridge_path if inferred else pl.DataFrame(),
        influence=inferred.influence if inferred else pl.DataFrame(),
        anova=anova(table, inferred.sampling if inferred else None, titles),
        dfbetas=inferred.dfbetas if inferred else pl.DataFrame(),
        references=_references(design, set(table["term"])),
        absorbed={term.name: term.numbering.count for term, _ in design.spans_of(Absorbed) if not term.shrunk},
        clusters=inferred.errors.counts if inferred else {},
    )


def _pooling_note(term: Category) -> str:
    return (
        f"All but the {len(term.labels):,} commonest labels of {term.name!r} were pooled. A named --model pools none."
    )


def _references(design: Design, listed: set[str]) -> dict[str, str]:
    """The reference of each category that has coefficients measured from one."""
    against = [one for one, _ in design.spans_of(Category) if any(f"{one.name}={to}" in listed for to in one.levels)]
    against = [one for one in against if f"{one.name}={one.levels[one.reference]}" not in listed]
    for product, _ in design.spans_of(Product):
        factors = (one.term for one in product.factors if one.against_reference or product.against_reference)
        against += [term for term in factors if isinstance(term, Category)]
    return {one.name: one.levels[one.reference] for one in against}


def _categories(design: Design) -> list[Category]:
    return [part for part in design.parts if isinstance(part, Category)]


def _merging_note(training: TrainingSet, term: Category) -> str | None:
    if not (respelt := training.survey.labels[term.source].ranking.respelt):
        return None
    pairs = listing(f"{spelling!r} as {label!r}" for spelling, label in respelt.items())
    return f"In {term.name!r}, read {pairs}. To keep such spellings apart, name the column in --categorical."


def _taming_note(term: Number) -> str | None:
    if not (term.curve and term.bounds):
        return None
    low, high = (bound + term.origin for bound in term.bounds)
    if low <= term.low and term.high <= high:
        return None
    return (
        f"Powers of {term.name!r} stay level outside {low:.4g} to {high:.4g}, where few rows are, so its "
        "coefficients hold only there. A named --model follows them everywhere."
    )
