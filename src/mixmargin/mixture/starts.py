"""First guesses, each as the moments of some sharing of the rows among K components."""

from collections.abc import Iterator
from itertools import chain, cycle

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends import ClusterSample, MixtureData, cluster_sample
from mixmargin.backends.moments import EMPTY_SHARE, Gaussians, Moments, per_component
from mixmargin.mixture.kmeans import kmeans_plusplus
from mixmargin.mixture.kmeans.breathing import breathe, settle
from mixmargin.mixture.parameters import average, overall_covariance
from mixmargin.mixture.workspace import Sample, Workspace

#: Spheres this many times narrower than the unit of distance give each row to its nearest centre.
_SHARPNESS = 1e9
#: Sphering divides by no correlation eigenvalue below this, so that it does not blow up rounding.
_LEAST_EIGENVALUE = 1e-6
#: Beyond this many columns, sphering leaves k-means little but noise, and standardising inflates the
#: columns that are nearly constant. Dividing by the range does neither (Milligan and Cooper 1988).
_WIDE = 32
#: Up to this many centres, restarts find what breathing would.
_FEW = 6
_EFFORTS = ("k-means++", "kmeans", "breathing kmeans")


def moments_from(X: Floats, shares: Floats, *, full: bool) -> Moments:
    """Return the moments of complete rows, given each one's weighted responsibilities."""
    counts = shares.sum(axis=0) + EMPTY_SHARE * shares.sum()
    means = X[0] + shares.T @ (X - X[0]) / counts[:, None]
    covariances = []
    for k, mean in enumerate(means):
        Y = (X - mean) * np.sqrt(shares[:, k, None] / counts[k])
        covariances.append(Y.T @ Y if full else np.einsum("ij,ij->j", Y, Y))
    return Moments(counts, means, np.array(covariances))


def nearest(data: MixtureData, centres: Floats, metric: Floats, *, full: bool) -> Moments:
    """Give each row to the nearest centre, after multiplying by a diagonal or lower triangular metric."""
    whiteners = np.repeat(_SHARPNESS * metric[None], len(centres), axis=0)
    spheres = Gaussians(np.zeros(len(centres)), np.ascontiguousarray(centres), whiteners)
    return Moments(*data.expected_moments(spheres, full=full)[:3])


def whole(space: Workspace, *, full: bool) -> Moments:
    """Return all rows as one component. Missing cells take their column's mean and variance."""
    means, variances = space.data.column_moments()
    if not full:
        return Moments(np.array([space.data.total_weight]), means[None].copy(), variances[None].copy())
    independent = Gaussians(np.zeros(1), means[None].copy(), 1 / np.sqrt(np.maximum(variances, 1e-300))[None])
    return Moments(*space.data.expected_moments(independent, full=True)[:3])


def temper(moments: Moments, n_rows: int) -> Moments:
    """Blend one typical row's worth of spread into each component, so that none starts collapsed."""
    counts, means, covariances = moments[:3]
    row = counts.sum() / n_rows
    own = per_component(counts / (counts + row), covariances)
    pooled = average(counts, covariances)
    if pooled.ndim == 2 and not pooled.min() > 0:
        pooled = np.where(pooled > 0, pooled, overall_covariance(moments))
    return Moments(np.maximum(counts, row / 2), means, own * covariances + (1 - own) * pooled)


def _centred(sample: Sample, origin: Floats) -> Floats:
    """Return the rows about the origin, with missing cells on it."""
    offsets = sample.X - origin
    return np.nan_to_num(offsets, copy=False) if sample.data.has_gaps else offsets


class Seeder:
    """Draws k-means starts from a sample, measuring distance in one way."""

    def __init__(self, space: Workspace, sample: Sample, metric: Floats) -> None:
        self._origin, self._signs, self.metric = space.data.column_moments()[0], space.signs, metric
        centred = _centred(sample, self._origin)
        Z = centred * metric if metric.ndim == 1 else centred @ metric.T
        self._rows: ClusterSample = cluster_sample(Z * self._signs, sample.weights, sample.team)

    def centres(self, K: int, random: np.random.Generator, effort: int = 1) -> Floats:
        """Return centres by k-means++ (effort 0), then Lloyd's steps (1), then breathing (2)."""
        centres = kmeans_plusplus(self._rows, K, random)
        if effort > 0:
            solution = settle(self._rows, centres)
            centres = (breathe(self._rows, solution, random) if effort > 1 else solution).centres
        centres = centres * self._signs
        if self.metric.ndim == 1:
            return self._origin + centres / self.metric
        return self._origin + np.linalg.solve(self.metric, centres.T).T


def sphering(sample: Sample, origin: Floats, scales: Floats) -> Floats:
    """Return the lower triangular metric in which the rows are uncorrelated."""
    Z = _centred(sample, origin) / scales
    correlations = Z.T * (sample.weights / sample.weights.sum()) @ Z
    return np.linalg.inv(np.linalg.cholesky(correlations + _LEAST_EIGENVALUE * np.eye(len(scales)))) / scales


def automatic_starts(
    space: Workspace, sample: Sample, K: int, random: np.random.Generator, *, full: bool, follows_units: bool
) -> Iterator[tuple[str, Moments]]:
    """Yield starts of several kinds in turn, since each kind has data on which it always goes wrong."""
    origin, scales = space.data.column_moments()[0], space.scales
    seeders: dict[str, Seeder] = {}
    wide = len(scales) > _WIDE

    def metric_of(units: str) -> Floats:
        if units == "sphered":
            return sphering(sample, origin, scales)
        if units == "stretched":
            return np.exp(random.standard_normal(len(scales))) / scales
        if units == "ranged":
            return 1 / np.fmax(np.fmax.reduce(sample.X) - np.fmin.reduce(sample.X), scales)
        return np.full(len(scales), 1 / scales.max()) if units == "raw" else 1 / scales

    # Raw units would make the fit depend on them, which only some structures do anyway.
    own = "raw" if not follows_units else "ranged" if wide else "standardised"
    other = "ranged" if wide else "sphered"
    kinds = [(other, 1), ("stretched", 1), ("standardised", 1), (own, 0), ("stretched", 0), (other, 0)]
    for units, effort in chain([(own, 2 if K > _FEW else 1)], cycle(kinds)):
        if units not in seeders or units == "stretched":
            seeders[units] = Seeder(space, sample, metric_of(units))
        centres = seeders[units].centres(K, random, effort)
        moments = nearest(sample.data, centres, seeders[units].metric, full=full)
        yield f"{_EFFORTS[effort]}, {units}", temper(moments, sample.data.n_rows)
