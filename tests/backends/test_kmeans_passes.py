"""The contract of `mixmargin.backends.clustering`, against the obvious NumPy. `tests/cuda` runs it too."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mixmargin.backends import Team, cluster_rows
from mixmargin.mixture.kmeans import kmeans_plusplus

FORMS = {"float64": np.asarray, "float32": lambda X: X.astype(np.float32), "sparse": sparse.csr_array}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
SEEDS = st.integers(0, 10_000)


@pytest.fixture(scope="module")
def rows_of():
    return lambda X, weights=None: cluster_rows(X, weights, Team(1))


def naive_distances(X, centres):
    return ((X[:, None] - centres) ** 2).sum(axis=2)


def problem(seed):
    """Return rows that float32 holds exactly, weights with zeros, and centres near some rows."""
    random = np.random.default_rng(seed)
    n, d, k = random.integers(1, 300), random.choice([1, 2, 7, 8, 9, 21, 40]), random.integers(1, 40)
    X = random.normal(size=(n, d)) * (random.random((n, d)) < 0.7) + random.choice([0, 1e4])
    X = X.astype(np.float32).astype(np.float64)
    weights = random.random(n) * (random.random(n) < 0.8) if seed % 2 else None
    return X, weights, X[random.integers(n, size=k)] + random.normal(0, 0.3, (k, d)), random


def assert_assigns(partition, X, weights, centres):
    clusters = partition.assign(centres)
    distances = naive_distances(X, centres)
    assert_array_equal(partition.labels(), distances.argmin(axis=1))
    members = np.eye(len(centres))[distances.argmin(axis=1)] * (1 if weights is None else weights[:, None])
    assert_allclose(clusters.weights, members.sum(axis=0), rtol=1e-10)
    errors = (members * distances).sum(axis=0)
    assert_allclose(clusters.errors, errors, rtol=1e-9, atol=1e-9 * errors.sum())
    pulls = np.einsum("nk,nkd->kd", members, X[:, None] - centres)
    assert_allclose(clusters.pulls, pulls, rtol=1e-9, atol=1e-7)
    return clusters


@every_form
@given(SEEDS)
def test_assignments_follow_wandering_centres(rows_of, form, seed):
    X, weights, centres, random = problem(seed)
    partition, before = rows_of(form(X), weights).partition(), -1
    for stride in (0, 0.01, 0.01, 1, 0, 0.1, 0.001):
        centres = centres + stride * random.normal(size=centres.shape) * random.integers(
            2, size=(len(centres), 1)
        )
        clusters = assert_assigns(partition, X, weights, centres)
        assert clusters.n_moved == np.count_nonzero(
            (partition.labels() != before) * (weights is None or weights)
        )
        before = partition.labels()


@pytest.mark.parametrize("d", [2, 9])
def test_restless_rows_are_labelled_exactly_by_partitions_at_any_scale(rows_of, d):
    """Such rows are swept from kept tiles, which later partitions with other centres find in place."""
    random = np.random.default_rng(d)
    X = random.integers(-9, 9, size=(70_001 if d == 2 else 1001, d)).astype(float)  # Many ties.
    rows = rows_of(X)
    for scale in (1, 2**10, 2**-20, 2**30):
        partition = rows.partition()
        for _ in range(4):
            centres = scale * random.integers(-9, 9, size=(7, d)).astype(float)
            assert_assigns(partition, X, None, centres)
        assert_assigns(partition, X, None, centres * (1 + 2**-10))


@every_form
@given(SEEDS)
def test_distances_and_nearest_centres(rows_of, form, seed):
    X, _, centres, _ = problem(seed)
    out = np.empty((len(X), len(centres)))
    rows_of(form(X)).squared_distances(centres, out)
    assert_allclose(out, naive_distances(X, centres), rtol=1e-10)
    assert_array_equal(rows_of(form(X)).nearest(centres), naive_distances(X, centres).argmin(axis=1))


@given(SEEDS)
def test_clusters_of_two_halves_add_up_to_those_of_the_whole(rows_of, seed):
    X, _, centres, _ = problem(seed)
    halves = rows_of(X).partition().assign(centres) + rows_of(X[::-1] + 1).partition().assign(centres)
    whole = rows_of(np.vstack([X, X + 1])).partition().assign(centres)
    for name in ("weights", "pulls", "errors", "n_moved"):
        assert_allclose(getattr(halves, name), getattr(whole, name), atol=1e-9)


@pytest.mark.parametrize("d", [1, 3, 50])
@pytest.mark.parametrize("scale", [1e-120, 1e-30, 1, 1e30, 1e120])
def test_rows_a_hair_from_a_border_fall_on_their_own_side(rows_of, d, scale):
    random = np.random.default_rng(d)
    centres = random.normal(size=(2, d)) * scale
    hairs = random.choice([-1, 1], 500) * 10 ** random.uniform(-12, -3, 500)
    X = centres.mean(axis=0) + hairs[:, None] * (centres[1] - centres[0])
    assert_array_equal(rows_of(X).nearest(centres), hairs > 0)


@every_form
def test_ties_go_to_the_first_centre(rows_of, form):
    X = np.array([[1.0, 0], [3, 0], [2, 5]])
    assert_array_equal(rows_of(form(X)).nearest(np.array([[4.0, 0], [2, 0], [0, 0], [2, 0]])), [1, 0, 1])


def test_sparse_distances_beside_a_huge_column_count_the_columns_that_are_not_stored(rows_of):
    X, points = (
        np.array([[1e9, 0, 2, 0], [1e9 + 1, 0, 0, 0]]),
        np.array([[1e9, 0.1, 1, 0.3], [1e9 + 1, 0, 0, 0]]),
    )
    out = np.empty((2, 2))
    rows_of(sparse.csr_array(X)).squared_distances(points, out)
    assert_allclose(out, [[1.1, 5], [2.1, 0]], rtol=1e-12)


@pytest.mark.parametrize("far", [1e9, 1e20, 1e100])
def test_a_far_row_that_passes_through_a_cluster_leaves_no_trace(rows_of, far):
    X = np.vstack([np.random.default_rng(0).normal(size=(200, 3)), np.full(3, far)])
    partition = rows_of(X).partition()
    for centres in (X[:3], X[[0, 1, -1]], X[[2, 3, -1]]):
        assert_assigns(partition, X, None, centres)


def test_a_heavy_row_that_passes_through_a_cluster_leaves_no_trace(rows_of):
    X, weights = np.array([[0.0], [1], [5], [10]]), np.array([0.1, 0.2, 1e18, 0.3])
    partition = rows_of(X, weights).partition()
    partition.assign(np.array([[1.0], [10]]))
    assert_allclose(partition.assign(np.array([[0.0], [9]])).weights, [0.3, 1e18])


@every_form
def test_tasks_on_many_threads_give_the_bits_of_one_thread(form):
    X = np.random.default_rng(0).normal(size=(60_000, 9)).astype(np.float32).astype(np.float64)
    results = []
    for size in (1, 3):
        with Team(size) as team:
            partition = cluster_rows(form(X), None, team).partition()
            partition.assign(X[:8])
            results.append(assert_assigns(partition, X, None, X[:8] * 0.9))
    assert_array_equal(results[0].pulls, results[1].pulls)
    assert_array_equal(results[0].errors, results[1].errors)


@every_form
def test_the_farthest_rows_are_distinct_and_have_weight(rows_of, form):
    X = np.array([[0.0], [9], [9], [50], [9], [-7], [20], [21]])
    rows = rows_of(form(X), np.array([1, 1, 2, 0, 3, 1, 1, 1.0]))
    centres = np.array([[0.0], [20]])
    assert [field.tolist() for field in rows.farthest(centres, 2)] == [[[9], [-7]], [6, 1], [0, 0]]
    assert rows.farthest(centres, 5).points.tolist() == [[9], [-7], [21]]


@every_form
@pytest.mark.parametrize("size", [40, 1000])
def test_a_sample_cannot_tell_weights_from_shuffled_repeats(rows_of, form, size):
    random = np.random.default_rng(0)
    X, counts = random.normal(size=(300, 2)), random.integers(0, 4, 300)
    repeated = random.permutation(X.repeat(counts, axis=0))
    a, b = (
        rows.sample(size, np.random.default_rng(1), X[:3])
        for rows in (rows_of(form(X), counts * 1.0), rows_of(form(repeated)))
    )
    assert a.is_complete == b.is_complete == (size == 1000)
    assert_array_equal(a.weights, b.weights)
    assert_array_equal(a.take(np.arange(len(a.weights))), b.take(np.arange(len(b.weights))))


def test_a_sample_keeps_sums_on_average(rows_of):
    random = np.random.default_rng(0)
    X, weights = random.exponential(size=(2000, 1)), random.random(2000)
    rows = rows_of(X, weights)
    samples = [rows.sample(200, random, X[:2]) for _ in range(200)]
    sums = [sample.weights @ sample.take(np.arange(len(sample.weights)))[:, 0] for sample in samples]
    assert abs(np.mean(sums) - weights @ X[:, 0]) < 4 * np.std(sums) / np.sqrt(200)


@every_form
@pytest.mark.parametrize("offset", [0, 300, 1e6])
def test_errors_and_utilities_before_and_after_a_small_solve(rows_of, form, offset):
    random = np.random.default_rng(0)
    X = (
        (random.normal(size=(150, 11)) + offset * (np.arange(150) % 2)[:, None])
        .astype(np.float32)
        .astype(float)
    )
    weights = random.random(150)
    sample = rows_of(form(X), weights).sample(150, random)
    solved = sample.solve_small(X[:6], 0.0, 100)
    for centres, totals, errors, utilities in (sample.appraise(X[:6]), solved):
        distances = naive_distances(X, centres)
        labels, (first, second) = distances.argmin(axis=1), np.sort(distances)[:, :2].T
        assert_allclose(totals, np.bincount(labels, weights))
        assert_allclose(errors, np.bincount(labels, weights * first), rtol=1e-9)
        assert_allclose(utilities, np.bincount(labels, weights * (second - first)), rtol=1e-7)
    means = [np.average(X[labels == k], axis=0, weights=weights[labels == k]) for k in range(6)]
    assert_allclose(solved.centres, means, atol=1e-8)


@pytest.mark.parametrize(("far", "heavy"), [(1e14, 1), (30, 1e14)])
def test_a_small_solve_ends_on_the_means_beside_a_far_or_heavy_row(rows_of, far, heavy):
    random = np.random.default_rng(0)
    X, weights = np.append(random.normal(size=99), far)[:, None], np.append(random.random(99), heavy)
    sample = rows_of(X, weights).sample(100, random)
    for start in ([[-2.0], [-2.1]], [[-2.0], [0.0], [3 * far]]):
        centres, totals, _, _ = sample.solve_small(np.array(start), 0.0, 100)
        labels = naive_distances(X, centres).argmin(axis=1)
        assert_allclose(totals, np.bincount(labels, weights, len(start)), rtol=1e-9)
        for k in np.unique(labels):
            assert_allclose(centres[k], np.average(X[labels == k], 0, weights[labels == k]), rtol=1e-9)


@pytest.mark.parametrize(("n", "d", "K"), [(5, 1, 5), (70, 3, 2), (333, 17, 25)])
def test_a_small_seeding_draws_the_centres_that_the_solver_does(rows_of, monkeypatch, n, d, K):
    random = np.random.default_rng(0)
    sample = rows_of(random.normal(size=(n, d)), random.random(n)).sample(n, random)
    centres = kmeans_plusplus(sample, K, np.random.default_rng(1))
    monkeypatch.setattr(sample, "seed_small", lambda _: None)
    assert_array_equal(centres, kmeans_plusplus(sample, K, np.random.default_rng(1)))
