"""The passes that k-means asks of a device. Centres are float64 arrays, K x d, on the host.

The heart is `Partition.assign`, which turns centres into `Clusters`. Those are sums over rows, so
any split of the rows can compute them piece by piece and add up the pieces.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from mixmargin.arrays import Floats, Integers

#: Centres are *wide* from this many columns on, if they hold more than so many numbers for each row.
_WIDE_COLUMNS, _WIDE_PER_ROW = 32, 4


def are_wide(n_clusters: int, n_columns: int, n_rows: int) -> bool:
    """Tell whether centres are so large beside the rows that moving them is much of a step."""
    return n_columns >= _WIDE_COLUMNS and n_clusters * n_columns > _WIDE_PER_ROW * n_rows


@dataclass(frozen=True)
class Clusters:
    """Sums over the rows x, of weight w, that are nearest to each centre c.

    They are taken about c, not about the origin, so that an offset or a far row costs no digits.
    """

    #: The sum of w, which is exactly zero for an empty cluster; shape (K,).
    weights: Floats
    #: The sum of w (x - c); shape (K, d).
    pulls: Floats
    #: The sum of w |x - c|^2; shape (K,).
    errors: Floats
    #: The rows of positive weight whose label differs from the one before. A device that keeps
    #: no labels counts them all if any differs.
    n_moved: int

    def __add__(self, other: "Clusters") -> "Clusters":
        return Clusters(
            self.weights + other.weights,
            self.pulls + other.pulls,
            self.errors + other.errors,
            self.n_moved + other.n_moved,
        )


class FarRows(NamedTuple):
    """Distinct rows that lie far from their centres: their values, summed weights and labels."""

    points: Floats
    weights: Floats
    labels: Integers


class Solution(NamedTuple):
    """Centres, each one's weight and distortion, and what dropping it would add to the total."""

    centres: Floats
    weights: Floats
    errors: Floats
    utilities: Floats


class Partition(Protocol):
    """The rows' labels, and whatever the device keeps to make the next assignment cheap."""

    def assign(self, centres: Floats) -> Clusters:
        """Label each row with its nearest centre, the first of equals.

        K must stay the same, and neither the centres nor the result may be written to afterwards.
        """

    def labels(self) -> Integers:
        """Return a copy of the latest labels."""


class ClusterRows(Protocol):
    """Weighted rows, wherever they are."""

    def partition(self) -> Partition:
        """Return a partition in which no row has a label yet."""

    def nearest(self, centres: Floats) -> Integers:
        """Return each row's nearest centre, as `Partition.assign` would."""

    def farthest(self, centres: Floats, count: int) -> FarRows:
        """Return the `count` distinct rows farthest from any centre; fewer if the rest lie on centres."""

    def sample(self, size: int, random: np.random.Generator, guide: Floats | None = None) -> "ClusterSample":
        """Return the distinct rows of positive weight or, of more than `size`, about that many.

        A drawn row's weight is divided by its chance, so sums keep their expectation. With the
        centres of a rough solution as `guide`, far rows and small clusters get a greater chance.
        Neither the rows' order nor repeats in place of weights change the result.
        """


class ClusterArray(ClusterRows, Protocol):
    """Rows in one array."""

    def squared_distances(self, points: Floats, out: Floats) -> None:
        """Fill `out`, which has a row per row and a column per point, to full relative precision."""


class ClusterSample(ClusterArray, Protocol):
    """Distinct rows of positive weight, few enough to be reached one by one."""

    weights: Floats
    #: False if the rows were drawn from more.
    is_complete: bool

    def take(self, rows: Integers) -> Floats:
        """Return the given rows, dense and in float64."""

    def appraise(self, centres: Floats) -> Solution:
        """Return the weights, errors and utilities of the centres."""

    def seed_small(self, draws: Floats) -> Floats | None:
        """Make centres of the uniform draws of greedy k-means++ in one call, or None as in `solve_small`."""

    def solve_small(self, centres: Floats, least_gain: float, max_steps: int) -> Solution | None:
        """Run Lloyd's steps in one call, until one would lower the distortion by at most that fraction.

        Other moves will do if they end where Lloyd's would stand still.
        Return None where the problem is large enough to repay a call per step.
        """
