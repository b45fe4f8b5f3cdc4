"""The starts that ``init_params`` can name: scikit-learn's four, and "split"."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from mixmargin.arrays import Floats, Matrix
from mixmargin.backends import Parts
from mixmargin.backends.kinds import to_host
from mixmargin.backends.moments import Moments
from mixmargin.mixture import moves
from mixmargin.mixture.climb import Climb
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.starts import Seeder, moments_from, nearest, whole
from mixmargin.mixture.stopping import near_the_top
from mixmargin.mixture.workspace import Sample, Workspace
from mixmargin.parameters import check_seed

NAMED_STARTS = ("kmeans", "k-means++", "random", "random_from_data", "split")

#: Rows that a start sees, in all and per component.
_ROWS, _ROWS_EACH = 10_000, 200
_BLOCK_CELLS = 1 << 18
#: Between splits, EM need only show where the components go.
_ROUGH_GAIN, _ROUGH_STEPS = 1e-3, 30


def named_starts(
    name: str, X: Matrix, weights: Floats | None, space: Workspace, model: MaximumLikelihood, K: int,
    seed: Any,
) -> Iterator[Moments]:  # fmt: skip
    """Yield starts of one kind, without end."""
    if name.startswith("random"):
        state = seed if isinstance(seed, np.random.Generator) else check_random_state(seed)
        return _random_starts(X, weights, space, K, state, full=model.full, from_data=name != "random")
    if name == "split":
        return _split_starts(space, model, K, check_seed(seed))
    return _kmeans_starts(space, K, check_seed(seed), full=model.full, settled=name == "kmeans")


def _sample(space: Workspace, K: int) -> Sample:
    return space.sample(max(_ROWS, _ROWS_EACH * K))


def _kmeans_starts(
    space: Workspace, K: int, random: np.random.Generator, *, full: bool, settled: bool
) -> Iterator[Moments]:
    """Yield scikit-learn's "kmeans" starts or, unless `settled`, its "k-means++" starts."""
    sample = _sample(space, K)
    metric = np.full(len(space.scales), 1 / space.scales.max())
    seeder = Seeder(space, sample, metric)
    while True:
        centres = seeder.centres(K, random, effort=settled)
        yield nearest(space.data, centres, metric, full=full) if settled else _at_points(centres, full=full)


def _at_points(points: Floats, *, full: bool) -> Moments:
    """Return components of one row each."""
    K, d = points.shape
    return Moments(np.ones(K), np.array(points, np.float64), np.zeros((K, d, d) if full else (K, d)))


def _random_starts(
    X: Matrix, weights: Floats | None, space: Workspace, K: int,
    state: np.random.RandomState | np.random.Generator, *, full: bool, from_data: bool,
) -> Iterator[Moments]:  # fmt: skip
    """Yield scikit-learn's "random" or "random_from_data" starts, draw for draw.

    Of rows in parts, they are drawn from a sample.
    """
    if isinstance(X, Parts):
        sample = _sample(space, K)
        X, weights = sample.X, None if (sample.weights == 1).all() else sample.weights
    means, step = space.data.column_moments()[0], max(1, _BLOCK_CELLS // (K + X.shape[1]))

    def filled(rows: Matrix) -> Floats:
        rows = to_host(rows)
        return np.where(np.isnan(rows), means, rows)

    def random_shares() -> Iterator[Moments]:
        for start in range(0, len(X), step):
            shares = state.uniform(size=(min(step, len(X) - start), K))
            shares /= shares.sum(axis=1, keepdims=True)
            if weights is not None:
                shares *= weights[start : start + step, None]
            if shares.any():
                yield moments_from(filled(X[start : start + step]), shares, full=full)

    while True:
        if from_data:
            chances = None if weights is None else weights / weights.sum()
            too_few = (len(X) if weights is None else int(np.count_nonzero(weights))) < K
            yield _at_points(filled(X[state.choice(len(X), K, too_few, chances)]), full=full)
        else:
            yield reduce(Moments.merge, random_shares())


def _split_starts(
    space: Workspace, model: MaximumLikelihood, K: int, random: np.random.Generator
) -> Iterator[Moments]:
    """Begin with one Gaussian and split the widest until there are K; later starts cut at random."""
    sample = _sample(space, K)
    scales = space.scales if model.structure.follows_units else np.full_like(space.scales, space.scales.max())
    chance = None
    while True:
        moments = whole(space, full=model.full)
        for _ in range(K - 1):
            climb = Climb(sample.data, model, model.maximize(moments))
            mixture = climb.run(near_the_top(_ROUGH_GAIN), _ROUGH_STEPS).mixture
            splits = moves.halve(sample, mixture, scales, chance)
            moments = moves.rearrange(mixture, split=(splits, int(splits.gains.argmax())))
        yield moments._replace(counts=moments.counts * (space.data.total_weight / moments.counts.sum()))
        chance = random
