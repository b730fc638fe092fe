"""What every solver offers: held-out scores for a plan of folds, and a fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Protocol

from foldwise.linalg.arrays import Floats, Mask
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.scores import Scores, Scoring, residuals_of, score_rows
from foldwise.solvers.splits import CrossValidation, Split, all_splits, per_training_set, spans
from foldwise.tables.blocks import Block

SQUARED_ERROR = Scoring()


class Function(Protocol):
    """A fitted function of the rows of a design matrix."""

    def predict(self, x: Floats) -> Floats:
        """(rows, outputs)."""


class Solver(ABC):
    """Fits one kind of model, along a grid of penalties, to any subfolds of its rows.

    A new solver needs only `fit`: scoring then refits each training set and passes over the held-out rows.
    Solvers that know a shortcut override the methods that do that.
    """

    def __init__(self, data: FoldedRows, penalties: Penalties | None) -> None:
        self.data, self._penalties = data, penalties

    @property
    def penalties(self) -> Penalties:
        """The penalties that were given. A solver may follow the data where none were."""
        assert self._penalties is not None
        return self._penalties

    @abstractmethod
    def fit(self, among: Mask, alphas: Floats) -> Function:
        """Fit these subfolds, with an output for each penalty. Many targets get one penalty, or one each."""

    def validate(self, runs: Sequence[CrossValidation], scoring: Scoring = SQUARED_ERROR) -> list[Scores]:
        """Score every penalty in each cross-validation. None of them uses a target from outside its own rows."""
        with self._threads():
            training = self._training_error(scoring) if scoring.training else None
            if runs[0].splits is None:
                found = self._left_out(runs, scoring)
            else:
                scores = self._held_out(runs, scoring)
                found = [scores.batches(span) for span in spans(runs)]
        return [replace(scores, training=training) for scores in found]

    def _threads(self) -> AbstractContextManager[Any]:
        return self.data.threads()

    def _fitting_work(self) -> float:
        """Roughly the operations in one fit, if fits may run side by side."""
        return 0.0

    def _held_out(self, runs: Sequence[CrossValidation], scoring: Scoring) -> Scores:
        """A batch for each split of each run."""
        return self._refitted(all_splits(runs), scoring)

    def _training_error(self, scoring: Scoring) -> Floats:
        return self._refitted([Split(self.data.everything, self.data.everything)], scoring).mse

    def _left_out(self, runs: Sequence[CrossValidation], scoring: Scoring) -> list[Scores]:
        return [self._leave_one_out(run.among, scoring) for run in runs]

    def _leave_one_out(self, among: Mask, scoring: Scoring) -> Scores:
        raise NotImplementedError(f"{type(self).__name__} has no shortcut for leave-one-out.")

    def _refitted(self, splits: Sequence[Split], scoring: Scoring) -> Scores:
        alphas = self.penalties.alphas

        def fit(group: list[Split]) -> list[Callable[[Block], Floats]]:
            function, output = self.fit(group[0].train, alphas), scoring.output(group[0].train)
            return [lambda block: residuals_of(output, block.y, function.predict(block.x)[:, :, None])] * len(group)

        return score_rows(self.data.rows, splits, per_training_set(fit, splits, self._fitting_work()), scoring.loss)
