"""A kernel that learns which columns matter: a smooth and a rough Matern kernel, plus a linear one.

    k(a, b) = sum_c amplitude_c matern_c(|scales_c * (a - b)|) + linear * a.b

Columns that belong together share a scale. The scales, the amplitudes and the noise are learned by gradient ascent
on the marginal likelihood of small batches of rows, under a prior that pulls the scales towards each other. A step
costs batch^3, however many rows there are.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from foldwise.linalg.arrays import Floats, Integers
from foldwise.solvers.kernels import fill_in_blocks, for_distances

BATCH = (150, 288)  # a batch has half the rows, but its size is kept within these limits
FEW_ROWS = 200  # fewer rows than this cannot tell two kernels apart, so only the rough one is used
REACH = 5.0  # inputs are clipped to this many standard deviations, so that no row is far from all others
SOFTENING = 1e-6  # smooths the rough kernel's corner at zero, where distances from dot products have few digits
LEAST_NOISE = 1e-6
# Standard deviations of the priors, on log scales.
SCALE_PRIOR, WIDTH_PRIOR, AMPLITUDE_PRIOR = 0.7, 1.0, 1.5


@dataclass(frozen=True)
class Mixture:
    embedding: Floats  # (columns, extra): makes extra inputs, each of which gives a category's labels numeric values
    scales: Floats  # (kernels, columns + extra); the last kernel is the rough one
    amplitudes: Floats  # (kernels,)
    linear: Floats  # (columns,): each column's scale in the linear kernel

    @property
    def metric(self) -> Floats:
        """(columns,): roughly how far a unit step in each column moves a row, in the kernel's own distance."""
        width = len(self.linear)
        direct = np.linalg.norm(self.scales[:, :width] * np.sqrt(self.amplitudes)[:, None], axis=0)
        return np.asarray(np.hypot(direct, np.abs(self.embedding) @ self.scales[0, width:]))

    def __call__(self, a: Floats, b: Floats) -> Floats:
        left, right = inputs(a, self.embedding), inputs(b, self.embedding)
        pairs = [for_distances(left * scales, right * scales, 1.0) for scales in self.scales]
        used = np.flatnonzero(self.linear)
        first, second = a[:, used] * self.linear[used], b[:, used] * self.linear[used]

        def fill(rows: slice, out: Floats) -> None:
            np.matmul(first[rows], second.T, out=out)
            for place, (amplitude, (u, v)) in enumerate(zip(self.amplitudes, pairs, strict=True)):
                values, _ = _matern(u[rows] @ v.T, rough=place == len(pairs) - 1, slope=False)
                values *= amplitude
                out += values

        return fill_in_blocks(fill, len(a), len(b), 100 + 5 * a.shape[1])


@dataclass(frozen=True)
class Inputs:
    """The columns that the kernel is learned on, and how they share its scales."""

    x: Floats  # (rows, columns), standardised
    embedding: Floats
    group: Integers  # (columns + extra,): which scale each input takes
    start: Floats  # (groups,): the relative sizes of the scales before learning
    linear: Floats  # (columns,): 1 where a column is in the linear kernel


def inputs(x: Floats, embedding: Floats) -> Floats:
    return np.clip(np.hstack([x, x @ embedding]), -REACH, REACH)


