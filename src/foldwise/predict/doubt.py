"""95% intervals for the mean move that a change gives a model's predictions.

They show how far that move, over the same rows, would vary if the model were fitted to another sample. They do not
cover the bias of a model that is penalised or has the wrong form.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

import numpy as np
import scipy

from foldwise.linalg.arrays import Floats
from foldwise.predict.on_columns import OnColumns
from foldwise.predict.probe import Change, Probe
from foldwise.solvers.hypotheses import LEVEL
from foldwise.solvers.uncertainty import Uncertainty

BUDGET_SHARE = 1 / 60  # of a probe's budget, that each refit may take
ROWS = (24, 400)
LEAST_LABEL_ROWS = 10  # with fewer, a few like rows can make the jackknife of a label many times too narrow
SWEEPS = 5  # an error in the means changes an interval only slightly


class Doubt(Protocol):
    def reach(self, probe: Probe, changes: Sequence[Change], errors: Floats) -> Floats:
        """Half the width of each change's interval. `errors` are those of averaging over only some rows."""


class ByCovariance:
    """For a linear model with standard errors, by the delta method. Without a link, it is exact."""

    def __init__(self, uncertainty: Uncertainty, quantiles: Mapping[str, float]) -> None:
        """`quantiles` are of t, for the columns whose coefficients have degrees of freedom of their own."""
        self.uncertainty, self.quantiles = uncertainty, quantiles
        self._last: tuple[Probe | None, Floats] = None, np.zeros(0)  # a probe, and the design matrix of its first rows

    def reach(self, probe: Probe, changes: Sequence[Change], errors: Floats) -> Floats:
        model, count = probe.model, min(probe.count, probe.model.predictor.design.rows_in(100_000, least=ROWS[0]))
        if self._last[0] is not probe:
            self._last = probe, model.matrix(probe.rows[:count])
        x, shares, amounts = self._last[1], probe.shares[:count] / probe.shares[:count].sum(), []

        def changed(change: Change) -> Floats:
            if not model.is_separable:
                return model.matrix(probe.changed([change], slice(count)))
            (cells,) = change.cells
            model.rewrite(moved := x.copy(), cells.new_from_index(0, count) if len(cells) == 1 else cells)
            return moved

        centre = self.uncertainty.centre
        pivot = _label_means(x, len(centre), shares) if x.shape[1] > len(centre) else centre
        usual = self._gradients(probe, changed(origin) if (origin := changes[0].origin) else x.copy(), pivot)
        for change in (change.of(slice(count)) for change in changes):
            signed = shares if change.signs is None else shares * change.signs
            moved = self._gradients(probe, changed(change), pivot) - usual
            # The first rows may have more or fewer missing cells than all of them do.
            amounts.append(signed @ moved / (np.abs(signed).sum() or 1))
        quantiles = [self.quantiles.get(one.cells[0].name, self.uncertainty.quantile(LEVEL)) for one in changes]
        variance = self.uncertainty.variance(np.array(amounts))[:, 0]
        return np.asarray(quantiles * np.sqrt(variance + errors**2))

    def _gradients(self, probe: Probe, x: Floats, pivot: Floats) -> Floats:
        """The gradient of each row's prediction, with respect to the weights and the level.

        The `pivot` is where a change in the weights leaves the prediction as it is.
        """
        linear, centre, span = probe.model.linear, self.uncertainty.centre, self.uncertainty.span
        assert linear
        gradients = np.column_stack([x[:, : len(centre)] - pivot, np.ones(len(x))])
        if span:
            gradients[:, :-1] *= span.unit > 0  # a design may have higher powers than the model uses
        if linear.is_direct:
            return gradients
        values = linear.level + linear.weighted(x).sum(axis=1)
        step = 1e-4 * float(np.sqrt(self.uncertainty.noise_variance[0])) or 1e-8
        return np.asarray(gradients * ((linear.link(values + step) - linear.link(values - step)) / (2 * step))[:, None])


class ByRefits:
    """For any model, by the jackknife. Each refit has left out another of some parts that make up the rows."""

    def __init__(self, refits: Sequence[OnColumns]) -> None:
        self.refits = refits
        self._probes: dict[tuple[Probe, int], list[Probe]] = {}

    def reach(self, probe: Probe, changes: Sequence[Change], errors: Floats) -> Floats:
        count = min(int(np.clip(BUDGET_SHARE * probe.budget / len(changes), *ROWS)), probe.count)
        parts = len(self.refits)
        if (key := (probe, count)) not in self._probes:
            self._probes[key] = [probe.first(count, refit) for refit in self.refits]
        moves = np.array([_moves(one, changes) for one in self._probes[key]])
        moves -= moves.mean(axis=0)
        shares = self._probes[key][0].shares
        means = moves @ shares
        # Refits also differ row by row, and that would average out over all the rows.
        scatter = np.square((moves - means[:, :, None]) * shares).sum(axis=(0, 2)) * (1 - count / probe.count)
        total = np.square(means).sum(axis=0)
        variance = np.maximum(total - scatter, total / 4) * (parts - 1) / parts
        reach = scipy.special.stdtrit(parts - 1, (1 + LEVEL) / 2) * np.sqrt(variance + errors**2)
        return np.where([one.support >= LEAST_LABEL_ROWS for one in changes], reach, np.nan)


class ByColumn:
    """Some columns have one way to an interval, and the rest another, or none."""

    def __init__(self, columns: Collection[str], own: Doubt | None, other: Doubt | None) -> None:
        self.columns, self.own, self.other = columns, own, other

    def reach(self, probe: Probe, changes: Sequence[Change], errors: Floats) -> Floats:
        doubt = self.own if changes[0].cells[0].name in self.columns else self.other
        return doubt.reach(probe, changes, errors) if doubt else np.full(len(changes), np.nan)


def _label_means(x: Floats, width: int, shares: Floats) -> Floats:
    """The part of the first columns that the labels numbered in the others account for, by alternating projections.

    Absorbed effects move with the weights, so that the prediction at those means stays.
    """
    within, factors = x[:, :width].copy(), [np.unique(codes, return_inverse=True)[1] for codes in x.T[width:]]
    for codes in factors * (SWEEPS if factors[1:] else 1):
        np.add.at(sums := np.zeros((codes.max() + 1, width)), codes, within * shares[:, None])
        within -= (sums / np.bincount(codes, shares)[:, None])[codes]
    return x[:, :width] - within


def _moves(probe: Probe, changes: Sequence[Change]) -> Floats:
    """A fold's own model may not read the column at all."""
    if changes[0].cells[0].name not in probe.model.columns:
        return np.zeros((len(changes), probe.count))
    return probe.moves(changes, slice(probe.count))
