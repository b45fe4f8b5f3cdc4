"""The M step of maximum likelihood, for any covariance structure and with any parameters held fixed."""

from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.ascent import Averaging
from mixmargin.backends.moments import Moments, outer_squares
from mixmargin.mixture.floor import Floor
from mixmargin.mixture.parameters import Mixture
from mixmargin.mixture.structures import Structure


class Given(NamedTuple):
    """Parameters that do not come from the data. Covariances come with their whiteners."""

    weights: Floats | None = None
    means: Floats | None = None
    covariances: tuple[Floats, Floats] | None = None

    @classmethod
    def all_of(cls, mixture: Mixture) -> "Given":
        """Return all of a mixture's parameters."""
        return cls(mixture.weights, mixture.means, (mixture.covariances, mixture.gaussians.whiteners))

    def any(self) -> bool:
        """Tell whether any parameter is given."""
        return any(value is not None for value in self)

    def complete(self) -> Mixture | None:
        """Return the mixture, if every parameter is given."""
        if self.weights is None or self.means is None or self.covariances is None:
            return None
        return Mixture.of(self.weights, self.means, *self.covariances)

    def override(self, mixture: Mixture) -> Mixture:
        """Return the mixture with these parameters in place of its own."""
        return Mixture.of(
            mixture.weights if self.weights is None else self.weights,
            mixture.means if self.means is None else self.means,
            *(self.covariances or (mixture.covariances, mixture.gaussians.whiteners)),
        )


class MaximumLikelihood:
    """Turns moments into the likeliest mixture of a structure, above a floor."""

    def __init__(self, structure: Structure, floor: Floor, fixed: Given | None = None) -> None:
        self.structure, self.fixed, self.full = structure, fixed or Given(), structure.full
        self.floor = floor.level() if structure.shape == "I" else floor
        self.pooled = structure.linear and structure.volume == "E" and self.fixed.covariances is None
        #: The M step as a back end can take it, if it only averages.
        self.averaging = None
        if structure.linear and not self.fixed.any():
            spherical, floor = structure.shape == "I", self.floor
            ridge = np.zeros(len(floor.variances)) + floor.ridge
            self.averaging = Averaging(spherical, self.pooled, ridge, floor.variances)

    def for_search(self) -> "MaximumLikelihood":
        """Return a model whose steps stay cheap where components collapse, as many do in a search."""
        is_dear = self.averaging and self.full
        return MaximumLikelihood(self.structure, self.floor.as_ridge()) if is_dear else self

    def from_search(self, mixture: Mixture) -> Mixture:
        """Put a fit of `for_search` on the floor. On its ridge, a flat direction's likelihood is blurred."""
        if not (self.averaging and self.full and self.floor.count_pinned(mixture.covariances).any()):
            return mixture
        return self.maximize(self.for_search().summarise(mixture))

    def maximize(self, moments: Moments, previous: Mixture | None = None) -> Mixture:
        """Take the M step. Structures without a closed form start from the `previous` mixture."""
        if self.averaging and (parameters := self.averaging.step(moments)):
            return Mixture(*parameters)
        counts, means, scatters = moments.counts, moments.means, moments.covariances
        weights = counts / np.add.reduce(counts) if self.fixed.weights is None else self.fixed.weights
        if self.fixed.means is not None:
            means, scatters = self.fixed.means, scatters + outer_squares(means - self.fixed.means, scatters)
        return Mixture.of(weights, means, *(self.fixed.covariances or self._fit(counts, scatters, previous)))

    def summarise(self, mixture: Mixture) -> Moments:
        """Return moments on which the M step gives this mixture."""
        return Moments(mixture.weights, mixture.means, self.floor.add_ridge(mixture.covariances, times=-1))

    def objective(self, moments: Moments, updated: Mixture) -> float:
        """Return what EM raises: the log-likelihood of the mixture that gave the moments."""
        return moments.log_likelihood

    def _fit(self, counts: Floats, scatters: Floats, previous: Mixture | None) -> tuple[Floats, Floats]:
        scatters = self.floor.add_ridge(scatters)
        if not self.structure.linear:
            scatters, _ = self.floor.lift(scatters)
        estimate = self.structure.estimate(counts, scatters, previous and previous.covariances)
        covariances, whiteners = self.floor.lift(estimate)
        if len(covariances) < len(counts):
            return covariances.repeat(len(counts), axis=0), whiteners.repeat(len(counts), axis=0)
        return covariances, whiteners