def learn(given: Inputs, y: Floats, weight: Floats, steps: int, seed: int) -> tuple[Mixture, float]:
    """Learn the kernel. Return it with the ridge penalty that goes with it, for rows of weight one."""
    z, group, random = inputs(given.x, given.embedding), given.group, np.random.default_rng(seed)
    linear = given.linear / np.sqrt(max(given.linear.sum(), 1))
    lines = (given.x * linear)[:, linear > 0]
    y = (y - y.mean()) / (y.std() or 1)
    widths, amplitudes = ([0.5], [1.0]) if len(y) < FEW_ROWS else ([0.5, 1.0], [1.0, 0.1])
    prior = np.log(np.outer(widths, given.start / np.linalg.norm(given.start)))
    # Each row of `logs` is a kernel's scales. `levels` are the noise, the linear part and the amplitudes.
    usual = np.log([0.1, 0.3, *amplitudes])
    logs, levels = prior.copy(), usual.copy()
    momentum, energy = np.zeros((2, logs.size + levels.size))
    batch = int(np.clip(len(y) // 2, *BATCH))
    for step in range(steps):
        rows: Integers | slice = slice(None)
        if len(y) > batch and step > 3 and step % 2 == 0:
            # Every other batch is one row's nearest neighbours, which show fine detail that random rows miss.
            distances = np.square(z - z[random.integers(len(y))]) @ np.exp(2 * logs[0])[group]
            rows = np.argsort(distances.round(9), kind="stable")[:batch]
        elif len(y) > batch:
            rows = random.choice(len(y), batch, replace=False)
        scaled = [z[rows] * np.exp(one)[group] for one in logs]
        by_input, by_level = _gradient(scaled, lines[rows], y[rows], weight[rows] / weight.mean(), np.exp(levels))
        repeat, moved = len(y) / len(y[rows]), logs - prior
        common = moved.mean(axis=1, keepdims=True)
        by_scale = repeat * np.array([np.bincount(group, one, logs.shape[1]) for one in by_input])
        by_scale -= (moved - common) / SCALE_PRIOR**2 + common / WIDTH_PRIOR**2 / logs.shape[1]
        by_level = repeat * by_level - np.append(0, (levels - usual)[1:]) / AMPLITUDE_PRIOR**2
        by_level[2] = 0  # the overall size is profiled out, so the first amplitude stays at one

        # This is an Adam update, with quickly decaying averages and a step size that shrinks.
        gradient = np.append(by_scale, by_level)
        momentum += 0.4 * (gradient - momentum)
        energy += 0.15 * (gradient**2 - energy)
        move = momentum / (1 - 0.6 ** (step + 1)) / (np.sqrt(energy / (1 - 0.85 ** (step + 1))) + 0.3)
        move *= 0.35 * (1 - 0.8 * step / steps)
        logs += move[: logs.size].reshape(logs.shape)
        levels += 2 * move[logs.size :]
    noise, straight, *sizes = np.exp(levels)
    mixture = Mixture(given.embedding, np.exp(logs)[:, group], np.array(sizes), linear * np.sqrt(straight))
    return mixture, float((noise + LEAST_NOISE) * weight.mean())


def _gradient(scaled: list[Floats], lines: Floats, y: Floats, weight: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """The gradient of the log likelihood with respect to the log scales, and with respect to the log levels.

    Each entry is trace(W dK) / 2, where W = a a' / s^2 - K^-1 and a = K^-1 y.
    """
    noise, straight, *amplitudes = levels
    parts = []
    for place, z in enumerate(scaled):
        squares = z @ (-2 * z.T)  # the inputs are centred already
        lengths = squares.diagonal() / 2
        squares -= lengths
        squares -= lengths[:, None]
        parts.append(_matern(squares, rough=place == len(scaled) - 1, slope=True))
    products = lines @ lines.T
    matrix = straight * products + 1
    for amplitude, (values, _) in zip(amplitudes, parts, strict=True):
        matrix += amplitude * values
    matrix.flat[:: len(y) + 1] += (noise + LEAST_NOISE) / weight
    root = scipy.linalg.lapack.dtrtri(np.linalg.cholesky(matrix).T, overwrite_c=True)[0]
    inverse = root @ root.T
    solved = inverse @ y
    w = np.outer(solved, solved * len(y) / max(solved @ y, 1e-12))
    w -= inverse
    by_level = [noise * (w.diagonal() / weight).sum(), straight * np.vdot(w, products)]
    by_input = []
    for amplitude, z, (values, slope) in zip(amplitudes, scaled, parts, strict=True):
        by_level.append(amplitude * np.vdot(w, values))
        slope *= w
        np.fill_diagonal(slope, 0)
        by_input.append(amplitude * ((z * (slope @ z)).sum(axis=0) - slope.sum(axis=1) @ (z * z)))
    return np.array(by_input), np.array(by_level) / 2


def _matern(squares: Floats, rough: bool, slope: bool) -> tuple[Floats, Floats]:
    """The kernel at these squared distances and, if asked, -2 times its derivative. It overwrites `squares`."""
    if rough:
        squares += SOFTENING
    else:
        squares *= 3
    r = np.sqrt(np.clip(squares, 0, 700**2, out=squares), out=squares)
    decay = np.negative(r)
    np.exp(decay, out=decay)
    if rough:
        return decay, np.divide(decay, r, out=r) if slope else r
    r += 1
    r *= decay
    return r, 3 * decay if slope else decay
