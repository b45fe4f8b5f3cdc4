"""Slow, obvious references for Gaussian mixtures, and data to try them on."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

SKLEARN_TYPES = ["full", "tied", "diag", "spherical"]
MCLUST_TYPES = "EII VII EEI VEI EVI VVI EEE VEE EVE VVE EEV VEV EVV VVV".split()  # noqa: SIM905


def blobs(centers, size, seed=0):
    """Return `size` unit-variance rows around each center, and their group numbers."""
    centers = np.asarray(centers, dtype=float)
    y = np.repeat(np.arange(len(centers)), size)
    return centers[y] + np.random.RandomState(seed).randn(len(y), centers.shape[1]), y


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


def random_mixture(rng, K, d, spread=2.0):
    roots = np.eye(d) + rng.normal(size=(K, d, d)) * 0.5 / d**0.5
    covariances = roots @ roots.mT + 0.1 * np.eye(d)
    return rng.dirichlet(np.full(K, 8.0)), spread * rng.normal(size=(K, d)), covariances


def draw(rng, n, weights, means, covariances):
    labels = rng.choice(len(weights), n, p=weights)
    noise = rng.normal(size=(n, means.shape[1], 1))
    return means[labels] + (np.linalg.cholesky(covariances)[labels] @ noise)[:, :, 0]


def random_rows(seed, n, K, d, spread=2.0):
    rng = np.random.default_rng(seed)
    return draw(rng, n, *random_mixture(rng, K, d, spread))


def with_gaps(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def matrices_of(model, attribute="covariances_"):
    """Return a fitted model's covariances as K whole matrices."""
    values, (K, d) = getattr(model, attribute), model.means_.shape
    if model.covariance_type in ("diag", "spherical"):
        return values.reshape(K, -1, 1) * np.eye(d)
    return np.broadcast_to(values, (K, d, d))


def expect(X, weights, means, covariances):
    """Return log densities, responsibilities, completed rows (n, K, d) and their covariances."""
    (n, d), K = X.shape, len(weights)
    joint, filled, spreads = np.zeros((n, K)), np.zeros((n, K, d)), np.zeros((n, K, d, d))
    patterns, which = np.unique(np.isnan(X), axis=0, return_inverse=True)
    for number, gone in enumerate(patterns):
        rows, seen = np.flatnonzero(which == number), ~gone
        for k, (mean, C) in enumerate(zip(means, covariances, strict=True)):
            offsets, inner = X[rows][:, seen] - mean[seen], C[np.ix_(seen, seen)]
            joint[rows, k] = np.log(weights[k])
            if seen.any():
                joint[rows, k] += multivariate_normal(cov=inner).logpdf(offsets)
            slope = np.linalg.solve(inner, C[seen])
            filled[rows, k] = mean + offsets @ slope
            spreads[rows, k] = C - C[:, seen] @ slope
    log_densities = logsumexp(joint, axis=1)
    return log_densities, np.exp(joint - log_densities[:, None]), filled, spreads


def moments(X, row_weights, weights, means, covariances):
    """Return each component's count, mean and covariance after an E step."""
    _, responsibilities, filled, spreads = expect(X, weights, means, covariances)
    shares = responsibilities * row_weights[:, None]
    counts = shares.sum(axis=0)
    centres = np.einsum("nk,nkd->kd", shares, filled) / counts[:, None]
    Y = filled - centres
    scatters = np.einsum("nk,nkij->kij", shares, Y[..., :, None] * Y[..., None, :] + spreads)
    return counts, centres, scatters / counts[:, None, None]
