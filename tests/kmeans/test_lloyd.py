"""Lloyd's steps: the textbook's, and scikit-learn's from the same start."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster
from sklearn.metrics import silhouette_samples

from mixmargin import KMeans
from mixmargin.backends import Team, cluster_rows
from mixmargin.mixture.kmeans import lloyd_steps

FOUR_POINTS = np.arange(4.0)[:, None]


def test_worked_example_of_four_points():
    model = KMeans(2, init=[[0.5], [2.5]]).fit(FOUR_POINTS)
    assert_array_equal(model.labels_, [0, 0, 1, 1])
    assert_array_equal(model.cluster_centers_, [[0.5], [2.5]])
    assert model.inertia_ == 1
    assert_allclose(silhouette_samples(FOUR_POINTS, model.labels_), [0.6, 1 / 3, 1 / 3, 0.6])


def test_steps_can_be_watched():
    steps = lloyd_steps(cluster_rows(FOUR_POINTS, None, Team(1)), np.array([[0.0], [1.0]]))
    seen = [
        (s.partition.labels().tolist(), s.distortion, s.means.ravel().tolist(), s.gain)
        for s in islice(steps, 3)
    ]
    assert seen == [
        ([0, 1, 1, 1], 5, [0, 2], 3),
        ([0, 0, 1, 1], 2, [0.5, 2.5], 1),
        ([0, 0, 1, 1], 1, [0.5, 2.5], 0),
    ]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@given(st.integers(0, 9999), st.sampled_from([1, 3, 300]), st.sampled_from([0, 1e-4, 0.1]), st.booleans())
def test_the_same_start_and_settings_match_scikit_learn(container, seed, max_iter, tol, weighted):
    random = np.random.default_rng(seed)
    n, d, k = random.integers(50, 600), random.integers(1, 30), random.integers(1, 14)
    X = random.normal(size=(n, d)) + random.integers(3, size=(n, 1))
    weights = random.exponential(size=n) if weighted else None
    settings = {"init": X[:k], "n_init": 1, "max_iter": max_iter, "tol": tol}
    ours = KMeans(k, **settings).fit(container(X), sample_weight=weights)
    theirs = cluster.KMeans(k, **settings).fit(X, sample_weight=weights)
    assert_allclose(ours.inertia_, theirs.inertia_, rtol=1e-10)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_
    assert (np.diff(ours.diagnostics_.history) <= 1e-12 * ours.inertia_).all()


@pytest.mark.parametrize("max_iter", [1, 300])
def test_empty_clusters_take_the_farthest_rows_as_in_scikit_learn(max_iter):
    X = np.random.default_rng(0).normal(size=(200, 3))
    settings = {"init": np.vstack([X[:3], X[:2] + 100]), "n_init": 1, "max_iter": max_iter, "tol": 0}
    ours, theirs = (library(5, **settings).fit(X) for library in (KMeans, cluster.KMeans))
    assert_allclose(ours.inertia_, theirs.inertia_, rtol=1e-10)


def test_an_empty_cluster_leaves_another_its_only_row():
    model = KMeans(3, init=[[0.0], [50], [1000]]).fit([[0.0], [1], [70]])
    assert_array_equal(np.sort(model.cluster_centers_.ravel()), [0, 1, 70])


def test_diagnostics_tell_a_stop_from_convergence():
    X = np.random.default_rng(0).random((500, 2))
    stopped, done = (KMeans(9, init=X[:9], max_iter=limit).fit(X) for limit in (2, None))
    assert (stopped.diagnostics_.converged, stopped.diagnostics_.stop_reason) == (False, "max_iter")
    about_means = sum(
        X[stopped.labels_ == k].var(axis=0).sum() * (stopped.labels_ == k).sum() for k in range(9)
    )
    assert_allclose(stopped.diagnostics_.remaining_gain, 1 - about_means / stopped.inertia_)
    assert (done.diagnostics_.converged, done.diagnostics_.stop_reason) == (True, "labels")
    assert_allclose(done.cluster_centers_, [X[done.labels_ == k].mean(axis=0) for k in range(9)], rtol=1e-13)
