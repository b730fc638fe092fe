"""What the automatic search predicts for a row on which its model has gone far beyond the training targets."""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats, Integers
from foldwise.linalg.moments import Factors
from foldwise.solvers.linear import Linear
from foldwise.solvers.output import Output
from foldwise.solvers.path import Specification, ridge_point
from foldwise.tables.dataset import Chunk
from foldwise.terms.design import Design

PENALTY = 0.1  # of the rows' weight: directions with under a tenth of a column's variance are mostly ignored
MOST_ROWS, MOST_ENTRIES = 1000, 200_000


@dataclass(frozen=True)
class Fallback:
    """A heavily penalised straight line, in columns that are held within their training range."""

    columns: Integers
    bounds: Floats  # (2, columns)
    function: Linear

    @classmethod
    def fit(cls, design: Design, sample: Chunk) -> Fallback:
        sample, layout = sample.thinned(min(design.rows_in(MOST_ENTRIES, least=50), MOST_ROWS)), design.layout
        columns = np.flatnonzero(~layout.curved & (layout.degree == 1))
        x, alpha = design.encode(sample.frame)[:, columns], PENALTY * sample.weights.sum()
        specification = Specification(standardised=layout.standardised[columns])
        path = ridge_point(Factors.of(x, sample.y[:, None], sample.weight), specification, alpha)
        return cls(columns, np.stack([x.min(axis=0), x.max(axis=0)]), path.model(alpha))

    def blended(self, x: Floats, values: Floats, output: Output) -> Floats:
        """For capped rows. The further past the cap a row is, the nearer it moves from the cap to the line."""
        low, high = output.transformed(np.array([output.low, output.high]))
        excess = (values - output.clipped(values)) / ((high - low) / 3 or 1.0)  # in about the targets' own range
        line = np.clip(self.function.predict(np.clip(x[:, self.columns], *self.bounds))[:, 0], output.low, output.high)
        return output.bounded(line + (output(values) - line) / (1 + np.square(excess)))
