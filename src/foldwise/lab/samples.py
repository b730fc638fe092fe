"""The lab's samples: training rows that span the column, and held-out rows that lie among them.

A polynomial swings wildly wherever it has no rows. Plain random samples would leave gaps, and those swings would hide
the effects of the degree and the penalty.
"""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Integers
from foldwise.search.options import Options
from foldwise.search.roles import Roles
from foldwise.tables.dataset import Dataset
from foldwise.tables.table import Table
from foldwise.terms.survey import survey

CANDIDATE_DRAWS = 40  # The lab keeps only a few of these samples.
TRAINING_ROWS, HELD_OUT_ROWS, LEAST_ROWS = 30, 100, 12
TRIMMED, TRIMMED_FROM = 0.01, 100  # the share that is left out at each end of the column, given this many rows
SKEWED = 5.0  # a column is logged if its top is this many times as far from its median as its bottom is


@dataclass(frozen=True)
class Samples:
    feature: str
    target: str
    rows: int | None  # that the table has; None for the built-in curve
    trimmed: bool  # whether the ends of the column were left out
    training: Floats  # (draws, 2, rows): x, which rises, and y
    held_out: Floats

    def only(self, draws: Integers) -> Samples:
        return replace(self, training=self.training[draws], held_out=self.held_out[draws])


def wave(x: Floats) -> Floats:
    return np.asarray(np.sin(2 * np.pi * x))


def built_in(seed: int) -> Samples:
    """A sine wave, with noise whose tails are heavy enough for the two losses to differ."""
    random = np.random.default_rng(seed)
    x = random.uniform(size=5000)
    pairs = np.stack([x, wave(x) + random.laplace(scale=0.25, size=len(x))])
    return Samples("x", "y", None, False, *_drawn(pairs, random))


def from_table(table: Table, options: Options) -> Samples:
    roles = Roles.of(table, options)
    (feature,), target, name = roles.features, roles.target.name, roles.features[0].name
    if feature.kind != "number":
        raise FoldwiseError(f"The lab draws a curve, and {name!r} is a {feature.kind}. Choose a column of numbers.")
    dataset = Dataset.of(table, target, None)
    dataset = dataset.where(lambda chunk: ~np.isnan(chunk.frame.get_column(feature.name).to_numpy()), [name])
    if dataset.count < LEAST_ROWS:
        raise FoldwiseError(
            f"The lab needs {LEAST_ROWS} rows with both {name!r} and {target!r}, but there are {dataset.count}. "
            "Add rows, or leave out the table for the built-in curve."
        )
    sample = survey(dataset, roles.features, options.seed).sample
    x, y = sample.frame.get_column(name).to_numpy(), sample.y
    low, middle, high = np.quantile(x, [TRIMMED, 0.5, 1 - TRIMMED], method="nearest")
    kept = (low <= x) & (x <= high) if len(x) >= TRIMMED_FROM and low < high else np.ones(len(x), dtype=bool)
    x, y = x[kept], y[kept]
    if x.min() >= 0 and high - middle > SKEWED * (middle - low) and len(np.unique(x)) > TRAINING_ROWS:
        shift = 0.0 if x.min() else float(f"{np.quantile(x[x > 0], 0.1):.1g}")
        x, name = np.log10(x + shift), f"log10({name}{f' + {shift:g}' * bool(shift)})"
    training, held_out = _drawn(np.stack([x, y]), np.random.default_rng(options.seed))
    for column, values in zip((feature.name, target), np.dstack([training, held_out]).swapaxes(0, 1), strict=True):
        if not np.ptp(values):
            raise FoldwiseError(f"{column!r} is {values[0, 0]:g} in every row drawn. Choose a column that varies.")
    return Samples(name, target, dataset.count, not kept.all(), training, held_out)


def _drawn(pairs: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Draw the training rows and the held-out rows of every candidate sample.

    The range of x is cut into stretches, which are about equally wide if the rows allow. A sample trains on one row
    from each stretch.
    """
    pairs = pairs[:, np.lexsort((random.random(pairs.shape[1]), pairs[0]))]
    x, count = pairs[0], pairs.shape[1]
    size = min(TRAINING_ROWS, count // 2)
    starts = np.searchsorted(x, np.linspace(x[0], x[-1], size + 1))
    least = min(count // size, 4) * np.arange(size + 1)  # rows in a stretch, so that samples can differ
    starts[-1] = count
    edges = np.minimum(np.maximum.accumulate(starts - least), count - least[-1]) + least
    training, held_out = [], []
    for _ in range(CANDIDATE_DRAWS):
        rows = random.integers(edges[:-1], edges[1:])
        others = np.setdiff1d(np.flatnonzero((x[rows[0]] <= x) & (x <= x[rows[-1]])), rows)
        training.append(pairs[:, rows])
        # Held-out rows are spread over the stretches in the same way, as far as each has rows to give.
        waits = random.exponential(np.diff(edges)[np.searchsorted(edges, others, side="right") - 1])
        earliest = np.argsort(waits)[:HELD_OUT_ROWS]
        held_out.append(pairs[:, others[earliest]])
    fewest = min(one.shape[1] for one in held_out)
    return np.array(training), np.array([one[:, :fewest] for one in held_out])
