"""Learning the scales, amplitudes and noise of a `Mixture`, by gradient ascent on small batches of rows.

A step costs batch^3, however many rows there are. Five things keep the search away from poor optima:

- Most batches are one row's nearest neighbours, since those are what a prediction rests on. Random batches lie far
  apart, and favour a kernel that suits a much smaller table.
- The two kernels take turns to say which rows are near. If one chose them all, then a column that it found sharp would
  hardly vary within any batch, and nothing could correct that.
- In a large table, a batch counts in proportion to its RMSE. If all counted alike, then the regions that are nearly
  free of error would set the scales, though they matter least.
- The more rows there are, the sharper the rough kernel starts. Otherwise the smooth one may take up the fine detail,
  which it fits worse. The rough one then acts as mere noise, and no small step swaps their roles back.
- The result is the mean of the last steps, so that no single batch has the last word.

Few rows are best judged by their marginal likelihood. With more, it is better to lower the leave-one-out error itself,
which does not assume that the noise is Gaussian and alike in all rows.
"""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats, Integers
from foldwise.linalg.spectrum import inverse_factor
from foldwise.solvers.mixture import Mixture, inputs, matern

BATCH = (150, 192)  # a batch has half the rows, but its size is kept within these limits
FEW_ROWS, ENOUGH_ROWS = 200, 1000  # between these, the aim moves from the likelihood to the leave-one-out error
LARGE = (2500, 6000)  # between these numbers of rows, the schedule moves to that of a large table
RANDOM_EVERY = (3, 7)  # steps. Random batches mislead more in a larger table, so each ROWS_PER_WAIT rows add one
ROWS_PER_WAIT = 800
SEARCHED_AT_ONCE = 6  # batches of neighbours, since one pass over the rows finds several as quickly as one
LEAST_NOISE = 1e-6
ROUNDING = 1e-13  # of the trace: on exact data, the linear part grows until its rounding would swamp that noise
# Standard deviations of the priors, on log scales. The first pulls the scales towards each other.
SCALE_PRIOR, WIDTH_PRIOR, AMPLITUDE_PRIOR = 1.0, 1.0, 1.5
WIDTHS = (0.5, 1.0)  # where the smooth and the rough kernel's scales start
LEVELS = (0.1, 0.3, 1.0, 0.1)  # where the noise, the linear part and those two amplitudes start


@dataclass(frozen=True)
class Inputs:
    """The columns that the kernel is learned on, and how they share its scales."""

    x: Floats  # (rows, columns), standardised
    embedding: Floats
    group: Integers  # (columns + extra,): which scale each input takes, in rising order
    start: Floats  # (groups,): the relative sizes of the scales before learning
    linear: Floats  # (columns,): 1 where a column is in the linear kernel


