"""The mixtures of some columns: ignoring the others, or given their values."""

import numpy as np
from scipy.special import softmax

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.moments import Moments, diagonals

#: The squares of more deviations than this overflow.
_FARTHEST = 1e150


def marginal(mixture: Moments, columns: Integers) -> Moments:
    """Return the distribution of these columns, in this order."""
    weights, means, covariances = mixture[:3]
    kept = covariances[:, columns]
    return Moments(weights, means[:, columns], kept if kept.ndim == 2 else kept[:, :, columns])


def conditional(mixture: Moments, known: Integers, values: Floats, rest: Integers) -> Moments:
    """Return the distribution of the `rest` of the columns, given the values of the `known` ones.

    With the known columns first, the Cholesky factor is [[A, 0], [B, D]]. For z = A^-1 (values - mean),
    the rest have their mean moved by B z and the covariance D D'.
    """
    weights, means, covariances = marginal(mixture, np.concatenate([known, rest]))[:3]
    m = len(known)
    offsets, means = values - means[:, :m], means[:, m:]
    widths: Floats
    z: Floats
    if covariances.ndim == 2:
        widths = np.sqrt(covariances[:, :m])
        z, covariances = offsets / widths, covariances[:, m:]
    else:
        factors = np.linalg.cholesky(covariances)
        A, B, D = factors[:, :m, :m], factors[:, m:, :m], factors[:, m:, m:]
        widths = diagonals(A)
        z = np.linalg.solve(A / widths[:, :, None], (offsets / widths)[:, :, None])[:, :, 0]
        means, covariances = means + (B @ z[:, :, None])[:, :, 0], D @ D.mT
    if np.abs(z).max(axis=1, initial=0).min() > _FARTHEST:
        raise ValueError(f"the values {values.tolist()} lie too far from every component to weigh them")
    squares = z.clip(-_FARTHEST, _FARTHEST) ** 2
    return Moments(softmax(np.log(weights) - (np.log(widths) + squares / 2).sum(axis=1)), means, covariances)
