"""Which standard errors least squares gets, and the pass that works them out."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Integers
from foldwise.search import policy
from foldwise.search.options import Options
from foldwise.search.training import TrainingSet
from foldwise.solvers import inference
from foldwise.solvers.absorption import Absorption
from foldwise.solvers.few_clusters import Clusters, adjusted_scores, is_affordable
from foldwise.solvers.fixed_effects import absorption_of, within
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Path
from foldwise.solvers.uncertainty import Uncertainty
from foldwise.tables.blocks import ArrayRows, Block, Mapped, Rows
from foldwise.tables.dataset import Chunk
from foldwise.tables.keyed_sums import KeyedSums
from foldwise.terms.absorbed import Absorbed
from foldwise.terms.design import Design
from foldwise.terms.numbering import Numbering
from foldwise.terms.rows import DesignRows
from foldwise.validation.plans import Assignment
from foldwise.validation.units import TimeUnits

STRETCHES = "stretches of time"


@dataclass(frozen=True)
class StandardErrors:
    kind: str
    uncertainty: Uncertainty
    counts: dict[str, int] = field(default_factory=dict)  # of the clusters, by what names them
    clusters: tuple[Clusters, ...] = ()  # under CR2


@dataclass(frozen=True)
class LeastSquares:
    """A fit to all the training rows. Given an absorption, the path and the line are of the rows within labels."""

    training: TrainingSet
    design: Design
    rows: Rows
    path: Path
    line: Linear
    usual: Uncertainty
    absorption: Absorption | None = None


def standard_errors(fit: LeastSquares, options: Options, reported: Floats | None) -> StandardErrors:
    """Rows that are validated as groups or as a series are not independent here either.

    `reported` has the coordinates of the coefficients that will be shown, unless they are too many.
    """
    groups, times, asked = fit.training.plan.groups, fit.training.plan.times, options.std_errors
    if np.isnan(fit.usual.noise_variance).all() or asked == "classical":
        return StandardErrors("classical", fit.usual)
    if asked == "hc3":
        if fit.absorption and not fit.absorption.has_leverage:
            raise FoldwiseError("HC3 needs each row's leverage, which so many fixed effects hide. Use --cluster.")
        return StandardErrors("hc3", inference.robust(fit.rows, fit.path, fit.line, fit.usual, "hc3", fit.absorption))
    if options.cluster and asked != "hac":
        numberings = {name: fit.training.survey.numbering(name) for name in options.cluster}
        counts = {name: one.count for name, one in numberings.items()}

        def numbers(chunk: Chunk) -> Integers:
            return np.array([one.codes(chunk.frame, name) for name, one in numberings.items()]).T

        return _Clustering(fit, Assignment(options.cluster, numbers), counts).errors(asked, reported)
    if groups and (groups.are_subjects or asked) and asked != "hac":
        by_group = Assignment(groups.names, lambda chunk: groups.numbers(chunk)[:, None])
        return _Clustering(fit, by_group, {groups.names[0]: groups.count}).errors(asked, reported)
    series = unmodelled_series(fit.training, fit.design)
    if times and not asked and (series or times.count < policy.MANY_TIMES):
        count = stretch_count(times)

        def stretches(chunk: Chunk) -> Integers:
            by_series = [one.codes(chunk.frame, name) for name, one in series.items()]
            return np.array([times.stretches(chunk, count), *by_series]).T

        counts = {STRETCHES: count} | {name: one.count for name, one in series.items()}
        return _Clustering(fit, Assignment((*times.names, *series), stretches), counts).errors(None, reported)
    if not (times or asked):
        return StandardErrors("classical", fit.usual)
    in_order = Assignment(times.names, lambda chunk: times.numbers(chunk)[:, None]) if times else None
    rows = _labelled(fit, in_order)
    return StandardErrors("hac", inference.robust(rows, fit.path, fit.line, fit.usual, "hac", fit.absorption))


def stretch_count(times: TimeUnits) -> int:
    return min(max(round(policy.STRETCHES * float(times.count ** (2 / 3))), policy.LEAST_STRETCHES), times.count)


def unmodelled_series(training: TrainingSet, design: Design) -> dict[str, Numbering]:
    """The series, if they are enough to cluster by and the model has no level for each. Their errors then persist."""
    if not (name := training.plan.series) or design.has_levels(name):
        return {}
    numbering = training.survey.numbering(name)
    return {name: numbering} if numbering.count >= policy.LEAST_SERIES else {}


def _labelled(fit: LeastSquares, labelling: Assignment | None) -> Rows:
    """The rows with these numbers in `Block.subfold`."""
    if not isinstance(fit.rows, ArrayRows):
        return DesignRows(fit.training.dataset, fit.design, labelling)
    parts = labelling and fit.training.dataset.reduce(labelling.names, lambda chunk: [labelling(chunk)], list.__add__)
    return ArrayRows(replace(fit.rows.block, subfold=np.concatenate(parts) if parts else None))


class _Clustering:
    def __init__(self, fit: LeastSquares, labelling: Assignment, counts: dict[str, int]) -> None:
        if (fewest := min(counts, key=counts.__getitem__)) and counts[fewest] < 2:
            raise FoldwiseError(f"Clustered standard errors need two or more clusters, but {fewest!r} has one value.")
        self.fit, self.rows, self.counts = fit, _labelled(fit, labelling), counts
        self.effects = [term for term, _ in fit.design.spans_of(Absorbed)]

    def errors(self, asked: str | None, reported: Floats | None) -> StandardErrors:
        """By default CR1, which is the common convention, unless it would rest on few clusters in effect."""
        fit, width = self.fit, len(self.fit.path.softness) + 1
        affordable = reported is not None and is_affordable(min(self.counts.values()), width)
        if asked == "cr2" and not affordable:
            raise FoldwiseError("There are too many clusters or terms for CR2. Use --std-errors cluster.")
        if affordable and reported is not None and asked != "cluster":
            corrected = self._corrected(width)
            freedom = np.array([way.degrees_of_freedom(reported) for way in corrected.clusters])
            if asked or not (freedom >= policy.FEW_CLUSTERS)[:, reported.any(axis=1)].all():
                return corrected
        found = inference.robust(self.rows, fit.path, fit.line, fit.usual, "cluster", fit.absorption, self._spared)
        return StandardErrors("cluster", found, self.counts)

    def _corrected(self, width: int) -> StandardErrors:
        fit, ways, meats = self.fit, [], {}
        path, line, absorption = fit.path, fit.line, fit.absorption
        for way, count in enumerate(self.counts.values()):
            if is_affordable(count, width):  # a way with more clusters than that needs no correction
                crossing = self._crossing_effects(way, count, width)

                def columns(block: Block, crossing: _Crossing | None = crossing) -> Floats:
                    along, residual = inference.coordinates_and_residuals(block, path, line, absorption)
                    return np.hstack([along, *([crossing.columns(block)] if crossing else []), residual])

                clusters, scores = adjusted_scores(self.rows, columns, width, way, count)
                ways.append(clusters)
                meats[way] = scores.T @ scores

        def plain(block: Block) -> Floats:
            along, residual = inference.coordinates_and_residuals(block, path, line, absorption)
            return np.asarray((residual[:, 0] * block.weights * along.T)[None])

        if len(self.counts) > 1:
            *sums, both = (one[0] for one in inference.summed_scores(self.rows, plain, 1))
            first, second = (meats.get(way, one @ one.T) for way, one in enumerate(sums))
            # If one way's clusters lie within the other's, they are also the combinations, and the two cancel.
            finer = [one.shape == both.shape for one in sums]
            meats[0] = second if finer[0] else first if finer[1] else first + second - both @ both.T
        found = inference.sandwich(fit.usual, meats[0][None], min(self.counts.values()) - 1)
        return StandardErrors("cr2", found, self.counts, tuple(ways))

    def _crossing_effects(self, way: int, count: int, width: int) -> _Crossing | None:
        """Effects that cross the clusters add to each one's leverage. Very many of them add little, and are ignored."""
        sizes, nested = [term.numbering.count for term in self.effects], self._nested[way]
        crossing = [factor for factor in range(len(sizes)) if factor not in nested]
        if not (crossing and is_affordable(count, more := width + sum(sizes[factor] for factor in crossing))):
            return None
        found = _Crossing(sizes, crossing, nested, None)
        if not nested:
            return found
        rows = Mapped(self.rows, found.indicators, more - width + len(nested))
        return replace(found, absorption=absorption_of(rows, [sizes[factor] for factor in nested])[0])

    @cached_property
    def _nested(self) -> list[list[int]]:
        """For each way, the factors each of whose labels lies within one cluster."""

        def is_nested(factor: int, way: int, name: str) -> bool:
            labels, factors = self.effects[factor].numbering.count, len(self.effects)
            if self.effects[factor].name == name or labels < self.counts[name]:
                return self.effects[factor].name == name

            def pairs(block: Block) -> KeyedSums:
                assert block.subfold is not None
                return KeyedSums.of(block.subfold[:, way] * labels + block.x[:, factor - factors].astype(int), [])

            return len(self.rows.reduce(pairs, KeyedSums.__add__).total()[0]) == labels

        return [
            [factor for factor in range(len(self.effects)) if is_nested(factor, way, name)]
            for way, name in enumerate(self.counts)
        ]

    @property
    def _spared(self) -> int:
        """How many of the effects CR1 does not count: as in fixest and reghdfe, those nested in the clusters."""
        nested, absorption = {factor for way in self._nested for factor in way}, self.fit.absorption
        if not (absorption and nested):
            return 0
        counted = 1 + sum(count - 1 for factor, count in enumerate(absorption.counts) if factor not in nested)
        return max(absorption.rank - counted, 0)


@dataclass(frozen=True)
class _Crossing:
    """The indicators of the effects that cross the clusters, within the labels of those that are nested in them."""

    sizes: list[int]
    crossing: list[int]
    nested: list[int]
    absorption: Absorption | None

    def indicators(self, x: Floats) -> Floats:
        """The indicators, and then the numbers of the nested labels."""
        codes = x[:, -len(self.sizes) :]
        columns = [codes[:, [factor]] == np.arange(self.sizes[factor]) for factor in self.crossing]
        return np.hstack([*columns, codes[:, self.nested]])

    def columns(self, block: Block) -> Floats:
        block = replace(block, x=self.indicators(block.x))
        return within(self.absorption, block).x if self.absorption else block.x
