"""However the rows are cut, the passes over the parts give what sums over all the rows give."""

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from mixmargin.backends import Team, cluster_rows, in_parts, mixture_data
from mixmargin.backends.parts import kmeans

CUTS = st.lists(st.integers(0, 12), min_size=1, max_size=20).filter(lambda sizes: sum(sizes) >= 2)


@pytest.fixture(autouse=True, scope="module")
def short_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kmeans, "_PIECE_ROWS", 5)
        yield


def cut(X, sizes):
    return in_parts(da.from_array(X, (tuple(sizes), X.shape[1])), Team(1))


def some_weights(n_rows, random):
    return np.append([1.0, 2.0], random.integers(3, size=n_rows - 2))


@given(CUTS, st.integers(0, 99), st.sampled_from([0, 1e8]))
def test_column_moments_and_samples_are_those_of_all_the_rows(sizes, seed, offset):
    random = np.random.default_rng(seed)
    X, weights = (
        random.standard_normal((sum(sizes), 3)) * [1, 5, 0] + offset,
        some_weights(sum(sizes), random),
    )
    X[2:][random.random((len(X) - 2, 3)) < 0.5] = np.nan
    with dask.config.set(scheduler="sync"):
        data = mixture_data(cut(X, sizes), weights, Team(1))
        (means, variances), (_, sample_weights) = data.column_moments(), data.sample(5)
    cells = np.ma.masked_invalid(X - offset)
    centre = np.ma.average(cells, axis=0, weights=weights)
    assert_allclose(means - offset, centre, atol=1e-12 + 1e-15 * offset)
    assert_allclose(
        variances, np.ma.average((cells - centre) ** 2, 0, weights), rtol=1e-12, atol=1e-14 * offset
    )
    assert (data.n_rows, variances[2]) == (np.count_nonzero(weights), 0)
    assert_allclose(sample_weights.sum(), weights.sum())


@given(CUTS, st.integers(0, 99))
def test_clusters_and_farthest_rows_merge_repeats_across_the_parts(sizes, seed):
    random = np.random.default_rng(seed)
    points, centres = random.standard_normal((6, 2)), random.standard_normal((3, 2))
    owners, weights = random.integers(6, size=sum(sizes)), some_weights(sum(sizes), random)
    with dask.config.set(scheduler="sync"):
        rows = cluster_rows(cut(points[owners], sizes), weights, Team(1))
        partition, far = rows.partition(), rows.farthest(centres, 2)
        first, again = partition.assign(centres), partition.assign(centres)
    squares, totals = cdist(points, centres, "sqeuclidean"), np.bincount(owners, weights, 6)
    assert_allclose(first.errors, np.bincount(squares.argmin(axis=1), totals * squares.min(axis=1), 3))
    assert (first.n_moved, again.n_moved) == (np.count_nonzero(weights), 0)
    farthest = [point for point in np.argsort(-squares.min(axis=1)) if totals[point]][:2]
    assert_allclose(far.points, points[farthest])
    assert_allclose(far.weights, totals[farthest])
