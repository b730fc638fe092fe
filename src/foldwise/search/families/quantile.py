"""The absolute-loss family."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from foldwise.linalg.arrays import Mask
from foldwise.linalg.compensated import Double
from foldwise.linalg.moments import Factors
from foldwise.predict.predictor import Model
from foldwise.search.estimation import Inferred
from foldwise.search.families.family import Candidate, Family, Scores, all_splits, spans
from foldwise.search.families.ridge import residuals_of
from foldwise.search.study import Encoded, Study
from foldwise.solvers.linear import Linear
from foldwise.solvers.losses import score_rows
from foldwise.solvers.path import Specification, imputation, ridge_point
from foldwise.solvers.quantile.fit import QuantileFit, fit_quantile
from foldwise.solvers.quantile.inference import quantile_inference, quantile_uncertainty
from foldwise.solvers.splits import CrossValidation, Split
from foldwise.solvers.squared_error import merger
from foldwise.tables.blocks import Mapped
from foldwise.tables.summaries import summarise


class QuantileFamily(Family):
    """One candidate. Every training set is solved exactly, starting from the last one's solution."""

    single = has_coefficients = True

    def __init__(self, study: Study, encoded: Encoded, degree: int) -> None:
        self.study, self.encoded, self.degree, self.tier = study, encoded, degree, degree + 0.2
        self.quantile = study.options.quantile or 0.5
        self._models: dict[bytes, tuple[QuantileFit, Linear]] = {}
        self._last: QuantileFit | None = None
        self._merge = merger(encoded.summaries(Factors))

    def compare(self, contests: Sequence[CrossValidation]) -> list[Scores]:
        study = self.study
        splits = [*all_splits(contests), Split(study.everything, study.everything)]
        residuals = [partial(residuals_of, self._model(s.train), study.output(s.train, straight=True)) for s in splits]
        sums = score_rows(self.encoded.rows, splits, residuals, study.loss)
        detail = "" if self.quantile == 0.5 else f"quantile {self.quantile:g}"
        candidates = [Candidate(self, "lad", self.degree, transform=detail)]
        return [Scores(candidates, sums[span], sums[-1, 1] / sums[-1, 2]) for span in spans(contests)]

    def fit(self, subfolds: Mask, candidate: Candidate) -> Model:
        return Model(self.encoded.design, self._model(subfolds), self.study.output(subfolds, straight=True))

    def infer(self, candidate: Candidate) -> Inferred:
        rows, intercept, fit = (
            self.encoded.rows,
            self.study.options.intercept,
            self._models[self.study.everything.tobytes()][0],
        )
        inference = quantile_inference(rows, fit, self.quantile, intercept=intercept)
        statistics = {
            "laplace_scale": inference.scale,
            "log_likelihood": inference.log_likelihood,
            "pinball_loss": fit.loss,
            "degrees_of_freedom": fit.rank,
        }
        return Inferred(
            self.fit(self.study.everything, candidate),
            Double.of(np.append(fit.weights, fit.level)[:, None]),
            np.ones(rows.width, dtype=bool),
            quantile_uncertainty(rows, fit, inference, intercept),
            "sandwich",
            statistics,
        )

    def _model(self, subfolds: Mask) -> Linear:
        """The fit to these subfolds, with missing numbers filled by those subfolds' means."""
        if (key := subfolds.tobytes()) not in self._models:
            anatomy, intercept = self.encoded.design.anatomy, self.study.options.intercept
            rows, factors = self.study.among(self.encoded.rows, subfolds), self._merge(subfolds)
            specification = Specification(intercept, marker=anatomy.marker, fill=anatomy.fill)
            # The design is already filled with the means of all the rows.
            imputed = (anatomy.marker >= 0) & (rows.count < self.encoded.rows.count)
            markers, amounts = imputation(factors, specification, imputed)
            if len(markers):
                rows = Mapped(rows, lambda x: x + x[:, markers] @ amounts, rows.width)
                factors = factors.sheared(markers, amounts)
            if powers := anatomy.powers(self.degree):
                kept = ridge_point(factors, Specification(intercept, powers=powers).unpenalised(), 0.0).strength > 0
                if not kept[np.concatenate(powers)].all():
                    rows = Mapped(rows, lambda x: x * kept, rows.width)
                    factors = summarise(rows, Factors)
            self._last = fit_quantile(rows, self.quantile, intercept=intercept, start=self._last, factors=factors)
            self._models[key] = self._last, self._last.model.imputing(markers, amounts)
        return self._models[key][1]
