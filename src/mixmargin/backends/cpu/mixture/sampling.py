"""Weighted samples that depend neither on the order of the rows nor on the units of the columns.

Rows are sorted along one direction in standard units and taken at even steps of their running
importance, which spreads the sample over the data. Far rows matter more (as in the lightweight
coresets of Bachem, Lucic and Krause 2018), so that a rare, distant group is not missed.
"""

import numpy as np

from mixmargin.arrays import Floats

_GOLDEN = (5**0.5 - 1) / 2
#: A skewness below this is taken for rounding.
_SYMMETRIC = 1e-6


def line_up(X: Floats, weights: Floats, means: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the rows in sampling order, their weights, and their importance per unit of weight."""
    Z = X - means
    Z /= np.sqrt(np.where(variances > 0, variances, 1))
    Z[np.isnan(Z)] = 0
    # Each column points towards its longer tail, so that even a change of sign changes nothing.
    signs = np.where(np.einsum("i,ij,ij,ij->j", weights, Z, Z, Z) < -_SYMMETRIC * weights.sum(), -1, 1)
    order = np.argsort(Z @ (signs * (0.5 + np.sqrt(np.arange(1, X.shape[1] + 1) * _GOLDEN) % 1)))
    importance = 1 + np.einsum("ij,ij->i", Z, Z) / X.shape[1]
    return X.take(order, axis=0), weights[order], importance[order]


def thin(X: Floats, weights: Floats, importance: Floats, size: int) -> tuple[Floats, Floats]:
    """Return at most `size` of the lined-up rows, with weights of the same total."""
    if len(X) <= size:
        return X, weights
    running = np.cumsum(weights * importance)
    steps = (np.arange(size) + _GOLDEN) * (running[-1] / size)
    chosen, times = np.unique(np.searchsorted(running, steps), return_counts=True)
    shares = times / importance[chosen]
    return X.take(chosen, axis=0), shares * (weights.sum() / shares.sum())
