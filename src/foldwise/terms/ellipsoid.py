"""How a table's numbers vary together, which shows the rows that do not fit and what a missing number would be."""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask, row_squares

ROOM = 2.0  # how many times as far out as any training row a new row may lie
MOST_AXES = 100
ROWS_PER_AXIS = 5  # the fewest that give a usable variance along it
MOST_ENTRIES = 1_000_000  # in the axes, which a saved model holds
MOST_WIDE_ROWS = 600
LEAST_VARIANCE = 1e-10


@dataclass(frozen=True)
class Ellipsoid:
    """An ellipsoid that holds the training rows, with room to spare. Its surface is at length one.

    A row's squared length is |z @ whitening|^2, where z is its distance from the centre. If the rows are too few for
    an axis along every column, their principal components serve (probabilistic PCA), and the squared length also has
    |z * unit|^2 - |z @ whitening * spreads|^2 for what lies off those.
    """

    columns: Integers  # their places in the design
    centre: Floats
    whitening: Floats  # (columns, axes)
    unit: Floats  # (columns,); empty if the axes span them all
    spreads: Floats  # (axes,), likewise
    fills: bool = True  # whether it fills missing cells. Release 0.1.0 filled them with the mean

    @classmethod
    def fit(cls, columns: Integers, x: Floats) -> Ellipsoid | None:
        """`x` holds these columns of the training rows."""
        axes = min(MOST_AXES, len(x) // ROWS_PER_AXIS, len(columns), max(MOST_ENTRIES // max(len(columns), 1), 1))
        if len(columns) < 2 or axes < 2:
            return None
        x = x - (centre := x.mean(axis=0))
        unit = 1 / np.where(x.any(axis=0), x.std(axis=0), np.inf)
        if axes == len(columns):
            values, vectors = np.linalg.eigh((x * unit).T @ (x * unit) / len(x))
            found = cls(
                columns,
                centre,
                unit[:, None] * vectors / np.sqrt(np.maximum(values, LEAST_VARIANCE)),
                *np.zeros((2, 0)),
            )
        else:
            # Rows lie nearer to components that were fitted to them than new rows will, so every fifth is kept out.
            x = x[:: len(x) // MOST_WIDE_ROWS + 1] if len(columns) > MOST_WIDE_ROWS else x
            kept_out = np.arange(len(x)) % 5 == 4
            values, vectors = _components(x[~kept_out] * unit, axes)
            others = x[kept_out] * unit
            rest = max(
                (row_squares(others) - row_squares(others @ vectors)).mean() / (len(columns) - axes), LEAST_VARIANCE
            )
            spreads = np.sqrt(np.maximum(values, rest))
            found = cls(columns, centre, unit[:, None] * vectors / spreads, unit / rest**0.5, spreads / rest**0.5)
        size = ROOM * np.sqrt(found._squared_lengths(x).max()) or 1.0
        return cls(columns, centre, found.whitening / size, found.unit / size, found.spreads)

    def outside(self, x: Floats) -> Mask:
        """Which rows of a design matrix lie outside."""
        z = x.T[self.columns]  # designs lie in memory by columns
        z -= self.centre[:, None]
        return self._squared_lengths(z.T) > 1

    def conditional(self, x: Floats, missing: Integers) -> tuple[Floats, Floats]:
        """For rows that lack these columns: their likeliest values, and the share of their variance that is left.

        The values are those that bring a row nearest the centre, which for Gaussian rows is the conditional mean.
        """
        z, own = x[:, self.columns] - self.centre, self.whitening[missing]
        z[:, missing] = 0
        weighted = own * (1 - self.spreads**2) if len(self.unit) else own
        precision = weighted @ own.T + (np.diag(self.unit[missing] ** 2) if len(self.unit) else 0)
        size = np.sqrt(precision.diagonal()) + 1e-300
        covariance = np.linalg.pinv(precision / size / size[:, None], 1e-13, hermitian=True) / size / size[:, None]
        values = self.centre[missing] - z @ self.whitening @ weighted.T @ covariance
        return values, covariance.diagonal() / self._variances(missing)

    def _variances(self, some: Integers) -> Floats:
        """The variance of these columns, on the ellipsoid's scale."""
        if not len(self.unit):
            return np.asarray(np.square(np.linalg.pinv(self.whitening)[:, some]).sum(axis=0))
        along = self.whitening[some] * self.spreads / self.unit[some, None]
        return np.asarray((1 + np.square(along) @ (self.spreads**2 - 1)) / self.unit[some] ** 2)

    def _squared_lengths(self, z: Floats) -> Floats:
        along = (self.whitening.T @ z.T).T
        if not len(self.unit):
            return row_squares(along)
        return np.asarray(np.einsum("ij,ij,j->i", z, z, self.unit**2) - np.square(along) @ (self.spreads**2 - 1))


def _components(z: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest variances and their directions, (columns, count), from whichever product is smaller."""
    wide = z.shape[1] > len(z)
    values, vectors = np.linalg.eigh(z @ z.T if wide else z.T @ z)
    values, vectors = np.maximum(values[-count:], 1e-13 * values[-1] + 1e-300), vectors[:, -count:]
    return values / len(z), z.T @ vectors / np.sqrt(values) if wide else vectors
