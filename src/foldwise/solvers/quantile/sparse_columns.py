"""A problem whose columns are mostly indicators of labels, in coordinates that keep those sparse.

Whitening would fill them in. But scaled indicators are close to orthonormal already, so they serve as they are, and
only the directions that they leave out are dense. A product with the rows then costs O(n) in place of O(n rank).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import add
from typing import Any, Self

import numpy as np
import scipy

from foldwise.linalg.arrays import Floats, Integers
from foldwise.solvers.quantile.coordinates import Coordinates
from foldwise.solvers.quantile.passes import total
from foldwise.tables.blocks import Block, Rows, concatenate

MOST_FILLED = 0.1  # the share of a sparse column's cells that may differ from zero
# Measured: with fewer sparse columns, or more rows than this times rank^2, dense products or screening are quicker.
LEAST_COLUMNS, ROWS_PER_SQUARE = 60, 10
MOST_ENTRIES, WORKING_COLUMNS = 40_000_000, 30  # in memory at once, and how many the solvers add for each row
COUNTED_ROWS = 1000  # that show which columns are sparse
LEAST_APART = 0.03  # a sparse column is kept if at least this share of its length lies outside the others' span


@dataclass(frozen=True)
class SparseColumns:
    """The matrix [sparse | dense], with as much of an array's interface as the solvers use."""

    sparse: Any  # in SciPy's CSR form
    dense: Floats

    __array_ufunc__ = None  # so that `vector @ self` comes here

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), self.sparse.shape[1] + self.dense.shape[1]

    def __matmul__(self, vector: Floats) -> Floats:
        edge = self.sparse.shape[1]
        return np.asarray(self.sparse @ vector[:edge] + self.dense @ vector[edge:])

    def __rmatmul__(self, vector: Floats) -> Floats:
        return np.append(self._transposed @ vector, vector @ self.dense)

    def __getitem__(self, rows: Integers) -> Floats:
        """These rows as an array. SciPy's own indexing would take longer than the rest of a pivot."""
        found, ends = np.zeros((len(rows), self.shape[1])), self.sparse.indptr
        counts = ends[rows + 1] - ends[rows]
        row = np.arange(len(rows)).repeat(counts)
        cells = np.arange(len(row)) + (ends[rows + 1] - counts.cumsum())[row]
        found[row, self.sparse.indices[cells]] = self.sparse.data[cells]
        found[:, self.sparse.shape[1] :] = self.dense[rows]
        return found

    def leading_rows(self, score: Floats) -> Integers:
        """For each sparse column, the row with the highest positive score among those that it is not zero in."""
        scores = self._transposed.copy()
        scores.data = score[scores.indices]
        return np.asarray(scores.argmax(axis=1))

    def products(self, weight: Floats) -> Floats:
        """z' diag(weight) z."""
        left = self._transposed.copy()
        left.data *= weight[left.indices]
        across, weighted = left @ self.dense, self.dense.T * weight
        return np.block([[(left @ self.sparse).toarray(), across], [across.T, weighted @ self.dense]])

    @cached_property
    def _transposed(self) -> Any:
        return self.sparse.T.tocsr()


@dataclass(frozen=True)
class SparseCoordinates:
    """The whitened rows times `to_whitened` are some of the columns as given, but scaled, and then dense ones."""

    whitened: Coordinates
    columns: Integers
    units: Floats
    to_whitened: Floats  # (rank, rank): takes coefficients in these coordinates to whitened ones

    @classmethod
    def of(cls, whitened: Coordinates, columns: Integers) -> Self:
        given = np.vstack([whitened.centre[None, columns][: int(whitened.intercept)], whitened.root[:, columns]])
        units = 1 / np.linalg.norm(given, axis=0)
        basis, triangle, order = scipy.linalg.qr(given * units, pivoting=True, check_finite=False)
        kept = order[: np.count_nonzero(np.abs(triangle.diagonal()) > LEAST_APART)]
        return cls(whitened, columns[kept], units[kept], np.hstack([(given * units)[:, kept], basis[:, len(kept) :]]))

    def rows(self, rows: Rows) -> tuple[SparseColumns, Block]:
        """One pass. The block has the targets and weights."""
        rest, place = self.to_whitened[:, len(self.columns) :], np.full(rows.width, -1)
        place[self.columns] = np.arange(len(self.columns))

        def summarise(block: Block) -> list[tuple[Any, Block]]:
            row, column = np.divmod(np.flatnonzero((block.x != 0) & (place >= 0)), rows.width)
            cells = block.x[row, column] * self.units[place[column]]
            sparse = scipy.sparse.csr_array((cells, (row, place[column])), (block.count, len(self.columns)))
            return [(sparse, replace(block, x=self.whitened.fitted(block.x, rest)))]

        sparse, blocks = zip(*rows.reduce(summarise, add), strict=True)
        block = concatenate(blocks)
        return SparseColumns(scipy.sparse.vstack(sparse, "csr"), block.x), block


def sparse_coordinates(rows: Rows, whitened: Coordinates) -> SparseCoordinates | None:
    """None unless enough of the columns are mostly zero for these coordinates to be the quicker."""
    if whitened.rank < LEAST_COLUMNS or rows.count > ROWS_PER_SQUARE * whitened.rank**2:
        return None
    step = rows.count // COUNTED_ROWS + 1
    filled = total(rows, lambda block: (block.x[block.number % step == 0] != 0).sum(axis=0, dtype=float))
    columns = np.flatnonzero((filled * step < MOST_FILLED * rows.count) & (whitened.spread > 0))
    entries = rows.count * (rows.width - len(columns) + WORKING_COLUMNS) + 3 * step * filled[columns].sum()
    if len(columns) < max(LEAST_COLUMNS, rows.width / 2) or entries > MOST_ENTRIES:
        return None
    return SparseCoordinates.of(whitened, columns)
