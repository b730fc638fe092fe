"""The default penalties, which follow the spectrum of the data."""

from dataclasses import dataclass

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Mask

PER_DECADE = 5
EXTENSION = 10.0 ** (np.arange(1, 9) / 2)


@dataclass(frozen=True)
class Penalties:
    """A grid of penalties: a core, with an extension at each end.

    A further penalty costs next to nothing, so the extensions are always scored. An extension's penalties can be
    chosen only if the best of the core is on that edge, which is decided again in every cross-validation.
    """

    alphas: Floats
    extension: int = 0  # how many at each end
    rough: int = 0  # this many of the smallest are costly to score exactly, and count only if the best is near them

    @classmethod
    def given(cls, alphas: object, positive: bool = False) -> Penalties:
        try:
            values = np.array(alphas, dtype=np.float64).reshape(-1)
        except TypeError, ValueError:
            values = np.zeros(0)
        if not len(values) or not (np.isfinite(values) & (values > 0 if positive else values >= 0)).all():
            least = "above zero" if positive else "zero or more"
            raise FoldwiseError(f"A penalty (alpha) must be a finite number, {least}, not {alphas!r}.")
        return cls(values)

    @classmethod
    def for_targets(cls, alpha: object, targets: int) -> Floats:
        """One penalty, or one for each target."""
        alphas = cls.given(alpha).alphas
        if len(alphas) not in (1, targets):
            raise FoldwiseError(f"There are {len(alphas)} penalties for {targets} targets. Give one, or one each.")
        return alphas

    @classmethod
    def spanning(cls, eigenvalues: Floats, floor: float = 0.0) -> Penalties:
        """From no visible shrinkage to almost complete shrinkage, on a fixed lattice of powers of ten."""
        largest = eigenvalues.max() if len(eigenvalues) else 1.0
        smallest = max(eigenvalues.min(initial=largest), largest * 1e-30)
        # The nudge keeps a round eigenvalue, as of one standardised column, off the rounding boundary.
        low, high = np.floor(PER_DECADE * np.log10([max(smallest * 1e-4, floor), largest * 1e2]) + 1e-6)
        steps = np.arange(high, low - 1, -np.ceil((high - low + 1) / 80))[::-1]
        core = 10.0 ** (steps / PER_DECADE)
        return cls(
            np.concatenate([np.maximum(core[0] / EXTENSION[::-1], min(floor, core[0])), core, core[-1] * EXTENSION]),
            len(EXTENSION),
        )

    @classmethod
    def for_kernel(cls, trace: float, exact: bool) -> Penalties:
        """A coarser grid, since a kernel's penalties cost more. Its trace bounds the eigenvalues of the kernel matrix.

        On landmarks, the grid stops where cross-products would lose their digits.
        """
        top = np.floor(2 * np.log10(trace if trace > 0 else 1.0) + 1e-6) / 2
        return cls(
            10.0
            ** (top + np.array([*((-9, -8, -7) if exact else (-7.5, -7, -6.5)), *np.arange(-6, -0.9, 0.5), 0, 1, 2])),
            3,
        )

    def reached(self, errors: Floats) -> Mask:
        """Which penalties count, given their errors, (alphas[, targets])."""
        counted = np.ones(len(self.alphas), dtype=bool)
        if ends := self.extension:
            core = errors[ends:-ends]
            best = core.argmin(axis=0)
            counted[:ends] = np.any(best == 0) & (np.diff(self.alphas[: ends + 1]) > 0)
            counted[ends : self.rough] = np.any(ends + best <= self.rough)
            counted[-ends:] = np.any(best == len(core) - 1)
        return counted
