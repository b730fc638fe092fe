"""What the search asks of a model: its traits, and the families of candidates that it tries."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Self

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Mask
from foldwise.predict.predictor import Model, Predictor
from foldwise.results import Additive, Member
from foldwise.search import policy
from foldwise.search.estimation import Inferred
from foldwise.search.options import Options
from foldwise.search.training import TrainingSet
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.output import Output
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.scores import Scores, Scoring
from foldwise.solvers.solver import Solver
from foldwise.solvers.splits import CrossValidation
from foldwise.solvers.uncertainty import Uncertainty
from foldwise.tables.blocks import Block
from foldwise.tables.dataset import Chunk
from foldwise.terms.design import Design
from foldwise.terms.recipes import Recipe

BATCHES = 200  # leave-one-out losses are summed in this many batches, for their standard errors


@dataclass(frozen=True)
class Kind:
    """A kind of model, with the traits that the rest of the search goes by."""

    key: str  # its name in the leaderboard
    title: str  # its name in a sentence
    meaning: str  # for the report's glossary
    penalised: bool = True  # whether it shrinks its fit, so that a small training error is no sign of instability
    has_coefficients: bool = False  # whether `Family.infer` works, if its columns and target are not transformed
    gaussian: bool = False  # whether it has intervals of its own, which assume Gaussian noise
    learns_slowly: bool = False  # whether its error keeps falling with more rows, well past what a line's would
    additive: bool = False  # whether `Family.additive` describes it
    of_mean: bool = True  # whether it predicts the mean, and not a quantile
    shows_degree: bool = True
    picked: bool = True  # whether the automatic search picks one of many such candidates by their held-out scores
    blend_share: float = 1.0  # its weight in a blend before any row is seen, relative to the other members'


@dataclass(frozen=True)
class Form:
    """A family apart from any rows: its kind and its terms."""

    kind: Kind
    recipe: Recipe
    tier: float  # how hard its models are to read; see `policy`
    degree: int | None = None  # it uses the design's columns up to this degree; None is all of them
    transform: str = ""  # in words
    power: float = 1.0  # of the target that it fits; zero is the logarithm
    straight: bool = False  # whether it is the mean, or a line in the columns as given under squared loss


@dataclass(frozen=True)
class Candidate:
    family: Family = field(compare=False)
    alpha: float | None = None
    gamma: float | None = None
    transform: str = ""
    optimism: float = 0.0  # its score is too low by about the factor exp(optimism / rows)
    fair: bool = False  # whether the tuning never saw the rows that were scored. Against a line, optimism still counts
    setting: float = 0.0  # a number of trees, or the weight of local solves
    parts: tuple[tuple[Candidate, float], ...] = ()  # of a blend: each member and its weight
    # Where a refit would differ or be dear: its predictions for the surveyed rows that each split holds out.
    held_out: Mapping[bytes, Floats] | None = field(default=None, compare=False, repr=False)

    @property
    def form(self) -> Form:
        return self.family.form

    @property
    def complexity(self) -> tuple[float, ...]:
        """Lower is simpler: first the family's tier, then a heavier penalty, then a wider kernel."""
        return (self.form.tier, -(self.alpha or 0), self.gamma or 0)

    def on(self, training: TrainingSet) -> Candidate:
        """The same candidate on other rows."""
        parts = tuple((member.on(training), weight) for member, weight in self.parts)
        return replace(self, family=self.family.on(training), parts=parts, held_out=None)

    def as_scored(self) -> Candidate:
        """The candidate with no allowance, if its tuning never saw the rows that scored it."""
        return replace(self, optimism=0.0) if self.fair else self

    def handicap(self, rows: int) -> float:
        """The logarithm of the factor that makes its score on this many rows a fair one."""
        return min(self.optimism / rows, policy.MOST_OPTIMISM)

    def __str__(self) -> str:
        return self.family.title(self)


@dataclass(frozen=True)
class Scored:
    """Candidates, and their scores in one cross-validation. The scores' second axis runs over the candidates."""

    candidates: list[Candidate]
    scores: Scores

    @classmethod
    def joined(cls, parts: Sequence[Scored]) -> Scored:
        candidates = [candidate for part in parts for candidate in part.candidates]
        return cls(candidates, Scores.joined([part.scores for part in parts], axis=1))


