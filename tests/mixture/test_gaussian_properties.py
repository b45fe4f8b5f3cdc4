"""What must hold for any data: monotone steps, weights as repeats, and indifference to units."""

import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture as peer
from sklearn.datasets import load_wine

from mixmargin import BayesianGaussianMixture, GaussianMixture
from tests.mixture.naive_mixture import (
    MCLUST_TYPES,
    SKLEARN_TYPES,
    blobs,
    draw,
    matrices_of,
    random_mixture,
    random_rows,
    same_partition,
    with_gaps,
)

seeds = st.integers(0, 999)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("accelerate", [False, True])
@given(
    seed=seeds, kind=st.sampled_from(MCLUST_TYPES), gaps=st.sampled_from([0, 0.15]), weighted=st.booleans()
)
def test_the_likelihood_never_falls(accelerate, seed, kind, gaps, weighted):
    X = with_gaps(random_rows(seed, 120, 3, 3, spread=1), gaps, seed)
    weights = np.random.default_rng(seed).uniform(0, 3, 120) if weighted else None
    model = GaussianMixture(
        3,
        covariance_type=kind,
        init_params="kmeans",
        tol=0,
        max_iter=25,
        accelerate=accelerate,
        random_state=seed,
    ).fit(X, sample_weight=weights)
    assert np.diff([*model.diagnostics_.history, model.score(X, sample_weight=weights)]).min() > -1e-11


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(seed=seeds, accelerate=st.booleans())
def test_the_likelihood_never_falls_on_the_floor(seed, accelerate):
    X = random_rows(seed, 40, 2, 2).round()
    options = {
        "init_params": "kmeans",
        "tol": 0,
        "max_iter": 25,
        "accelerate": accelerate,
        "random_state": seed,
    }
    model = GaussianMixture(4, **options).fit(np.c_[X, X.sum(axis=1)])
    assert np.diff(model.diagnostics_.history).min() > -1e-5


@pytest.mark.parametrize("estimator", [GaussianMixture, BayesianGaussianMixture])
@pytest.mark.parametrize("start", ["auto", "kmeans", "k-means++", "split"])
def test_integer_weights_equal_repeated_rows_in_any_order(estimator, start):
    rng = np.random.default_rng(1)
    X, weights = with_gaps(random_rows(1, 150, 3, 2), 0.03), rng.integers(0, 4, 150)
    options = {"n_components": 3, "init_params": start, "random_state": 0}
    weighted = estimator(**options).fit(X, sample_weight=weights)
    repeated = estimator(**options).fit(rng.permutation(np.repeat(X, weights, axis=0)))
    for name in ("weights_", "means_", "covariances_"):
        assert_allclose(getattr(weighted, name), getattr(repeated, name), atol=1e-9)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
@pytest.mark.parametrize(("seed", "n", "K"), [(0, 200, 2), (1, 200, 4), (2, 300, 5), (3, 4000, 4)])
def test_changing_units_changes_the_fit_only_by_that_change(kind, seed, n, K):
    X, scale, shift = (
        random_rows(seed, n, 3, 3, spread=1),
        np.array([1e-6, 1e5, 3]),
        np.array([1e-4, 0, -500]),
    )
    plain, moved = (
        GaussianMixture(K, covariance_type=kind, random_state=seed).fit(Z) for Z in (X, X * scale + shift)
    )
    # Both fits stop within 1e-7 of the same top, which fixes the parameters to about the root of that.
    assert_allclose(moved.lower_bound_ + np.log(scale).sum(), plain.lower_bound_, rtol=0, atol=1e-7)
    assert_allclose(moved.weights_, plain.weights_, atol=1e-4)
    assert_allclose((moved.means_ - shift) / scale, plain.means_, atol=3e-4)
    assert_allclose(matrices_of(moved) / np.outer(scale, scale), matrices_of(plain), atol=3e-4)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
