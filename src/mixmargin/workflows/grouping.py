"""Choosing the mixture whose components are a table's groups.

BIC finds the best density, and spends several Gaussians on one group that is not bell-shaped.

A flat group is tiled with them. Over the rows of a Gaussian in d columns the log density has variance
d / 2, and over those of a uniform group at most d / 5, however coarse the tiling. Touching components
are taken as one group if their rows are that level, and more so than rows drawn from the mixture.

A skewed or heavy-tailed group gets them on top of each other. Two normal densities of one shape have a
single peak, whatever their weights, when their means lie within two standard deviations of each other.
Components that close are taken as one group too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from mixmargin.arrays import Floats, Integers, index_pairs
from mixmargin.backends.moments import Moments, as_matrices
from mixmargin.mixture import GaussianMixture, GaussianMixtureSearch
from mixmargin.mixture.layouts import from_public
from mixmargin.mixture.strays import HANDFUL
from mixmargin.workflows.measurements import Measurements

_ONE_PEAK = 2.0
#: The halves of a uniform group lie sqrt(12) standard deviations apart.
_TOUCHING = 3.8
#: The variance of the log density, per column, below which rows are level.
_LEVEL = 0.23
#: A row of true Gaussians can be level too, but then its rows vary more than this part of what drawn ones do.
_UNLIKE_DRAWN = 0.75
_DRAWN_ROWS = 5000
#: A value is a pile if it has this share of its column, and this many times the rows of any other.
_PILE_SHARE, _PILE_RATIO = 0.1, 5
#: A pile is spread over this part of its column's standard deviation.
_PILE_WIDTH = 0.1
#: Sizes beyond the first few take most of a search's time, so they get the leading shape and fewer rows.
_FIRST_SIZES, _FURTHER_ROWS = 9, 5000
_MOST_WIDE_COMPONENTS = 20


@dataclass(frozen=True)
class Grouping:
    """A mixture of all rows, and the search on `n_searched` of them that is behind it.

    `n_candidates` also counts those of a second search, whichever of the two won.
    `is_one_peak` tells that all its components run together; they are then kept, as the only division
    that the table offers.
    """

    search: GaussianMixtureSearch
    mixture: GaussianMixture
    n_searched: int
    n_candidates: int
    is_one_peak: bool = False


@dataclass(frozen=True, eq=False)
class Piles:
    """The values that fill much of a column, as the zeros among amounts do: by place, each with a width.

    A component of such rows would collapse. That leaves only the tied shape, which slices up the column.
    """

    found: dict[int, tuple[float, float]]

    @classmethod
    def of(cls, values: Floats) -> "Piles":
        """Find them."""
        found = {}
        for place, column in enumerate(values.T):
            known = column[~np.isnan(column)]
            distinct, counts = np.unique(known, return_counts=True)
            second, first = np.sort(np.r_[0, counts])[-2:]
            if len(counts) > HANDFUL and first >= max(_PILE_SHARE * len(known), _PILE_RATIO * second):
                found[place] = distinct[counts.argmax()], _PILE_WIDTH * known.std()
        return cls(found)

    def widen(self, values: Floats, random: np.random.Generator) -> Floats:
        """Return the rows with each pile spread over its width."""
        widened = values.copy() if self.found else values
        for place, (value, width) in self.found.items():
            pile = values[:, place] == value
            widened[pile, place] += random.normal(0, width, np.count_nonzero(pile))
        return widened


def find_groups(
    data: Measurements, k: int | None, seed: int, device: str, all_rows: Callable[[Piles], Any] | None = None
) -> Grouping:
    """Choose the shape, and the size unless it is given, on a sample; then fit all rows.

    If `data` is itself a sample, `all_rows` returns the rest with it.
    """
    piles, run = Piles.of(data.values), partial(_search, random_state=seed, device=device)
    values = piles.widen(data.values, np.random.default_rng(seed))
    sample = values[data.sample(seed)]

    def fit_all(*parameters: Any) -> GaussianMixture:
        start = GaussianMixture.from_parameters(*parameters, device=device)
        return start.fit(values if all_rows is None else all_rows(piles))

    search = run(sample, k or range(1, min(_FIRST_SIZES, len(sample) // 2) + 1), data.shapes)
    n_candidates = len(search.results_["bic"])
    if k is None and search.best_estimator_.n_components >= _FIRST_SIZES - 1:
        fewer = values[data.sample(seed, _FURTHER_ROWS)]
        sizes = data.sizes and range(_FIRST_SIZES - 1, _MOST_WIDE_COMPONENTS + 1)
        further = run(fewer, sizes, [search.best_estimator_.covariance_type])
        n_candidates += len(further.results_["bic"])
        is_better = further.best_score_ < search.best_estimator_.bic(fewer)
        if is_better and not further.best_estimator_.diagnostics_.collapsed:
            search, sample = further, fewer
    best, is_one_peak = search.best_estimator_, False
    if k is None:
        shape = "full" if "full" in data.shapes else "diag"
        pieces = _merge_flat(_moments(best, shape), best, sample)
        groups = _merge_close(pieces)
        is_one_peak = len(groups.counts) == 1 < len(pieces.counts)
        groups = pieces if is_one_peak else groups
        if len(groups.counts) < best.n_components:
            merged = fit_all(*groups[:3], shape)
            if not merged.diagnostics_.collapsed:
                return Grouping(search, merged, len(sample), n_candidates, is_one_peak)
    if len(sample) < len(values) or all_rows:
        best = fit_all(best.weights_, best.means_, best.covariances_, best.covariance_type)
    return Grouping(search, best, len(sample), n_candidates, is_one_peak)


def _search(
    rows: Floats, sizes: int | range | None, shapes: list[str], **options: Any
) -> GaussianMixtureSearch:
    return GaussianMixtureSearch(sizes, covariance_types=shapes, **options).fit(rows)


def _moments(mixture: GaussianMixture, shape: str) -> Moments:
    spreads = from_public(
        mixture.covariances_, "covariances_", mixture.covariance_type, *mixture.means_.shape
    )
    return Moments(mixture.weights_, mixture.means_, as_matrices(spreads) if shape == "full" else spreads)


def _distances(parts: Moments) -> Floats:
    """Return how many pooled standard deviations lie between each two means; infinity on the diagonal."""
    first, second = index_pairs(len(parts.counts))
    steps = parts.means[first] - parts.means[second]
    pooled = (parts.covariances[first] + parts.covariances[second]) / 2
    slopes = steps / pooled if pooled.ndim == 2 else np.linalg.solve(pooled, steps[..., None])[..., 0]
    distances = np.full((len(parts.counts),) * 2, np.inf)
    distances[first, second] = distances[second, first] = np.sqrt(np.vecdot(steps, slopes))
    return distances


def _joined(parts: Moments, sets: Integers) -> Moments:
    """Replace the components that have the same number in `sets` by one with their mean and covariance."""
    members = (np.flatnonzero(sets == number).tolist() for number in np.unique(sets))
    groups = [reduce(Moments.merge, (parts.take([member]) for member in each)) for each in members]
    counts, means, covariances = (np.concatenate([group[field] for group in groups]) for field in range(3))
    return Moments(counts, means, covariances)


def _merge_flat(parts: Moments, mixture: GaussianMixture, rows: Floats) -> Moments:
    """Join each set of touching components that is level and, unlike a ring, has rows at its centre."""
    samples = mixture.impute(rows), mixture.sample(_DRAWN_ROWS)[0]
    owners = [mixture.predict(each) for each in samples]
    heights = [mixture.score_samples(each) for each in samples]
    groups, sets = np.arange(len(parts.counts)), connected_components(_distances(parts) <= _TOUCHING)[1]
    for number, centre in enumerate(mixture.score_samples(_joined(parts, sets).means)):
        is_member = sets == number
        own, drawn = (height[is_member[owner]] for height, owner in zip(heights, owners, strict=True))
        is_filled = len(own) and len(drawn) and centre > own.mean() - 1
        if is_filled and own.var() < min(_LEVEL * rows.shape[1], _UNLIKE_DRAWN * drawn.var()):
            groups[is_member] = is_member.argmax()
    return _joined(parts, groups)


def _merge_close(parts: Moments) -> Moments:
    """Join the closest two components, while any are close."""
    while (distances := _distances(parts)).min() <= _ONE_PEAK:
        sets = np.arange(len(distances))
        kept, gone = divmod(distances.argmin(), len(distances))
        sets[gone] = kept
        parts = _joined(parts, sets)
    return parts