class Family(ABC):
    """The candidates of one form, on one training set."""

    refits_from_moments = False  # whether a further fit costs no pass over the rows

    def __init__(self, training: TrainingSet, options: Options, form: Form) -> None:
        self.training, self.options, self.form = training, options, form

    def on(self, training: TrainingSet) -> Self:
        """The same family on other rows, which shape its terms for themselves."""
        return type(self)(training, self.options, self.form)

    @abstractmethod
    def compare(self, runs: Sequence[CrossValidation]) -> list[Scored]:
        """Score the candidates in each cross-validation, with no target from outside its rows.

        The first is on all the rows, and its scores also hold the training error.
        """

    @abstractmethod
    def fit(self, among: Mask, candidate: Candidate) -> Predictor:
        """Fit the candidate to these subfolds."""

    def shortlist(self, run: CrossValidation) -> Scored:
        """The candidates that a rehearsal of this run should score, and their training errors."""
        return self.compare([run])[0]

    def predictions(self, candidates: Sequence[Candidate]) -> Callable[[pl.DataFrame], Floats]:
        """Fit each candidate to all the rows. The function gives their predictions, (rows, candidates)."""
        predictors = [self.fit(self.training.everything, candidate) for candidate in candidates]
        return lambda frame: np.column_stack([predictor.predict(frame) for predictor in predictors])

    def like(self, member: Member) -> Candidate:
        """The candidate with a saved model's settings."""
        return Candidate(self, member.alpha, member.gamma, self.form.transform, setting=member.setting)

    def without(self, names: Collection[str]) -> Family | None:
        """The family without these columns of the table, if it can fit that from the moments that it has."""
        return None

    def title(self, candidate: Candidate) -> str:
        kind, degree = self.form.kind, self.form.degree or 0
        details = [
            f"degree {degree}" if degree > 1 and kind.shows_degree else "",
            f"alpha {candidate.alpha:.3g}" if candidate.alpha else "",
            f"gamma {candidate.gamma:.3g}" if candidate.gamma else "",
            candidate.transform,
        ]
        detail = ", ".join(filter(None, details))
        return kind.title + (f" ({detail})" if detail else "")

    def encoded(self, sample: Chunk) -> Block:
        """These rows of the table as rows of the design, with their subfolds."""
        x, subfold = self.design.encode(sample.frame), self.training.plan.assignment(sample)
        return Block(x, sample.y[:, None], sample.weight, sample.number, subfold)

    def scores_of(self, run: CrossValidation, block: Block, held_out: Mapping[bytes, Floats]) -> Scores:
        """From each split's predictions, (rows, candidates), for the rows of the block that it holds out."""
        found = []
        for split in run.splits or ():
            rows = block.targets(block.within(split.test))
            found.append(self.options.selecting_loss.scores((rows.y - held_out[split.key])[:, :, None], rows))
        return Scores.joined(found)

    def infer(self, candidate: Candidate) -> Inferred:
        """For a family with coefficients: the fit to all the rows, and how far it can be trusted."""
        raise NotImplementedError

    def additive(self, candidate: Candidate, of_curves: Uncertainty | None) -> Additive | None:
        """For an additive model: its curves and labels, from the fit to all the rows."""
        return None

    def left_out(self, candidate: Candidate) -> Floats:
        """For a single candidate under leave-one-out: every row's residual."""
        raise NotImplementedError

    def only_candidate(self) -> Candidate:
        """For a family that is `single`."""
        raise NotImplementedError

    @property
    def single(self) -> bool:
        """Whether it has one candidate, so that alone it needs no nesting."""
        return False

    @property
    def has_coefficients(self) -> bool:
        return self.form.kind.has_coefficients and not self.form.transform

    @property
    def notes(self) -> list[str]:
        """What the user should know of how it was fitted."""
        return []

    @property
    def recipe(self) -> Recipe:
        return self.form.recipe

    @cached_property
    def design(self) -> Design:
        return self.training.encoder.design(self.recipe)

    @property
    def asked(self) -> Design:
        """The design of its form, for which `design` may be a narrower stand-in."""
        return self.training.encoder.design(self.form.recipe)

    @property
    def shaped_by_rows(self) -> bool:
        """Whether a fit to some subfolds can differ from a user's own fit to just those rows."""
        return self.options.choice.automatic or any(term.shaped_by_rows for term in self.design.terms)

    def output(self, among: Mask, power: float | None = None) -> Output:
        """The automatic search keeps predictions within reach of the targets that it trained on."""
        power = self.form.power if power is None else power
        if not self.options.choice.automatic:
            return Output(power=power)
        (low, high), plan = self.training.targets.extent(among), self.training.plan
        forecasts = plan.times is not None or any(source.aspect == "days" for source in self.training.survey.sources)
        trend = forecasts and self.has_coefficients and self.form.degree == 1
        margin = (high - low) * (policy.TREND_REACH if trend else policy.REACH)
        lowest = low - margin if power == 1 else low * policy.LEAST_SHARE_OF_LOWEST
        return Output(lowest, high + margin, power, 1.0, *self.training.targets.bounds(among))

    @property
    def scoring(self) -> Scoring:
        return Scoring(self.options.selecting_loss, self.output, BATCHES, training=True)


