"""A partition of points into leaves of near neighbours, by halving them again and again across their longest axis."""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, row_squares

AXIS_POINTS = 500  # that set a node's longest axis
ANCHORS = 12  # a leaf's surroundings are the points nearest to any of this many of its own
SEARCHED = 10  # times the number of points that are wanted, which bounds the cost of a leaf


@dataclass(frozen=True)
class Partition:
    """A binary tree. A child is the number of a later node or, if it is negative, ~(the number of a leaf)."""

    directions: Floats  # (nodes, dimensions)
    thresholds: Floats  # (nodes,)
    children: Integers  # (nodes, 2): for points below and above the threshold

    @classmethod
    def of(cls, points: Floats, most: int) -> Partition:
        """A leaf has more than `most` points only if they coincide."""
        waiting = [(np.arange(len(points)), -1, 0)]
        directions, thresholds, children, leaves = list[Floats](), [], [[0, 0]], 0
        while waiting:
            rows, parent, side = waiting.pop()
            halved = _halved(points[rows], most) if len(rows) > most else None
            children[parent + 1][side] = ~leaves if halved is None else len(directions)
            if halved is None:
                leaves += 1
                continue
            direction, threshold, above = halved
            waiting += [(rows[above], len(directions), 1), (rows[~above], len(directions), 0)]
            directions.append(direction)
            thresholds.append(threshold)
            children.append([0, 0])
        shaped = np.reshape(directions, (-1, points.shape[1]))
        return cls(shaped, np.array(thresholds), np.array(children[1:], dtype=np.int64).reshape(-1, 2))

    def leaves(self, points: Floats) -> list[Integers]:
        """The points that each leaf holds."""
        node = np.full(len(points), 0 if len(self.thresholds) else ~0)
        while len(rows := np.flatnonzero(node >= 0)):
            at = node[rows]
            above = np.einsum("ij,ij->i", points[rows], self.directions[at]) > self.thresholds[at]
            node[rows] = self.children[at, above.astype(int)]
        sizes = np.bincount(~node, minlength=len(self.thresholds) + 1)
        return np.split(np.argsort(~node, kind="stable"), sizes.cumsum()[:-1])


def _halved(points: Floats, most: int) -> tuple[Floats, float, np.ndarray] | None:
    """The threshold lies in a real gap, so that rounding cannot move a point from one side to the other.

    It is placed so that both sides can be filled with leaves of nearly `most` points.
    """
    some = points[:: len(points) // AXIS_POINTS + 1]
    some = some - some.mean(axis=0)
    direction = np.linalg.eigh(some.T @ some)[1][:, -1]
    direction = direction * np.sign(direction[np.abs(direction).round(6).argmax()])
    ordered = np.sort(places := points @ direction)
    if not len(gaps := np.flatnonzero(np.diff(ordered) > 1e-9)):
        return None
    leaves = -(-len(points) // most)
    gap = gaps[np.abs(gaps + 1 - len(points) * (leaves // 2) / leaves).argmin()]
    threshold = float(ordered[gap] + 0.49 * (ordered[gap + 1] - ordered[gap]))  # new points may lie just halfway
    return direction, threshold, places > threshold


class Surroundings:
    """Pads each leaf with the points that are nearest to it."""

    def __init__(self, points: Floats, leaves: list[Integers], count: int) -> None:
        self.points, self.leaves, self.count = points, leaves, count
        self.centres = np.array([points[rows].mean(axis=0) for rows in leaves])
        self.sizes = np.array([len(rows) for rows in leaves])

    def __call__(self, leaf: int) -> Integers:
        """`count` points, if there are as many. The leaf's own come first, as far as there is room."""
        own = self.leaves[leaf]
        if len(own) >= self.count:
            return own[: self.count]
        anchors = self.points[own[:: len(own) // ANCHORS + 1]]
        near = np.argsort(_distances(self.centres, anchors).round(9), kind="stable")
        near = near[near != leaf]
        near = near[: np.searchsorted(self.sizes[near].cumsum(), SEARCHED * self.count) + 1]
        others = np.concatenate([own[:0], *(self.leaves[one][: self.count] for one in near)])
        order = np.argsort(_distances(self.points[others], anchors).round(9), kind="stable")
        return np.append(own, others[order[: self.count - len(own)]])


def _distances(points: Floats, anchors: Floats) -> Floats:
    """The squared distance from each point to the nearest anchor."""
    return np.asarray((row_squares(anchors)[:, None] - 2 * anchors @ points.T).min(axis=0) + row_squares(points))