@pytest.mark.parametrize("seed", range(3))
def test_negating_columns_changes_no_cluster(kind, seed):
    X = random_rows(seed, 150, 2, 3, spread=1)  # Too few groups for the components, so optima abound.
    plain, turned = (
        GaussianMixture(7, covariance_type=kind, random_state=seed).fit(Z) for Z in (X, X * [-1, 1, -1])
    )
    assert_allclose(turned.lower_bound_, plain.lower_bound_, rtol=0, atol=1e-6)


@pytest.mark.parametrize("kind", SKLEARN_TYPES)
def test_the_variational_bound_never_falls_with_missing_cells(kind):
    X = with_gaps(random_rows(0, 150, 3, 4), 0.2)
    options = {"covariance_type": kind, "init_params": "random", "accelerate": False, "random_state": 0}
    history = BayesianGaussianMixture(n_components=4, **options).fit(X).diagnostics_.history
    assert np.diff(history).min() > -1e-10


def test_variational_bayes_does_not_leave_a_large_group_in_halves():
    X, _ = blobs([[0], [12]], [30_000, 30])
    weights = BayesianGaussianMixture(n_components=5, random_state=0).fit(X).weights_
    assert_allclose(weights * len(X), [30_000, 30, 0, 0, 0], atol=1.5)


def test_variational_bayes_reads_weights_that_sum_to_one_as_rows():
    X, y = blobs([[0, 0], [12, 0]], 100)
    model = BayesianGaussianMixture(n_components=3, random_state=0)
    assert same_partition(model.fit_predict(X, sample_weight=np.full(200, 1 / 200)), y)


def test_a_seed_gives_the_same_bits_at_any_thread_count():
    X = random_rows(0, 40_000, 4, 5)
    one, three = (GaussianMixture(4, random_state=0, n_threads=threads).fit(X) for threads in (1, 3))
    assert_array_equal(one.covariances_, three.covariances_)


def test_every_seed_gives_the_same_components_in_the_same_order():
    X, _ = blobs([[8, 0], [0, 5], [4, -4], [12, 6]], [60, 80, 100, 40])
    for seed in range(5):
        assert_allclose(
            GaussianMixture(4, random_state=seed).fit(X).means_, [[0, 5], [4, -4], [8, 0], [12, 6]], atol=0.4
        )


@pytest.mark.parametrize(("seed", "K", "d"), [(0, 6, 2), (1, 8, 3), (2, 5, 5)])
def test_the_default_is_as_good_as_em_from_the_true_parameters(seed, K, d):
    rng = np.random.default_rng(seed)
    weights, means, covariances = random_mixture(rng, K, d)
    X = draw(rng, 1500, weights, means, covariances)
    truth = {"weights_init": weights, "means_init": means, "precisions_init": np.linalg.inv(covariances)}
    best = peer.GaussianMixture(K, tol=1e-5, max_iter=1000, **truth).fit(X)
    model = GaussianMixture(K, random_state=0).fit(X)
    assert model.score(X) > best.score(X) - 1e-3
    assert model.converged_
    assert model.diagnostics_.remaining_gain < 1e-6
    assert len(model.diagnostics_.starts) > 3


def test_many_uneven_groups_are_all_found():
    grid = 9.0 * np.indices((5, 4)).reshape(2, -1).T
    X, y = blobs(grid, np.resize([300, 25, 60], 20))
    assert same_partition(GaussianMixture(20, random_state=0).fit_predict(X), y)


def test_acceleration_reaches_the_same_top_in_fewer_steps():
    X, _ = blobs([[0], [2]], [700, 300])
    fast, plain = (
        GaussianMixture(2, init_params="kmeans", accelerate=on, random_state=0).fit(X) for on in (True, False)
    )
    top = peer.GaussianMixture(2, tol=1e-9, reg_covar=0, max_iter=9999, random_state=0).fit(X).score(X)
    assert_allclose([fast.score(X), plain.score(X)], top, atol=3e-6, rtol=0)
    assert fast.n_iter_ < plain.n_iter_ / 4


