"""The families that come from moments: the mean, least squares, ridge on any design, and Bayes."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.moments import Factors, Imprecise, Moments, Products
from foldwise.predict.predictor import Model, Output
from foldwise.search.estimation import Inferred, infer_from_path
from foldwise.search.families.family import Candidate, Family, Scores, all_splits, spans
from foldwise.search.study import Encoded, Study
from foldwise.solvers.bayes import posterior
from foldwise.solvers.leave_one_out import leave_one_out, residuals_left_out
from foldwise.solvers.linear import Linear
from foldwise.solvers.losses import score_rows
from foldwise.solvers.path import Path, Specification, path_for, ridge_path
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.splits import CrossValidation, Split, per_training_set
from foldwise.solvers.squared_error import decomposition_work, held_out_errors, merged, merger, squared_error
from foldwise.tables.blocks import Block
from foldwise.tables.summaries import Summaries

Result = TypeVar("Result")


@dataclass(frozen=True)
class Form:
    """Which model, of which of the design's columns."""

    model: str
    degree: int | None = 1  # None uses every column
    tier: float = 1
    transform: str = ""
    penalties: Penalties | None = None  # None follows the spectrum
    floor: float = 0.0  # the least default penalty, as a share of the columns' total spread
    specification: Specification | None = None  # None follows the design


