"""Reading where k-means or EM starts: from centres, from a mixture's parameters, or from responsibilities."""

from typing import Any

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends import cluster_rows, open_device
from mixmargin.backends.moments import as_matrices
from mixmargin.explain import inputs
from mixmargin.explain.exact import Numbers, floats
from mixmargin.mixture import layouts
from mixmargin.mixture.kmeans import kmeans_plusplus, working_sample
from mixmargin.mixture.parameters import Mixture
from mixmargin.mixture.updates import weigh_responsibilities
from mixmargin.parameters import check_integer

#: Weights that were rounded, as thirds are to 0.333, may miss a sum of 1 by this much.
_ROUNDED = 0.011


def read_start(points: Numbers, centres: Any, count: int | None, name: str) -> Numbers:
    """Return the given centres or, without any, the `count` points that k-means++ picks."""
    if centres is not None:
        start = inputs.read_points(centres, name, points.shape[1], "clusters")
        if count not in (None, len(start)):
            raise ValueError(f"{count} clusters were asked for, but {len(start)} {name} were given")
        return start
    if count is None:
        raise ValueError(f"give the starting {name}, or the number of clusters")
    inputs.require_small(check_integer("the number of clusters", count, at_least=1), "clusters")
    if count > (distinct := len(np.unique(floats(points), axis=0))):
        raise ValueError(f"{count} clusters need as many distinct points, but there are only {distinct}")
    random = np.random.default_rng(0)
    with open_device("cpu", 1) as team:
        seeds = kmeans_plusplus(
            working_sample(cluster_rows(floats(points), None, team), count, random), count, random
        )
    return points[np.sort(np.square(floats(points)[:, None] - seeds).sum(axis=2).argmin(axis=0))]


def read_mixture(means: Numbers, variances: Any, covariances: Any, weights: Any, kind: str) -> Mixture:
    """Return the starting mixture. Weights are equal and covariances the identity unless they are given."""
    K, d = means.shape
    shares = (
        np.full(K, 1 / K)
        if weights is None
        else floats(inputs.read_vector(weights, "weights", K, "component"))
    )
    if shares.min() <= 0 or abs(shares.sum() - 1) > _ROUNDED:
        raise ValueError(f"weights must be positive and add up to 1, got {shares.tolist()}")
    given = inputs.one_of(variances=variances, covariances=covariances)
    spreads = floats(inputs.read_array(1 if given is None else given, "variances"))
    if spreads.shape == (d, d) and (kind == "tied" or (kind == "full" and covariances is not None)):
        spreads = spreads[None]  # One matrix for all, even where it could be a row of variances for each.
    matrices = _one_matrix_each(spreads, K, d)
    if not np.allclose(matrices, matrices.mT, rtol=1e-12, atol=0) or np.linalg.eigvalsh(matrices).min() <= 0:
        raise ValueError(
            "variances must be positive, and covariance matrices symmetric and positive definite"
        )
    public = layouts.to_public(matrices if kind in ("full", "tied") else matrices.diagonal(0, 1, 2), kind)
    stored, whiteners = layouts.check_positive(public, "covariances", kind, K, d)
    if (as_matrices(stored) != matrices).any():
        raise ValueError(f"the starting covariances are not of the type {kind!r}")
    return Mixture.of(shares / shares.sum(), floats(means), stored, whiteners)


def _one_matrix_each(spreads: Floats, K: int, d: int) -> Floats:
    """Return one matrix for each component, from variances or matrices for each or for all."""
    if spreads.shape in ((1,), (K,)):
        return np.broadcast_to(spreads, K)[:, None, None] * np.eye(d)
    if spreads.shape == (K, d):
        return as_matrices(spreads)
    if spreads.shape in ((d, d), (1, d, d), (K, d, d)):
        return np.broadcast_to(spreads, (K, d, d)).copy()
    raise ValueError(
        f"the variances have shape {spreads.shape}; for {K} components in {d} dimensions give one number for "
        f"each, a row of {d} for each, or a {d} x {d} matrix for each"
    )


def read_responsibilities(values: Any, n: int) -> Floats:
    """Return a row for each point. One number for each is the first of two components' share."""
    shares = inputs.read_array(values, "responsibilities")
    shares = np.column_stack([shares, 1 - shares]) if shares.shape == (n,) else shares
    if shares.ndim != 2 or len(shares) != n:
        raise ValueError(
            f"responsibilities need a row for each of the {n} points, but have shape {shares.shape}"
        )
    inputs.require_small(shares.shape[1], "clusters")
    return weigh_responsibilities(floats(shares), None, *shares.shape)