def test_labels_may_be_left_changing_by_a_fraction():
    X, _ = blobs([[0], [2]], [700, 300])
    options = {"weights_init": [0.5, 0.5], "means_init": [[-2], [3]], "precisions_init": [[[0.1]], [[4]]]}
    options |= {"stop": "labels", "accelerate": False}
    loose, strict = (GaussianMixture(2, tol=tol, **options).fit(X) for tol in (0.005, "auto"))
    assert loose.n_iter_ < strict.n_iter_
    before = GaussianMixture(2, tol=0, max_iter=loose.n_iter_ - 1, **options)
    with pytest.warns(UserWarning, match="did not converge"):
        assert 0 < np.mean(before.fit_predict(X) != loose.predict(X)) <= 0.005


@pytest.mark.parametrize("kind", SKLEARN_TYPES)
@pytest.mark.parametrize("start", ["kmeans", "k-means++", "split"])
def test_named_starts_find_clear_groups_in_one_run(kind, start):
    X, y = blobs([[0, 0], [15, 0], [30, 5], [0, 20]], 50)
    model = GaussianMixture(4, covariance_type=kind, init_params=start, random_state=0).fit(X)
    assert same_partition(model.predict(X), y)
    assert [run.kind for run in model.diagnostics_.starts] == [start]


@pytest.mark.parametrize("kind", SKLEARN_TYPES)
def test_variational_bayes_empties_the_components_it_does_not_need(kind):
    X, y = blobs([[0, 0], [10, 0], [0, 10]], 150)
    model = BayesianGaussianMixture(n_components=8, covariance_type=kind, random_state=0).fit(X)
    assert same_partition(model.predict(X), y)
    assert np.sort(model.weights_)[-3:].sum() > 0.98


@pytest.mark.parametrize("estimator", [GaussianMixture, BayesianGaussianMixture])
def test_inputs_are_never_written_to(estimator):
    X, weights = with_gaps(load_wine().data[:, :3], 0.1), np.resize([0.0, 1, 2], 178)
    before = X.copy()
    X.setflags(write=False)
    weights.setflags(write=False)
    model = estimator(n_components=2, random_state=0).fit(X, sample_weight=weights)
    assert np.isfinite(model.impute(X)).all()
    assert_array_equal(X, before)


def test_ctrl_c_ends_a_fit_that_would_never_stop():
    X = random_rows(0, 50_000, 4, 8)
    endless = GaussianMixture(4, init_params="random", tol=0, max_iter=10**9)
    GaussianMixture(4, init_params="random", tol=1).fit(X[:100])  # Compiling must not be interrupted.
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        endless.fit(X)
    time.sleep(0.05)
    assert threading.active_count() == threads


@pytest.mark.parametrize("n_values", [50, 10**9])
def test_millions_of_rows_are_merged_only_if_few_are_distinct(n_values):
    X = np.random.default_rng(0).integers(n_values, size=(2_200_000, 1)).astype(float)
    X[::3] = 0
    model = GaussianMixture().fit(X)
    assert model.diagnostics_.n_duplicates == (len(X) - 50 if n_values == 50 else None)
    assert_allclose([model.means_.item(), model.covariances_.item()], [X.mean(), X.var()], rtol=1e-9)


def test_rows_of_weight_zero_in_a_large_table_are_passed_over_without_a_copy():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(2_200_000, 4)), np.ones(2_200_000)
    X[::1000], weights[::1000] = 1e6, 0
    model = GaussianMixture(1, covariance_type="diag", n_threads=1)
    model.fit(X[:2000], sample_weight=weights[:2000])  # Compiling is not to be counted.
    tracemalloc.start()
    model.fit(X, sample_weight=weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert_allclose(model.covariances_[0], X[weights > 0].var(axis=0), rtol=1e-9)
