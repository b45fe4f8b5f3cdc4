"""What Newton's method may ask of a linear machine's design matrix A, which has a row per variable."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from mixmargin.arrays import Floats, Integers


class Columns(NamedTuple):
    """The sizes of a design's columns.

    Attributes
    ----------
    centre : ndarray
        What was taken off the rows.
    spreads : ndarray
        Each column's largest magnitude after that, the columns of ones included.
    """

    centre: Floats
    spreads: Floats
    mean_squared_norm: float


class Design(Protocol):
    """Centred rows, with a column of ones for each group. Arguments and results are in host memory."""

    n_rows: int
    width: int

    def values(self, z: Floats) -> Floats:
        """Return A z."""

    def combine(self, coefficients: Floats, chosen: Integers | None = None) -> Floats:
        """Return A[chosen]' coefficients."""

    def normal_matrix(self, chosen: Integers, weights: Floats) -> Floats:
        """Return A[chosen]' diag(weights) A[chosen]. Only its upper triangle is promised."""

    def weighted_rows(self, chosen: Integers, weights: Floats) -> Iterator[Floats]:
        """Yield sqrt(weights) A[chosen], in dense pieces."""

    def take(self, chosen: Integers, extra: Floats) -> "Design":
        """Return the chosen rows, followed by some others."""
