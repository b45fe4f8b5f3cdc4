"""The M step of variational Bayes for a Gaussian mixture (Bishop 2006, section 10.2).

The weights have a Dirichlet prior, or the stick-breaking one of a Dirichlet process (Blei and Jordan
2006). Each mean and precision has a normal-Wishart prior. The E step is the usual one with other
constants, so it runs on the same pass. Conventions and the bound, less its constants, are scikit-learn's.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammaln

from mixmargin.arrays import Floats
from mixmargin.backends.moments import Gaussians, Moments, diagonals, outer_squares, per_component
from mixmargin.mixture.floor import Floor
from mixmargin.mixture.structures import Structure


class Prior(NamedTuple):
    """The hyperparameters. `covariance` is one matrix in the solvers' layout."""

    stick_breaking: bool
    concentration: float
    mean_precision: float
    mean: Floats
    degrees_of_freedom: float
    covariance: Floats


class Posterior(NamedTuple):
    """The variational posterior, and the moments that it follows from."""

    weights: Floats
    means: Floats
    covariances: Floats
    gaussians: Gaussians
    #: The Dirichlet's parameters, of shape (K,), or those of each stick's beta distribution, (2, K).
    concentration: Floats
    mean_precision: Floats
    degrees_of_freedom: Floats
    moments: Moments


def expected_log_weights(concentration: Floats, mean_precision: Floats, freedom: Floats, d: int) -> Floats:
    """Return what multiplies each normal density in the E step, as a logarithm."""
    if concentration.ndim == 1:
        log_weights = digamma(concentration) - digamma(concentration.sum())
    else:
        taken, left = digamma(concentration) - digamma(concentration.sum(axis=0))
        log_weights = taken + np.concatenate([[0], left[:-1].cumsum()])
    log_det = digamma((freedom - np.arange(d)[:, None]) / 2).sum(axis=0) + d * np.log(2 / freedom)
    return log_weights + (log_det - d / mean_precision) / 2


def _hidden_entropy(moments: Moments, gaussians: Gaussians) -> float:
    """Return the entropy of the labels and the missing cells together, after an E step from `gaussians`.

    It is the log-likelihood of what was seen, less the expected log-likelihood of the completed rows.
    """
    log_peaks, means, W = gaussians
    scatters = moments.covariances + outer_squares(moments.means - means, moments.covariances)
    distances = (W * scatters * W).sum(axis=1) if W.ndim == 2 else (W @ scatters * W).sum(axis=(1, 2))
    return moments.log_likelihood - float(moments.counts @ (log_peaks - distances / 2))


class VariationalBayes:
    """Turns moments into the posterior that raises the evidence bound most."""

    pooled = False

    def __init__(self, structure: Structure, floor: Floor, prior: Prior, *, gaps: bool) -> None:
        self.structure, self.prior, self.full, self._gaps = structure, prior, structure.full, gaps
        self.floor = floor.level() if structure.shape == "I" else floor

    def maximize(self, moments: Moments, previous: Posterior | None = None) -> Posterior:
        """Take the M step."""
        if self._gaps and previous is not None:
            moments = moments._replace(entropy=_hidden_entropy(moments, previous.gaussians))
        prior, (counts, centres, scatters) = self.prior, moments[:3]
        K, d = centres.shape
        mean_precision, offsets = prior.mean_precision + counts, centres - prior.mean
        pull = per_component(prior.mean_precision / mean_precision, scatters)
        spreads = self.floor.add_ridge(scatters) + pull * outer_squares(offsets, scatters)
        # Tied components each take an equal share of the rows, and of their total spread.
        shares = np.full(K, counts.mean()) if self.structure.volume == "E" else counts
        spreads = per_component(shares, scatters) * self.structure.estimate(counts, spreads, None)
        freedom = prior.degrees_of_freedom + shares
        covariances, whiteners = self.floor.lift(
            (prior.covariance + spreads) / per_component(freedom, scatters)
        )
        means = centres - pull.reshape(K, 1) * offsets

        if prior.stick_breaking:
            later = np.concatenate([counts[:0:-1].cumsum()[::-1], [0]])
            concentration = np.array([1 + counts, prior.concentration + later])
            taken, left = concentration / concentration.sum(axis=0)
            weights = taken * np.concatenate([[1], left[:-1].cumprod()])
        else:
            weights = concentration = prior.concentration + counts
        log_weights = expected_log_weights(concentration, mean_precision, freedom, d)
        return Posterior(
            weights / weights.sum(), means, covariances, Gaussians.weighted(log_weights, means, whiteners),
            concentration, mean_precision, freedom, moments,
        )  # fmt: skip

    def summarise(self, mixture: Posterior) -> Moments:
        """Return moments on which the M step gives this posterior."""
        return mixture.moments

    def objective(self, moments: Moments, updated: Posterior) -> float:
        """Return the bound after the M step: the entropy of what is hidden, and the log normalisers."""
        freedom, concentration, d = updated.degrees_of_freedom, updated.concentration, updated.means.shape[1]
        log_dets = np.log(diagonals(updated.gaussians.whiteners)).sum(axis=1) + d / 2 * np.log(2 / freedom)
        wisharts = freedom @ log_dets + gammaln((freedom - np.arange(d)[:, None]) / 2).sum()
        if self.prior.stick_breaking:
            weights = betaln(*concentration).sum()
        else:
            weights = gammaln(concentration).sum() - gammaln(concentration.sum())
        return float(
            updated.moments.entropy + wisharts + weights - d / 2 * np.log(updated.mean_precision).sum()
        )
