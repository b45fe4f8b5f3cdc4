"""Moves between local optima: split a component that covers two groups, merge two that share one.

After Ueda, Nakano, Ghahramani and Hinton (2000). Moves are ranked by their effect on the likelihood of
a sample: what merging a pair loses, and what a split gains after a few steps with every component split.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mixmargin.arrays import Floats, Integers, index_pairs
from mixmargin.backends.moments import Gaussians, Moments, diagonals, outer_squares
from mixmargin.mixture.climb import Climb
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.parameters import Mixture, average, join
from mixmargin.mixture.starts import temper
from mixmargin.mixture.stopping import Goal
from mixmargin.mixture.workspace import Sample

#: Among more components than this, cuts at random find optima that the others miss.
_FEW = 3
#: The halves of a normal distribution have their means this many deviations from its own,
#: and two distinct groups about that many.
_HALF_MEAN, _MODE_MEAN = np.sqrt(2 / np.pi), 0.9
#: Steps in which the halves show what they gain.
_TRIAL_STEPS = 6
#: Up to this many columns, a diagonal model too is split along an oblique axis.
_OBLIQUE_COLUMNS = 64
_MOST_PAIRS = 24
#: A row strays if its log density is below the mean by this much, and so many of a Gaussian's deviations.
_STRAY_NATS, _STRAY_DEVIATIONS = 8, 4
_LEAST_STRAY_LOSS = 3e-4
#: Temporary arrays of this size stay in the cache, and need no fresh pages.
_BLOCK_CELLS = 1 << 15


class Merges(NamedTuple):
    """Pairs of components, and what replacing each pair by its union costs."""

    first: Integers
    second: Integers
    costs: Floats


class Splits(NamedTuple):
    """The two halves of each component, at k and K + k, and what each split is worth."""

    halves: Moments
    gains: Floats


def ways_for(K: int) -> tuple[str, ...]:
    """Return the ways to split: across the longest axis, by a column, into core and halo, or at random."""
    return ("longest", "column", "nested", "random")[: 3 + (K > _FEW)]


def rearrange(
    mixture: Mixture, merge: tuple[int, ...] = (), split: tuple[Splits, int] | None = None
) -> Moments:
    """Return the mixture's moments, with a pair merged and a component replaced by its halves."""
    (weights, means, covariances, _), K = mixture, len(mixture.weights)
    kept = [k for k in range(K) if k not in merge and not (split and k == split[1])]
    parts = [Moments(weights.take(kept), means.take(kept, axis=0), covariances.take(kept, axis=0))]
    if merge:
        one, other = (Moments(weights[k : k + 1], means[k : k + 1], covariances[k : k + 1]) for k in merge)
        parts.append(one.merge(other))
    if split:
        (halves, _), k = split
        counts = halves.counts[k::K]
        counts = counts * (weights[k] / (counts[0] + counts[1]))
        parts.append(Moments(counts, halves.means[k::K], halves.covariances[k::K]))
    return join(*parts)


def best_first(mixture: Mixture, merges: Merges, splits: Splits, odds: float) -> Iterator[Moments]:
    """Yield the moves that merge one pair and split a third component, the most promising first.

    EM wins back much of what a merge costs, so that may be up to `odds` times what the split gains.
    """
    worth = splits.gains - merges.costs[:, None]
    for position in np.argsort(-worth.round(9), axis=None, kind="stable").tolist():
        pair, k = divmod(position, len(splits.gains))
        merge = int(merges.first[pair]), int(merges.second[pair])
        if k not in merge and (odds == np.inf or merges.costs[pair] <= odds * splits.gains[k]):
            yield rearrange(mixture, merge, (splits, k))


def make_room(mixture: Mixture, merges: Merges, budget: float) -> Moments | None:
    """Merge the cheapest pair, unless that costs more than the budget."""
    pair = merges.costs.round(9).argmin()
    if merges.costs[pair] > budget:
        return None
    return rearrange(mixture, (int(merges.first[pair]), int(merges.second[pair])))


