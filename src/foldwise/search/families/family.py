"""What the search asks of a model family."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from foldwise.linalg.arrays import Floats, Mask
from foldwise.predict.predictor import Model
from foldwise.search.estimation import Inferred
from foldwise.solvers.splits import CrossValidation, Split


@dataclass(frozen=True)
class Candidate:
    family: "Family" = field(compare=False)
    model: str
    degree: int | None = None
    alpha: float | None = None
    gamma: float | None = None
    transform: str = ""

    @property
    def complexity(self) -> tuple[float, ...]:
        """Lower is simpler: first the family's tier, then a heavier penalty, then a wider kernel."""
        return (self.family.tier, -(self.alpha or 0), self.gamma or 0)

    def __str__(self) -> str:
        name = {"ols": "least squares", "mean": "the mean", "lad": "least absolute deviations"}
        name |= {"bayes": "Bayesian ridge", "kernel": "kernel ridge", "spline": "additive splines"}
        name |= {"interactions": "ridge with interactions"}
        details = [
            f"degree {self.degree}" if (self.degree or 0) > 1 and self.model != "interactions" else "",
            f"alpha {self.alpha:.3g}" if self.alpha else "",
            f"gamma {self.gamma:.3g}" if self.gamma else "",
            self.transform,
        ]
        detail = ", ".join(filter(None, details))
        return name.get(self.model, self.model) + (f" ({detail})" if detail else "")


@dataclass(frozen=True)
class Scores:
    """A family's candidates in one contest."""

    candidates: list[Candidate]
    sums: Floats  # (batches, 3, candidates): loss, squared error and weight, as `Loss.sums` gives them
    train_mse: Floats  # (candidates,), on all the contest's rows; needed only of the first contest

    @property
    def loss(self) -> Floats:
        return np.asarray(self.sums[:, 0].sum(axis=0))

    def only(self, kept: Mask) -> "Scores":
        candidates = [candidate for candidate, keep in zip(self.candidates, kept, strict=True) if keep]
        return Scores(candidates, self.sums[:, :, kept], self.train_mse[kept])

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        sums = np.concatenate([part.sums for part in parts], axis=2)
        candidates = [candidate for part in parts for candidate in part.candidates]
        return cls(candidates, sums, np.concatenate([part.train_mse for part in parts]))


class Family(ABC):
    tier: float  # how hard its models are to read: 0 for the mean, 1 for a line
    flattery = 0.0  # its scores are too good by about the factor exp(flattery / rows)
    single = False  # whether it has one candidate, so that alone it needs no nesting
    has_coefficients = False  # in the table's own units

    @abstractmethod
    def compare(self, contests: Sequence[CrossValidation]) -> list[Scores]:
        """Score the candidates in each contest, using no target from outside that contest's subfolds."""

    @abstractmethod
    def fit(self, subfolds: Mask, candidate: Candidate) -> Model: ...

    def infer(self, candidate: Candidate) -> Inferred:
        """For a family with coefficients: the fit to all the rows, and how far it can be trusted."""
        raise NotImplementedError

    def left_out(self, candidate: Candidate) -> Floats:
        """For a single candidate under leave-one-out: every row's residual."""
        raise NotImplementedError


def all_splits(contests: Sequence[CrossValidation]) -> list[Split]:
    return [split for contest in contests for split in contest.splits or ()]


def spans(contests: Sequence[CrossValidation]) -> Iterator[slice]:
    """Where each contest's splits are among `all_splits`."""
    start = 0
    for contest in contests:
        yield slice(start, start := start + len(contest.splits or ()))
