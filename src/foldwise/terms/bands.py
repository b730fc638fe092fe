"""How an additive model penalises a design: which columns share a penalty, and which make up each curve."""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats, Integers

CURVE_POINTS, SURFACE_POINTS = 60, 15


@dataclass(frozen=True)
class Component:
    """A curve, or a set of shrunken labels. Places are those within its term."""

    name: str
    places: Integers  # its columns
    bands: tuple[Integers, ...]  # those among them that share each penalty; the others are its straight part
    # The points at which it is reported.
    columns: Floats  # (points, its columns)
    labels: list[str | None]
    numbers: Floats  # (points, 0 to 2)
    is_curve: bool = True


def shrunken_labels(name: str, levels: list[str]) -> Component:
    """Its `columns` are left empty, since each label is simply one column."""
    places = np.arange(len(levels))
    return Component(name, places, (places,), np.zeros((0, 0)), [*levels], np.zeros((len(levels), 0)), False)
