"""Breathing k-means (Fritzke 2020), which leaves the local optima that trap Lloyd's steps.

A breath adds a few centres where the error is greatest, runs Lloyd's steps, takes away as many
centres where they are least useful, and runs the steps again. So centres jump from crowded regions to
starved ones. Unlike the paper, it may also merge two centres into their mean, at the exact cost of
Ward (1963), which keeps small clusters from being dropped in favour of the halves of a large one.
After a breath that gains nothing the next is shallower, until none is left.
"""

import numpy as np
from scipy.spatial.distance import cdist

from mixmargin.arrays import Floats, Integers
from mixmargin.backends import ClusterSample, Solution
from mixmargin.backends.clustering import are_wide
from mixmargin.mixture.kmeans.lloyd import MAX_STEPS, lloyd
from mixmargin.progress import Report, silent

#: The most centres that one breath moves.
_DEPTH = 6
#: To count as a gain, a breath must save this fraction of the distortion, and an average row's share.
_PROGRESS = 1e-4
#: With wide centres breaths are dear, and the late ones gain next to nothing. They must save this much,
#: and only one of full depth gets a second try.
_WIDE_PROGRESS = 1e-3
#: Lloyd's steps need only show where they lead; the caller finishes the winner.
_ROUGH_GAIN = 1e-4
#: A new centre starts this many of its cluster's radii from the old one.
_NUDGE = 0.01
#: Keeps the weight of an empty cluster out of a denominator.
_TINY = 1e-300
#: From this many columns on, distances come from products, unless one is this small a part of its terms.
_MANY_COLUMNS, _CANCELLED = 64, 1e-6


def settle(sample: ClusterSample, centres: Floats, max_steps: int = MAX_STEPS) -> Solution:
    """Return roughly the local optimum to which Lloyd's steps lead."""
    small = sample.solve_small(centres, _ROUGH_GAIN, max_steps)
    return small or sample.appraise(
        lloyd(sample, centres, least_gain=_ROUGH_GAIN, max_steps=max_steps).last.centres
    )


def breathe(
    sample: ClusterSample,
    start: Solution,
    random: np.random.Generator,
    max_steps: int = MAX_STEPS,
    report: Report = silent,
) -> Solution:
    """Return the best solution that breathing reaches from a local optimum."""
    best = current = start
    least = float(start.errors.sum())
    is_wide = are_wide(len(start.centres), start.centres.shape[1], len(sample.weights))
    progress = max(_WIDE_PROGRESS if is_wide else _PROGRESS, 1 / len(sample.weights))
    n_clusters = len(start.centres)
    depth = min(_DEPTH, (n_clusters + 1) // 2) if n_clusters > 1 else 0
    while depth > 0 and 0 < least < np.inf:
        report(None, f"breathing, distortion {least:.6g}")
        grown = settle(sample, _breathe_in(current, depth, random), max_steps)
        current = settle(sample, _breathe_out(grown, depth), max_steps)
        distortion = float(current.errors.sum())
        if not distortion < (1 - progress) * least:
            depth = (depth // 3 if depth == _DEPTH else 0) if is_wide else 2 * depth // 3
        if distortion < least:
            best, least = current, distortion
    return best


def _breathe_in(solution: Solution, count: int, random: np.random.Generator) -> Floats:
    """Add a centre beside each of those with the greatest error."""
    centres, weights, errors, _ = solution
    worst = errors.argsort()[-count:]
    radii = np.sqrt(errors[worst] / (weights[worst] * centres.shape[1] + _TINY))
    nudges = random.normal(0, _NUDGE, (count, centres.shape[1])) * radii[:, None]
    return np.concatenate([centres, centres[worst] + nudges])


def _breathe_out(solution: Solution, count: int) -> Floats:
    """Take away the centres that are cheapest to lose, but spare each one's partner, whose use has grown."""
    centres, weights, _, utilities = solution
    # A merge costs at least half the utility of the lighter centre, so only the least useful matter.
    candidates = utilities.argsort()[: 3 * count]
    shares = weights / (weights[candidates, None] + weights + _TINY)
    merge_costs = weights[candidates, None] * shares * _distances_among(centres, candidates)
    places = np.arange(len(candidates))
    merge_costs[places, candidates] = np.inf
    partners = merge_costs.argmin(axis=1)
    costs = np.minimum(utilities[candidates], merge_costs[places, partners])

    centres, kept, spared = centres.copy(), np.ones(len(centres), bool), set()
    # A merge costs both of its centres the same, and rounding must not choose between them.
    for place in (costs / (costs.max() or 1)).astype(np.float32).argsort(kind="stable").tolist():
        k, partner = int(candidates[place]), int(partners[place])
        if count > 0 and k not in spared:
            kept[k], count = False, count - 1
            spared.add(partner)
            if costs[place] < utilities[k]:
                centres[partner] += (1 - shares[place, partner]) * (centres[k] - centres[partner])
    return centres[kept]


def _distances_among(centres: Floats, some: Integers) -> Floats:
    """Return the squared distances from some centres to all. Wide ones take a product, if that is safe."""
    if centres.shape[1] >= _MANY_COLUMNS:
        products = centres @ centres.T
        sizes = products.diagonal()[some, None] + products.diagonal()
        distances = sizes - 2 * products[some]
        if np.count_nonzero(distances > _CANCELLED * sizes) == distances.size - len(some):
            return distances
    return cdist(centres[some], centres, "sqeuclidean")
