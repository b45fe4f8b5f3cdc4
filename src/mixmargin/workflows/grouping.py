"""Choosing the mixture whose components are a table's groups.

BIC finds the best density, and spends several Gaussians on one group that is skewed or has heavy
tails. Two normal densities of one shape have a single peak, whatever their weights, when their means
lie within two standard deviations of each other. Components that close are taken as one group.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.moments import Moments, as_matrices
from mixmargin.mixture import GaussianMixture, GaussianMixtureSearch
from mixmargin.mixture.layouts import from_public
from mixmargin.workflows.job import Measurements

_ONE_PEAK = 2.0
#: In a wide table, sizes beyond the first few are tried up to here, and in the leading shape alone.
_MOST_WIDE_COMPONENTS = 20


@dataclass(frozen=True)
class Grouping:
    """A mixture of all rows, and the search behind it.

    `is_one_peak` tells that all its components run together; they are then kept, as the only division
    that the table offers.
    """

    search: GaussianMixtureSearch
    mixture: GaussianMixture
    is_one_peak: bool = False


def find_groups(data: Measurements, k: int | None, seed: int) -> Grouping:
    """Choose the shape, and the size unless it is given, on a sample; then fit all rows."""
    sample = data.sample(seed)
    search = _search(data, data.values[sample], k, seed)
    best, is_one_peak = search.best_estimator_, False
    if k is None:
        shape = "full" if "full" in data.shapes else "diag"
        groups = _merge_close(_moments(best, shape))
        is_one_peak = len(groups.counts) == 1 < best.n_components
        if 1 < len(groups.counts) < best.n_components:
            merged = GaussianMixture.from_parameters(*groups[:3], shape).fit(data.values)
            if not merged.diagnostics_.collapsed:
                return Grouping(search, merged)
    if len(sample) < len(data.values):
        parameters = best.weights_, best.means_, best.covariances_, best.covariance_type
        best = GaussianMixture.from_parameters(*parameters).fit(data.values)
    return Grouping(search, best, is_one_peak)


def _search(data: Measurements, rows: Floats, k: int | None, seed: int) -> GaussianMixtureSearch:
    def search(sizes: Any, shapes: list[str]) -> GaussianMixtureSearch:
        return GaussianMixtureSearch(sizes, covariance_types=shapes, random_state=seed).fit(rows)

    first = search(k or data.sizes, data.shapes)
    best = first.best_estimator_
    if k is None and data.sizes and best.n_components == data.sizes[-1]:
        further = search(range(best.n_components, _MOST_WIDE_COMPONENTS + 1), [best.covariance_type])
        if further.best_score_ < first.best_score_ and not further.best_estimator_.diagnostics_.collapsed:
            return further
    return first


def _moments(mixture: GaussianMixture, shape: str) -> Moments:
    spreads = from_public(
        mixture.covariances_, "covariances_", mixture.covariance_type, *mixture.means_.shape
    )
    return Moments(mixture.weights_, mixture.means_, as_matrices(spreads) if shape == "full" else spreads)


def _merge_close(parts: Moments) -> Moments:
    """Replace the closest two components by one with their mean and covariance, while any are close."""
    while len(parts.counts) > 1:
        first, second = np.triu_indices(len(parts.counts), 1)
        steps = parts.means[first] - parts.means[second]
        pooled = (parts.covariances[first] + parts.covariances[second]) / 2
        slopes = steps / pooled if pooled.ndim == 2 else np.linalg.solve(pooled, steps[..., None])[..., 0]
        squared_distances = np.vecdot(steps, slopes)
        if squared_distances.min() > _ONE_PEAK**2:
            break
        kept, gone = (int(side[squared_distances.argmin()]) for side in (first, second))
        joined = parts.take([kept]).merge(parts.take([gone]))
        parts = parts.take([number for number in range(len(parts.counts)) if number != gone])
        parts.counts[kept], parts.means[kept], parts.covariances[kept] = (field[0] for field in joined[:3])
    return parts