class RidgeFamily(Family):
    def __init__(self, study: Study, encoded: Encoded, form: Form) -> None:
        self.study, self.encoded, self.form, self.tier = study, encoded, form, form.tier
        self.unpenalised = form.model in ("mean", "ols") or bool(form.penalties and not form.penalties.alphas.any())
        self.penalties = Penalties(np.zeros(1)) if self.unpenalised else form.penalties
        self.single = self.penalties is not None and len(self.penalties.alphas) == 1
        self.has_coefficients = form.model in ("mean", "ols", "ridge", "bayes") and not form.transform
        anatomy, options = encoded.design.anatomy, study.options
        used = None if form.degree is None else anatomy.degree <= form.degree
        scaled = anatomy.standardised & options.standardize
        specification = Specification(options.intercept, used, scaled, None, anatomy.marker, anatomy.fill)
        if self.unpenalised:
            specification = replace(specification.unpenalised(), powers=anatomy.powers(form.degree or 1))
        self.specification = form.specification or specification
        self._kind: type[Moments] = Products if encoded.rows.count > encoded.rows.width else Factors

    def precisely(self, work: Callable[[Summaries], Result]) -> Result:
        """Once cross-products have proved too coarse for this family, it stays with factors."""
        try:
            return work(self.encoded.summaries(self._kind))
        except Imprecise:
            self._kind = Factors
            return work(self.encoded.summaries(Factors))

    def compare(self, contests: Sequence[CrossValidation]) -> list[Scores]:
        return self.precisely(partial(self._compare, contests))

    def fit(self, subfolds: Mask, candidate: Candidate) -> Model:
        def work(summaries: Summaries) -> Linear:
            moments = merged(summaries, subfolds)
            return self._outputs(moments, *self._fitted(moments, candidate))

        return Model(self.encoded.design, self.precisely(work), self._output(subfolds))

    def infer(self, candidate: Candidate) -> Inferred:
        # The design already fills missing subfolds with the means of all the rows.
        specification = replace(self.specification, marker=None)

        def work(summaries: Summaries) -> Inferred:
            moments = merged(summaries, self.study.everything)
            path = self._whole_path(moments, specification, candidate.alpha or 0.0)
            options = self.study.options
            bayes = posterior(path, options.noise_var, options.prior_var) if self.form.model == "bayes" else None
            return infer_from_path(self.study, self.encoded, path, specification, candidate.alpha or 0.0, bayes)

        found = self.precisely(work)
        return replace(found, model=replace(found.model, output=self._output(self.study.everything)))

    def left_out(self, candidate: Candidate) -> Floats:
        return residuals_left_out(self.encoded.rows, self.specification, candidate.alpha or 0.0)[:, 0]

    def _whole_path(self, moments: Moments, specification: Specification, floor: float) -> Path:
        return ridge_path(moments, specification, floor)

    def _default_penalties(self, eigenvalues: Floats, floor: float) -> Penalties:
        return Penalties.spanning(eigenvalues, floor)

    def _fitted(self, moments: Moments, only: Candidate | None = None, spectral: bool = False) -> tuple[Path, Floats]:
        """A training set's path, and the penalties to take along it."""
        assert self.penalties is not None
        alphas = self.penalties.alphas if only is None else np.array([only.alpha or 0.0])
        if spectral:
            return ridge_path(moments, self.specification, alphas.min()), alphas
        return path_for(moments, self.specification, alphas), alphas

    def _candidates(self, alphas: Floats) -> list[Candidate]:
        form = self.form
        shown = [None] if form.model in ("mean", "ols") else alphas.tolist()
        return [Candidate(self, form.model, form.degree, alpha, transform=form.transform) for alpha in shown]

    def _compare(self, contests: Sequence[CrossValidation], subfolds: Summaries) -> list[Scores]:
        study, whole = self.study, merged(subfolds, contests[0].subfolds)
        if self.penalties is None:
            floor = self.form.floor * whole.weight * whole.width
            path = self._whole_path(whole, self.specification, floor)
            self.penalties = self._default_penalties(1 / path.softness, floor)
            alphas = self.penalties.alphas
        else:
            path, alphas = self._fitted(whole)
        if self.encoded.log_target:
            everywhere = [Split(study.everything, study.everything)]
            residuals = [self._residuals(whole, path, alphas, study.everything)]
            trained = score_rows(self.encoded.rows, everywhere, residuals, study.loss)[0, 1]
        else:
            trained = squared_error(path, alphas, whole).checked()[:, 0]

        if contests[0].splits is None:
            sums = [self._leave_one_out(merged(subfolds, contest.subfolds), contest.subfolds) for contest in contests]
        else:
            sums = self._split_sums(contests, subfolds)
        found = [Scores(self._candidates(alphas), one, trained / whole.weight) for one in sums]
        return [scores.only(self.penalties.reached(scores.loss)) for scores in found]

    def _split_sums(self, contests: Sequence[CrossValidation], subfolds: Summaries) -> list[Floats]:
        study, splits = self.study, all_splits(contests)
        if study.loss.quantile is None and not self.encoded.log_target:
            errors = held_out_errors(subfolds, splits, self._fitted)
            for span in spans(contests):
                reduce(operator.add, errors[span]).checked()
            squared = np.stack([error.total[:, 0] for error in errors])
            weight = np.array([[study.census.weight(split.test)] for split in splits])
            sums = np.stack([squared, squared, weight + 0 * squared], axis=1)
        else:
            merge = merger(subfolds)

            def fit(group: list[Split]) -> list[Callable[[Block], Floats]]:
                moments = merge(group[0].train)
                return [self._residuals(moments, *self._fitted(moments), group[0].train)] * len(group)

            residuals = per_training_set(fit, splits, decomposition_work(subfolds))
            sums = score_rows(self.encoded.rows, splits, residuals, study.loss)
        return [sums[span] for span in spans(contests)]

    def _leave_one_out(self, moments: Moments, subfolds: Mask) -> Floats:
        path, alphas = self._fitted(moments, spectral=True)
        loss, log, bias = self.study.loss, self.encoded.log_target, self._bias(moments, path, alphas)
        output = self._output(subfolds)

        def tally(block: Block, residuals: Floats) -> Floats:
            errors = residuals[:, :, 0]
            return loss.batch_sums(np.exp(block.y) - output(block.y - errors + bias) if log else errors, block)

        return leave_one_out(self.study.among(self.encoded.rows, subfolds), path, self.specification, alphas, tally)

    def _output(self, subfolds: Mask) -> Output:
        return self.study.output(
            subfolds, 0.0 if self.encoded.log_target else 1.0, self.has_coefficients and self.form.degree == 1
        )

    def _bias(self, moments: Moments, path: Path, alphas: Floats) -> Floats:
        """exp(mean of logs) falls short of the mean by the factor exp(variance / 2)."""
        if not self.encoded.log_target:
            return np.zeros(len(alphas))
        spare = np.maximum(1 - path.degrees_of_freedom(alphas) / moments.count, 0.2)
        return np.asarray(squared_error(path, alphas, moments).total[:, 0] / moments.weight / spare / 2)

    def _outputs(self, moments: Moments, path: Path, alphas: Floats) -> Linear:
        """An output for each penalty."""
        model = path.model(alphas)
        return replace(model, level=model.level + self._bias(moments, path, alphas))

    def _residuals(self, moments: Moments, path: Path, alphas: Floats, subfolds: Mask) -> Callable[[Block], Floats]:
        output = self._output(subfolds)
        return partial(residuals_of, self._outputs(moments, path, alphas), output)


class BayesFamily(RidgeFamily):
    """Ridge at the penalty that each training set's own evidence chooses."""

    def __init__(self, study: Study, encoded: Encoded, form: Form) -> None:
        super().__init__(study, encoded, replace(form, penalties=Penalties(np.ones(1))))
        given = study.options.noise_var and study.options.prior_var
        # The leverage shortcut keeps the penalty that all the rows chose, so its score needs nesting.
        self.single = bool(given) or study.plan.selection.splits is not None

    def _fitted(self, moments: Moments, only: Candidate | None = None, spectral: bool = False) -> tuple[Path, Floats]:
        path, options = ridge_path(moments, self.specification), self.study.options
        return path, np.array([posterior(path, options.noise_var, options.prior_var).alpha])


def residuals_of(model: Linear, output: Output, block: Block) -> Floats:
    """In the target's own units, (rows, outputs)."""
    return (np.exp(block.y) if output.power == 0 else block.y) - output(model.predict(block.x))
