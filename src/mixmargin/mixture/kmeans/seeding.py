"""First centres for k-means, drawn from a sample's distinct rows by their weights."""

import math

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends import ClusterRows, ClusterSample

#: A search sees at most about this many rows, or this many per cluster if that is more.
SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER = 10_000, 200
#: The rough solution that guides the sample is seeded on this fraction of as many.
_ROUGH_FRACTION = 8


def working_sample(rows: ClusterRows, n_clusters: int, random: np.random.Generator) -> ClusterSample:
    """Return the distinct rows or, of very many, a sample that keeps small and far clusters."""
    size = max(SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER * n_clusters)
    sample = rows.sample(size, random)
    if sample.is_complete:
        return sample
    guide = kmeans_plusplus(sample.sample(size // _ROUGH_FRACTION, random), n_clusters, random)
    return rows.sample(size, random, guide)


def kmeans_plusplus(sample: ClusterSample, n_clusters: int, random: np.random.Generator) -> Floats:
    """Return centres by greedy k-means++ (Arthur and Vassilvitskii 2007).

    Each is the best of a few rows drawn in proportion to their share of the distortion so far.
    """
    weights = sample.weights
    draws = random.random((n_clusters, 2 + int(math.log(n_clusters))))
    draws[0] = draws[0, 0]  # The first centre is a plain draw.
    if (small := sample.seed_small(draws)) is not None:
        return small
    distances = np.empty((draws.shape[1], len(weights)))
    shares, closest, centres = weights, np.full(len(weights), np.inf), []
    for draw in draws:
        running = shares.cumsum()
        candidates = sample.take(running[:-1].searchsorted(draw * running[-1], side="right"))
        sample.squared_distances(candidates, distances.T)
        np.minimum(distances, closest, out=distances)
        best = distances.dot(weights).argmin()
        closest = distances[best].copy()
        shares = closest * weights
        centres.append(candidates[best])
    return np.array(centres)


def random_rows(sample: ClusterSample, n_clusters: int, random: np.random.Generator) -> Floats:
    """Return rows drawn by weight without replacement; all of them, repeated, if there are too few."""
    arrivals = np.log(random.exponential(size=len(sample.weights))) - np.log(sample.weights)
    return sample.take(np.resize(np.argsort(arrivals), n_clusters))