def halve(
    sample: Sample, mixture: Mixture, scales: Floats, random: np.random.Generator | None = None
) -> Splits:
    """Cut each component's rows across their longest axis, or a random one, with columns in `scales`.

    A negative scale turns its column round. The gains are the scatters along those axes.
    """
    full = mixture.covariances.ndim == 3
    moments = sample.data.expected_moments(mixture.gaussians, full=full or len(scales) <= _OBLIQUE_COLUMNS)
    counts, means, covariances = temper(moments, sample.data.n_rows)[:3]
    standard = covariances / outer_squares(scales[None], covariances)
    spreads, axes = np.linalg.eigh(standard) if standard.ndim == 3 else (standard, None)
    widths = np.sqrt(np.maximum(spreads, 0))
    if random is None:
        mix = np.eye(len(scales))[(widths / (widths.max() or 1)).round(9).argmax(axis=1)]
    else:
        mix = random.standard_normal(means.shape)
        mix /= np.linalg.norm(mix, axis=1, keepdims=True)
    shifts = mix * widths
    scatters = counts * (shifts * shifts).sum(axis=1)
    if axes is not None:
        # An eigenvector's sign is arbitrary, and rounding must not choose it.
        signs = np.where(np.sqrt(np.arange(1, len(scales) + 1)) @ axes < 0, -1, 1)
        shifts = (axes @ (signs * shifts)[:, :, None])[:, :, 0]
    moments = Moments(counts, means, covariances if full else diagonals(covariances))
    return Splits(_halves(moments, _HALF_MEAN * scales * shifts), scatters)


def _halves(moments: Moments, shifts: Floats) -> Moments:
    """Return two copies of each component, moved apart, that together have its mean and covariance."""
    counts, means, covariances = moments[:3]
    covariances = covariances - outer_squares(shifts, covariances)
    return join(*(Moments(counts / 2, means + side, covariances) for side in (-shifts, shifts)))


def _halve_by_column(sample: Sample, mixture: Mixture, signs: Floats) -> Moments:
    """Cut each component in the column in which it looks most like two groups.

    Kurtosis less squared skewness is at least 1, and is 1 only for two points (Pearson 1916).
    """
    full, K = mixture.covariances.ndim == 3, len(mixture.weights)
    moments = temper(sample.data.expected_moments(mixture.gaussians, full=full), sample.data.n_rows)
    labels = sample.data.scores(mixture.gaussians).labels
    widths = np.sqrt(np.maximum(diagonals(moments.covariances), 1e-300))
    Z = np.clip((sample.X - moments.means[labels]) / widths[labels], -1e3, 1e3)
    Z[np.isnan(Z)] = 0
    cells, squares = (labels[:, None] * Z.shape[1] + np.arange(Z.shape[1])).ravel(), Z * Z
    weighted, count = squares * sample.weights[:, None], np.bincount(labels, sample.weights, K)[:, None]
    second, third, fourth = (
        np.bincount(cells, powers.ravel(), widths.size).reshape(widths.shape)
        for powers in (weighted, weighted * Z, weighted * squares)
    )
    with np.errstate(all="ignore"):
        measure = count * (fourth - third * third / second) / (second * second)
    columns, components = np.fmin(measure, 1e9).clip(0).round(6).argmin(axis=1), np.arange(K)
    if full:
        shifts = moments.covariances[components, columns] / widths[components, columns, None]
    else:
        shifts = widths * (np.arange(Z.shape[1]) == columns[:, None])
    return _halves(moments, _MODE_MEAN * signs[columns, None] * shifts)


