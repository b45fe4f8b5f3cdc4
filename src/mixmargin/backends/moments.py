"""What a mixture solver may ask of the rows, on any device.

A solver hands over `Gaussians` and gets back `Moments`, whose size does not depend on the number of
rows and which merge across partitions. Covariances and their factors come in two layouts: full,
of shape (K, d, d), and diagonal, of shape (K, d).
"""

import math
from typing import NamedTuple, Protocol, Self

import numpy as np

from mixmargin.arrays import Floats, Integers

LOG_2PI = math.log(2 * math.pi)

#: The share of the total weight that an empty component is given, so that nothing divides by zero.
EMPTY_SHARE = 1e-30


def diagonals(matrices: Floats) -> Floats:
    """Return the (K, d) diagonals of matrices in either layout."""
    return matrices if matrices.ndim == 2 else matrices.diagonal(0, 1, 2)


def as_matrices(matrices: Floats) -> Floats:
    """Return matrices of either layout in the full one."""
    return matrices if matrices.ndim == 3 else matrices[:, :, None] * np.eye(matrices.shape[1])


def per_component(values: Floats, like: Floats) -> Floats:
    """Shape one value per component so that it multiplies `like`."""
    return values.reshape((-1,) + (1,) * (like.ndim - 1))


def outer_squares(vectors: Floats, like: Floats) -> Floats:
    """Return each row's outer product with itself, in the layout of `like`."""
    return vectors * vectors if like.ndim == 2 else vectors[:, :, None] * vectors[:, None, :]


class Gaussians(NamedTuple):
    """Weighted densities ``log p_k(x) = log_peaks[k] - |whiteners[k] (x - means[k])|^2 / 2``.

    A whitener is the inverse of the covariance's lower Cholesky factor.
    """

    log_peaks: Floats
    means: Floats
    whiteners: Floats

    @classmethod
    def weighted(cls, log_weights: Floats, means: Floats, whiteners: Floats) -> Self:
        """Return normal densities, each multiplied by its weight."""
        log_heights = np.add.reduce(np.log(diagonals(whiteners)), 1) - 0.5 * LOG_2PI * means.shape[1]
        return cls(log_weights + log_heights, means, whiteners)


class Moments(NamedTuple):
    """Each component's share of the rows: its weight, its mean, and its covariance about that mean.

    `log_likelihood` and `entropy` (of the responsibilities) are weighted totals over the rows.
    """

    counts: Floats
    means: Floats
    covariances: Floats
    log_likelihood: float = 0.0
    entropy: float = 0.0

    def merge(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of rows, by a formula that does not cancel (Chan et al.)."""
        counts = self.counts + other.counts
        ours = per_component(self.counts / counts, self.covariances)
        theirs = per_component(other.counts / counts, self.covariances)
        step = other.means - self.means
        between = ours * theirs * outer_squares(step, self.covariances)
        return Moments(
            counts,
            self.means + theirs.reshape(-1, 1) * step,
            ours * self.covariances + theirs * other.covariances + between,
            self.log_likelihood + other.log_likelihood,
            self.entropy + other.entropy,
        )

    def take(self, components: Integers | list[int]) -> "Moments":
        """Return the moments of some of the components."""
        return Moments(self.counts[components], self.means[components], self.covariances[components])


class Scores(NamedTuple):
    """Per row: the mixture's log density, the likeliest component, and all the responsibilities."""

    log_densities: Floats
    labels: Integers
    #: The likeliest component's responsibility.
    confidences: Floats
    #: Of shape (n, K) if they were asked for, and (0, K) if not.
    responsibilities: Floats


class Expectation(Protocol):
    """All that the EM loop itself needs."""

    def expected_moments(self, gaussians: Gaussians, *, full: bool) -> Moments:
        """Take the E step. A missing cell adds its conditional mean and covariance."""


class MixtureData(Expectation, Protocol):
    """Weighted rows, in which NaN marks a missing cell."""

    n_rows: int
    n_columns: int
    total_weight: float
    #: Whether any cell is missing.
    has_gaps: bool

    def totals(self, gaussians: Gaussians) -> tuple[float, float]:
        """Return the weighted sums of the rows' log densities, and of the logarithms of their confidences."""

    def relabelled(self, before: Gaussians, after: Gaussians) -> float:
        """Return the weight of the rows whose likeliest component differs between two mixtures."""

    def column_moments(self) -> tuple[Floats, Floats]:
        """Return the weighted mean and variance of each column's observed cells."""

    def sample(self, size: int) -> tuple[Floats, Floats]:
        """Return at most `size` rows in host memory, with weights that make them stand for all.

        The choice is not random, and does not change when a column is shifted or rescaled.
        """


class MixtureRows(MixtureData, Protocol):
    """Rows in one array, which can also be answered for one by one."""

    def scores(self, gaussians: Gaussians, *, responsibilities: bool = False) -> Scores:
        """Score each row on the cells it has."""

    def imputed(self, gaussians: Gaussians) -> Floats:
        """Return the rows with each missing cell replaced by its conditional mean."""
