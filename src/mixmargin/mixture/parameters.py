"""A mixture's parameters, as the solvers hold them."""

from typing import NamedTuple, Self

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.moments import Gaussians, Moments, outer_squares


class Mixture(NamedTuple):
    """K weights, (K, d) means, and covariances of shape (K, d, d) or, if diagonal, (K, d)."""

    weights: Floats
    means: Floats
    covariances: Floats
    #: The same components in the form that the E step takes.
    gaussians: Gaussians

    @classmethod
    def of(cls, weights: Floats, means: Floats, covariances: Floats, whiteners: Floats) -> Self:
        """Return a mixture, given the inverse Cholesky factors of its covariances."""
        return cls(weights, means, covariances, Gaussians.weighted(np.log(weights), means, whiteners))

    def take(self, components: Integers) -> "Mixture":
        """Return the components in another order."""
        gaussians = Gaussians(*(field[components] for field in self.gaussians))
        return Mixture(self.weights[components], gaussians.means, self.covariances[components], gaussians)

    def as_moments(self) -> Moments:
        """Return the moments of rows that follow this mixture exactly."""
        return Moments(self.weights, self.means, self.covariances)


def draw(
    weights: Floats, gaussians: Gaussians, n: int, random: np.random.Generator
) -> tuple[Floats, Integers]:
    """Return random rows, grouped by component, and the component of each."""
    _, means, whiteners = gaussians
    counts = random.multinomial(n, weights / weights.sum())
    X = random.standard_normal((n, means.shape[1]))
    for block, mean, W in zip(np.split(X, counts.cumsum()[:-1]), means, whiteners, strict=True):
        block[:] = mean + (block / W if W.ndim == 1 else block @ np.linalg.inv(W.T))
    return X, np.repeat(np.arange(len(means)), counts)


def join(*parts: Moments) -> Moments:
    """Return the components of all the parts, in order."""
    return Moments(
        np.concatenate([part.counts for part in parts]),
        np.concatenate([part.means for part in parts]),
        np.concatenate([part.covariances for part in parts]),
    )


def average(shares: Floats, values: Floats) -> Floats:
    """Return the weighted average over components, keeping their axis."""
    flat = (shares / sum(shares.tolist())).dot(values.reshape(len(values), -1))
    return flat.reshape(1, *values.shape[1:])


def overall_covariance(moments: Moments) -> Floats:
    """Return the covariance of all components together, in their layout."""
    counts, means, covariances = moments[:3]
    return average(counts, covariances + outer_squares(means - average(counts, means), covariances))