def try_splits(
    sample: Sample, model: MaximumLikelihood, mixture: Mixture, way: str, scales: Floats,
    random: np.random.Generator | None, *, ranked: bool = True,
) -> Splits:  # fmt: skip
    """Split every component and let the halves settle. If `ranked`, measure their gain over their union."""
    K, d = mixture.means.shape
    if way == "nested":
        weights, means, covariances, _ = mixture
        halves = join(*(Moments(weights, means, covariances * (1 + c / d**0.5)) for c in (-0.5, 0.5)))
    elif way == "column":
        halves = _halve_by_column(sample, mixture, np.sign(scales))
    else:
        halves = halve(sample, mixture, scales, random if way == "random" else None).halves
    step = Climb(sample.data, model, model.maximize(halves)).run(Goal(), _TRIAL_STEPS).step
    halves = temper(step.moments, sample.data.n_rows)
    first = np.arange(K)
    gains = _merge_losses(sample, model, model.maximize(halves), first, K + first) if ranked else np.zeros(K)
    return Splits(halves, gains)


def strays(sample: Sample, mixture: Mixture) -> tuple[Moments, float] | None:
    """Return a new component among rows that the mixture leaves unexplained, and about what they cost it.

    No cut through a component finds such a rare, distant group.
    """
    log_densities, shares = sample.data.scores(mixture.gaussians).log_densities, sample.weights
    shares = shares / shares.sum()
    usual = shares @ log_densities - _STRAY_NATS - _STRAY_DEVIATIONS * np.sqrt(sample.data.n_columns / 2)
    losses = shares * np.maximum(usual - log_densities, 0)
    if losses.sum() < _LEAST_STRAY_LOSS:
        return None
    row = int((losses / losses.max()).round(6).argmax())
    mean = np.where(np.isnan(sample.X[row]), average(mixture.weights, mixture.means), sample.X[row])
    return Moments(shares[[row]], mean, average(mixture.weights, mixture.covariances)), float(losses.sum())


def all_pairs(K: int) -> Merges:
    """Return every pair of K components, at no cost."""
    first, second = index_pairs(K)
    return Merges(first, second, np.zeros(len(first)))


def close_pairs(mixture: Mixture, count: int) -> Merges:
    """Return the pairs whose union is least wider than they are, column by column (Runnalls 2007)."""
    first, second = index_pairs(len(mixture.weights))
    parts = Moments(mixture.weights, mixture.means, diagonals(mixture.covariances))
    own, costs = parts.counts * np.log(parts.covariances).sum(axis=1), np.empty(len(first))
    for start in range(0, len(first), step := max(1, _BLOCK_CELLS // parts.means.shape[1])):
        i, j = first[start : start + step], second[start : start + step]
        unions = parts.take(i).merge(parts.take(j))
        costs[start : start + step] = unions.counts * np.log(unions.covariances).sum(axis=1) - own[i] - own[j]
    closest = np.argsort(costs.round(9), kind="stable")[:count]
    return Merges(first[closest], second[closest], costs[closest] / 2)


def cheap_merges(sample: Sample, model: MaximumLikelihood, mixture: Mixture) -> Merges:
    """Return close pairs, with the log-likelihood per unit of weight that merging each would lose."""
    first, second, _ = close_pairs(mixture, min(2 * len(mixture.weights), _MOST_PAIRS))
    return Merges(first, second, _merge_losses(sample, model, mixture, first, second))


def _merge_losses(
    sample: Sample, model: MaximumLikelihood, mixture: Mixture, first: Integers, second: Integers
) -> Floats:
    parts, K = mixture.as_moments(), len(mixture.weights)
    counts, means, covariances = parts.take(first).merge(parts.take(second))[:3]
    unions = Mixture.of(counts, means, *model.floor.lift(covariances))
    both = Gaussians(*map(np.concatenate, zip(mixture.gaussians, unions.gaussians, strict=True)))
    losses = np.zeros(len(first))
    for weights, data in sample.blocks(max(256, _BLOCK_CELLS // len(both.means))):
        # Responsibilities are densities, but for a factor per row that cancels.
        densities = np.ascontiguousarray(data.scores(both, responsibilities=True).responsibilities.T)
        before = densities[:K].sum(axis=0) + 1e-300
        after = np.maximum(before - densities[first] - densities[second], 1e-12 * before) + densities[K:]
        losses += np.log(before / after) @ weights
    return losses / sample.data.total_weight