class SolverFamily(Family):
    """A family whose candidates are the penalties of a solver. A subclass needs only `solver`."""

    read_often = False  # whether the solver passes over the rows dozens of times

    @abstractmethod
    def solver(self, gamma: float | None = None) -> Solver:
        """The solver of `data`, at this width if it has a kernel."""

    @cached_property
    def data(self) -> FoldedRows:
        leaves_out = self.training.plan.selection.splits is None
        often = not self.options.choice.automatic and (self.read_often or leaves_out)
        return self.training.encoder.rows(self.recipe, self.form.power, policy.ROOM_IF_READ_OFTEN if often else 1)

    def compare(self, runs: Sequence[CrossValidation]) -> list[Scored]:
        solver = self.solver()
        return [self.scored(solver.penalties, scores) for scores in solver.validate(runs, self.scoring)]

    def scored(self, penalties: Penalties, scores: Scores) -> Scored:
        """The penalties that count, as candidates."""
        reached = penalties.reached(scores.mean_loss[:, 0])
        return Scored([*map(self.candidate, penalties.alphas[reached].tolist())], scores.penalties(reached))

    def candidate(self, alpha: float) -> Candidate:
        return Candidate(self, alpha if self.form.kind.penalised else None, transform=self.form.transform)

    def only_candidate(self) -> Candidate:
        return self.candidate(self.options.alpha[0] if self.options.alpha else 0.0)

    def fit(self, among: Mask, candidate: Candidate) -> Predictor:
        function = self.solver(candidate.gamma).fit(among, np.array([candidate.alpha or 0.0]))
        return Model(self.design, function, self.output(among))

    def predictions(self, candidates: Sequence[Candidate]) -> Callable[[pl.DataFrame], Floats]:
        """One decomposition serves all the penalties at a width."""
        design, everything = self.design, self.training.everything
        output = self.output(everything)
        functions = [
            self.solver(gamma).fit(everything, np.array([one.alpha or 0.0 for one in same]))
            for gamma, same in groupby(candidates, lambda candidate: candidate.gamma)
        ]

        def predict(frame: pl.DataFrame) -> Floats:
            x = design.encode(frame)
            return output(np.hstack([function.predict(x) for function in functions]))

        return predict


@dataclass(frozen=True)
class Lineup:
    families: Sequence[Family]
    notes: Sequence[str] = ()  # on what was not tried
    blends: bool = False  # whether boosted trees and a blend then challenge the winner


@dataclass(frozen=True)
class ModelChoice:
    """A value of `--model`."""

    lineup: Callable[[TrainingSet, Options], Lineup]
    kinds: tuple[Kind, ...]  # that it may choose
    takes: tuple[str, ...] = ()  # which of the options for particular models it accepts
    automatic: bool = False  # whether it may leave out columns, cap predictions and prefer a simple model
    loss: str = "squared"  # that selects, unless the user names another
    absorbs: bool = False  # whether it can absorb fixed effects; otherwise they are labels like any others
    smooths: bool = False  # whether it takes a formula's s() and re()
    complete_rows: bool = False  # whether it leaves out rows with missing cells, instead of filling those
    shortcut: bool = True  # whether its solver can leave one row out without refitting
    wide_shortcut: bool = False  # whether, with more columns than rows, it selects by leave-one-out by default
    costly: Callable[[int, int], bool] = lambda rows, columns: False  # whether it takes fewer folds by default