@dataclass(frozen=True)
class Schedule:
    """How the search goes for some number of rows."""

    steps: int
    batch: int  # rows
    stride: float  # the size of the first step
    random_every: int  # steps
    left_out: float  # the share of the aim that is the leave-one-out error
    by_error: float  # a batch counts in proportion to this power of its mean squared error
    sharpness: float  # a factor on the rough kernel's first scales
    averaged: float  # the share of the steps that make up the result

    @classmethod
    def of(cls, rows: int, steps: int) -> Schedule:
        """A large table takes twice the steps on smaller batches, which costs the same and visits more regions."""
        left_out, large = (
            float(np.interp(np.log(rows), np.log(ends), [0, 1])) for ends in ((FEW_ROWS, ENOUGH_ROWS), LARGE)
        )
        steps = round(steps * (1 + large))
        return cls(
            steps=steps,
            batch=int(np.clip(rows // 2, *BATCH) * (1 - large / 3)),
            stride=0.45 * min(45 / steps, 1) ** (1 / 3),
            random_every=int(np.clip(rows // ROWS_PER_WAIT, *RANDOM_EVERY)),
            left_out=left_out,
            by_error=large / 2,
            sharpness=(rows / ENOUGH_ROWS) ** (large / 2),
            averaged=0.7 - 0.2 * large,
        )


def learn(given: Inputs, y: Floats, weight: Floats, steps: int, seed: int) -> tuple[Mixture, float]:
    """Learn the kernel. Return it with the ridge penalty that goes with it, for rows of weight one."""
    z, group, random = inputs(given.x, given.embedding), given.group, np.random.default_rng(seed)
    linear = given.linear / np.sqrt(max(given.linear.sum(), 1))
    lines, unit, waiting = (given.x * linear)[:, linear > 0], weight.mean(), list[Integers]()
    groups = [group, group, line_group := group[: len(linear)][linear > 0]]
    squares = np.add.reduceat(np.square(z).T, np.flatnonzero(np.diff(group, prepend=-1)))  # (groups, rows)
    y = (y - y.mean()) / (y.std() or 1)
    start = np.outer(WIDTHS, given.start / np.linalg.norm(given.start))
    schedule = Schedule.of(len(y), steps)
    start[-1] *= schedule.sharpness
    steps, batch = schedule.steps, schedule.batch
    # Each row of `logs` is a kernel's scales, and the last is the linear one's.
    prior, usual = np.log([*start, np.ones(len(given.start))]), np.log(LEVELS)
    position, path = np.append(prior, usual), []
    logs, levels = position[: prior.size].reshape(prior.shape), position[prior.size :]
    momentum, energy = np.zeros((2, position.size))
    usual_error: dict[bool, float] = {}  # a running mean, for batches of neighbours and for the others
    for step in range(steps):
        rows: Integers | slice = slice(None)
        if near := bool(len(y) > batch and step > 3 and step % schedule.random_every != 1):
            if not waiting:
                metrics = np.exp(2 * np.resize(logs[:-1], (SEARCHED_AT_ONCE, logs.shape[1])))
                centres = z[random.integers(len(y), size=SEARCHED_AT_ONCE)]
                waiting = [_nearest(one, batch) for one in metrics @ squares - (2 * metrics[:, group] * centres) @ z.T]
            rows = waiting.pop()
        elif len(y) > batch:
            rows = random.choice(len(y), batch, replace=False)
        scales = np.exp(logs)
        scaled = [*(z[rows] * one[group] for one in scales[:-1]), lines[rows] * scales[-1, line_group]]
        by_input, by_level, error = gradient(scaled, y[rows], weight[rows] / unit, np.exp(levels), schedule.left_out)
        usual_error[near] = 0.85 * usual_error.get(near, error) + 0.15 * error
        repeat, moved = len(y) / len(y[rows]) * (error / usual_error[near]) ** schedule.by_error, logs - prior
        common = moved.mean(axis=1, keepdims=True)
        by_scale = repeat * np.array([np.bincount(*pair, logs.shape[1]) for pair in zip(groups, by_input, strict=True)])
        common[-1] = 0  # the linear part's overall size is one of the levels
        by_scale -= (moved - common) / SCALE_PRIOR**2 + common / WIDTH_PRIOR**2 / logs.shape[1]
        by_level = repeat * by_level - np.append(0, (levels - usual)[1:]) / AMPLITUDE_PRIOR**2
        by_level[2] = 0  # the overall size is profiled out, so the first amplitude stays at one

        # This is an Adam update, with quickly decaying averages and a step size that shrinks.
        slope = np.append(by_scale, by_level)
        momentum += 0.4 * (slope - momentum)
        energy += 0.05 * (slope**2 - energy)
        move = momentum / (1 - 0.6 ** (step + 1)) / (np.sqrt(energy / (1 - 0.95 ** (step + 1))) + 0.3)
        move[prior.size :] *= 2
        position += move * schedule.stride * (1 - 0.8 * step / steps)
        path.append(position.copy())
    position[:] = np.mean(path[int(steps * (1 - schedule.averaged)) :], axis=0)
    noise, straight, *sizes = np.exp(levels)
    scales = np.exp(logs)[:, group]
    mixture = Mixture(given.embedding, scales[:-1], np.array(sizes), linear * scales[-1, : len(linear)] * straight**0.5)
    trace = weight @ (np.square(given.x) @ np.square(mixture.linear) + sum(sizes))
    return mixture, float((noise + LEAST_NOISE) * unit + ROUNDING * trace)


def _nearest(distances: Floats, count: int) -> Integers:
    """Among rows that are equally near but for rounding, the first ones count."""
    edge = np.partition(distances, count - 1)[count - 1]
    inside = np.flatnonzero(distances < edge - 1e-9)
    return np.append(inside, np.flatnonzero(np.abs(distances - edge) <= 1e-9)[: count - len(inside)])


def gradient(
    scaled: list[Floats], y: Floats, weight: Floats, levels: Floats, left_out: float
) -> tuple[list[Floats], Floats, float]:
    """The gradient of the aim by each kernel's log scales and by the log levels, and the leave-one-out error.

    `scaled` has each kernel's scaled inputs, and the linear kernel's come last.

    The aim is the log likelihood, except that the share `left_out` of it is -rows / 2 * log(leave-one-out error).
    Each entry is trace(W dK) / 2. With G = K^-1 and a = G y, the likelihood has W = a a' / s^2 - G. The error, with
    e = a / diag(G), has W proportional to u a' + a u' - 2 G diag(e^2 / diag(G)) G, where u = G (e / diag(G)).
    """
    (noise, straight, *amplitudes), (*curved, lines), parts = levels, scaled, []
    for place, z in enumerate(curved):
        squares = z @ (-2 * z.T)  # the inputs are centred already
        lengths = squares.diagonal() / 2
        squares -= lengths
        squares -= lengths[:, None]
        parts.append(matern(squares, rough=place == len(curved) - 1, slope=True))
    matrix = (straight * lines) @ lines.T + 1
    for amplitude, (values, _) in zip(amplitudes, parts, strict=True):
        matrix += amplitude * values
    matrix.flat[:: len(y) + 1] += (noise + LEAST_NOISE) / weight + ROUNDING * matrix.trace()
    root = inverse_factor(matrix)
    inverse = root.T @ root
    solved, diagonal = inverse @ y, inverse.diagonal()
    w = np.outer(solved, (1 - left_out) * solved * len(y) / max(float(solved @ y), 1e-12))
    w -= (1 - left_out) * inverse
    errors = solved / diagonal
    error = max(float(weight @ errors**2), 1e-12) / len(y)
    if left_out:
        pull = left_out / error * weight * errors / diagonal
        pair, half = np.stack([inverse @ pull, solved]), inverse * np.sqrt(2 * pull * errors)
        w += pair.T @ pair[::-1]
        w -= half @ half.T
    by_line = straight * (lines * (w @ lines)).sum(axis=0)
    by_level = [noise * (w.diagonal() / weight).sum(), by_line.sum()]
    by_input = []
    for amplitude, z, (values, slope) in zip(amplitudes, curved, parts, strict=True):
        by_level.append(amplitude * np.vdot(w, values))
        slope *= w
        np.fill_diagonal(slope, 0)
        by_input.append(amplitude * ((z * (slope @ z)).sum(axis=0) - slope.sum(axis=1) @ (z * z)))
    return [*by_input, by_line], np.array(by_level) / 2, error
