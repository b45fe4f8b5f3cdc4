"""The default fit finds the true clusters, whatever the seed, the units or the form of the rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning

from mixmargin import KMeans
from mixmargin.backends import Team, cluster_rows


def blobs(centres, size, seed=0):
    centres = np.asarray(centres, dtype=float)
    y = np.repeat(np.arange(len(centres)), size)
    return centres[y] + np.random.RandomState(seed).randn(len(y), centres.shape[1]), y


def grid(side, spacing):
    return spacing * np.indices((side, side)).reshape(2, -1).T


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


@pytest.mark.parametrize(
    ("centres", "size"),
    [(grid(4, 4), 30), (grid(7, 5), 60), (grid(8, 5), 300), (grid(3, 9), [2000] * 3 + [40] * 6)],
    ids=["small", "many", "sampled", "unbalanced"],
)
def test_every_seed_reaches_the_optimum_near_the_true_centres(centres, size):
    X, _ = blobs(centres, size)
    reference = cluster.KMeans(len(centres), init=centres, tol=0).fit(X).inertia_
    assert (
        max(KMeans(len(centres), random_state=seed).fit(X).inertia_ for seed in range(10)) < 1.001 * reference
    )


def test_a_named_start_does_not_search():
    X, _ = blobs(grid(7, 5), 60)
    plain = [KMeans(49, init="k-means++", random_state=seed).fit(X).inertia_ for seed in range(5)]
    assert np.median(plain) > 1.01 * KMeans(49, random_state=0).fit(X).inertia_


@pytest.mark.parametrize("init", ["auto", "k-means++"])
def test_two_rows_among_many_get_their_own_cluster(init):
    X, y = blobs([[0, 0], [4e3, 0], [0, 4e3], [2e3, 2e3]], [40_000, 40_000, 40_000, 2])
    for seed in range(3):
        assert same_partition(KMeans(4, init=init, random_state=seed).fit(X).labels_, y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-9), (0, 1e-100), (0, 1e100)])
def test_offsets_and_units_keep_clusters_and_their_variances(container, offset, unit):
    X, y = blobs(grid(3, 15), 40)
    model = KMeans(9, random_state=0).fit(container(X * unit + offset))
    assert same_partition(model.labels_, y)
    assert_allclose(model.inertia_ / unit**2, 40 * X.reshape(9, 40, 2).var(axis=1).sum(), rtol=1e-6)


@pytest.mark.parametrize("size", [10, 400])
@pytest.mark.parametrize("apart", [1e6, 1e10])
def test_tight_clusters_in_groups_far_apart(size, apart):
    centres = np.vstack([grid(4, 12), grid(4, 12) + apart])
    X, y = blobs(centres, size)
    assert same_partition(KMeans(32, random_state=0).fit(X).labels_, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sentinel_for_missing_values_spoils_no_other_cluster(dtype):
    X, y = blobs([[0, 0], [15, 0], [0, 15], [9.97e36, 9.97e36]], [3000, 3000, 3000, 3])
    X = X.astype(dtype)
    model = KMeans(4, random_state=0).fit(X)
    assert same_partition(model.labels_, y)
    assert_allclose(model.inertia_, 3000 * X[:9000].astype(float).reshape(3, -1, 2).var(axis=1).sum())


@pytest.mark.parametrize("init", ["auto", "k-means++", "random"])
@given(st.integers(0, 9999))
def test_integer_weights_equal_repeated_rows_in_any_order(init, seed):
    random = np.random.default_rng(seed)
    X, counts = random.random((60, 3)), random.integers(0, 4, 60)
    weighted = KMeans(5, init=init, n_init=1, random_state=seed).fit(X, sample_weight=counts)
    repeated = KMeans(5, init=init, n_init=1, random_state=seed).fit(
        random.permutation(X.repeat(counts, axis=0))
    )
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, rtol=1e-10)
    assert_allclose(weighted.inertia_, repeated.inertia_, rtol=1e-10)


@pytest.mark.parametrize("change", [lambda X: X.astype(np.float32), lambda X: 7 * X + 100, sparse.csr_array])
def test_a_seed_finds_the_same_local_optimum_after_rounding_or_a_change_of_units(change):
    X = np.random.default_rng(0).random((300, 6))
    assert_array_equal(*(KMeans(9, random_state=0).fit_predict(rows) for rows in (X, change(X))))


def test_weights_spanning_eighteen_decades_give_weighted_means():
    X, y = blobs([[0], [300]], 200)
    weights = 10 ** np.random.default_rng(0).uniform(-9, 9, 400)
    model = KMeans(2, random_state=0).fit(X, sample_weight=weights)
    assert_allclose(model.cluster_centers_[:, 0], np.bincount(y, weights * X[:, 0]) / np.bincount(y, weights))


def test_seeds_that_find_the_same_clusters_number_them_alike():
    X, y = blobs([[0, 0], [20, 0], [0, 40], [30, 30]], 30)
    for seed in range(5):
        assert_array_equal(KMeans(4, random_state=seed).fit_predict(X), y)


def test_a_seed_gives_the_same_bits_at_any_thread_count():
    X = np.random.default_rng(0).normal(size=(30_000, 10))
    one, three = (KMeans(12, max_iter=20, random_state=0, n_threads=n).fit(X) for n in (1, 3))
    assert_array_equal(one.cluster_centers_, three.cluster_centers_)
    assert one.inertia_ == three.inertia_


def test_predict_repeats_labels_on_float32_rows_far_from_the_origin():
    X, y = blobs([[0, 0], [12, 0], [0, 12]], 60)
    X = (X + 1e5).astype(np.float32)
    model = KMeans(3, n_init=5, random_state=0).fit(X)
    assert same_partition(model.labels_, y)
    assert_array_equal(model.predict(X), model.labels_)
    crowded = KMeans(40, random_state=0).fit(X)
    assert_array_equal(crowded.predict(X), crowded.labels_)


def test_inertia_of_tight_float32_clusters():
    X, y = blobs([[-2e4, 0], [2e4, 0]], 50)
    X = X.astype(np.float32)
    exact = sum(50 * X[y == k].astype(float).var(axis=0).sum() for k in (0, 1))
    assert_allclose(KMeans(2, random_state=0).fit(X).inertia_, exact, rtol=1e-3)


def test_sums_over_two_million_float32_rows():
    X = blobs([[-700], [700]], 1_000_000)[0].astype(np.float32)
    groups = X.astype(float).reshape(2, -1)
    model = KMeans(2, random_state=0).fit(X)
    assert_allclose(np.sort(model.cluster_centers_[:, 0]), groups.mean(axis=1), atol=1e-2)
    assert_allclose(model.inertia_, 1e6 * groups.var(axis=1).sum(), rtol=1e-3)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("init", ["auto", "k-means++", "random", np.linspace(0, 3, 14).reshape(7, 2)])
def test_more_clusters_than_distinct_rows_fit_exactly_and_at_once(container, init):
    X = np.repeat(np.random.RandomState(0).rand(4, 2), 25, axis=0)
    with pytest.warns(ConvergenceWarning, match="duplicate points"):
        model = KMeans(7, init=init, tol=0, random_state=0).fit(container(X))
    assert_allclose(model.cluster_centers_[model.labels_], X, atol=1e-12)
    assert model.n_iter_ <= 10
    assert len(model.diagnostics_.empty_clusters) == 3


def test_transfers_on_wide_sparse_rows_end_where_no_single_move_pays():
    random = np.random.default_rng(0)
    X = sparse.random_array((450, 3000), density=0.004, format="csr", random_state=0)
    sample = cluster_rows(X, random.uniform(1, 3, 450), Team(1)).sample(450, random)
    rows, weights = sample.take(np.arange(len(sample.weights))), sample.weights
    centres, totals, errors, _ = sample.solve_small(rows[:35] * 0.1, 0.0, 100)
    distances = cdist(rows, centres, "sqeuclidean")
    members = np.eye(35)[distances.argmin(axis=1)] * weights[:, None]
    assert_allclose(totals, members.sum(axis=0))
    assert_allclose(centres, members.T @ rows / totals[:, None], atol=1e-12)
    assert_allclose(errors, (members * distances).sum(axis=0), atol=1e-9)
    joining = np.where(members > 0, np.inf, distances * totals / (totals + weights[:, None])).min(axis=1)
    own = totals[members.argmax(axis=1)]
    assert (distances.min(axis=1) * own <= joining * (own - weights) * 1.00001 + 1e-9).all()


@pytest.mark.parametrize("seed", range(3))
def test_few_rows_of_many_columns_do_not_hold_their_centres_back(seed):
    rng = np.random.default_rng(0)
    groups = np.arange(160) % 8
    X = rng.normal(size=(160, 500)) + 0.3 * rng.normal(size=(8, 500))[groups]
    truth = sum(X[groups == k].var(axis=0).sum() * 20 for k in range(8))
    assert KMeans(8, random_state=seed).fit(X).inertia_ < 1.002 * truth
