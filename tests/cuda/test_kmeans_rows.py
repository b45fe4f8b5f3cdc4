"""The k-means contract of `tests/backends` on the card, and the choices that only the card makes."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mixmargin.backends import Team, cluster_rows
from mixmargin.backends.cuda.feed import Feed
from mixmargin.backends.cuda.kmeans import CardClusterRows
from mixmargin.backends.cuda.screen import Screen
from mixmargin.backends.kinds import to_host
from tests.backends import test_kmeans_passes as contract
from tests.backends.test_kmeans_passes import (  # noqa: F401
    assert_assigns,
    naive_distances,
    test_a_far_row_that_passes_through_a_cluster_leaves_no_trace,
    test_a_heavy_row_that_passes_through_a_cluster_leaves_no_trace,
)
from tests.cuda.large_jobs import screen_all, stream


@pytest.fixture
def rows_of(card, monkeypatch):
    screen_all(monkeypatch)
    return lambda X, weights=None: CardClusterRows(X, weights, card)


@pytest.mark.parametrize(("form", "seed"), [("float64", 11), ("float32", 14), ("float32", 23)])
def test_assignments_and_distances_match_the_reference(rows_of, form, seed):
    for test in (
        contract.test_assignments_follow_wandering_centres,
        contract.test_distances_and_nearest_centres,
    ):
        test.hypothesis.inner_test(rows_of, contract.FORMS[form], seed)


@pytest.mark.parametrize(("d", "scale"), [(1, 1), (3, 1e-120), (40, 1e120)])
def test_rows_a_hair_from_a_border_fall_on_their_own_side(rows_of, d, scale):
    contract.test_rows_a_hair_from_a_border_fall_on_their_own_side(rows_of, d, scale)


def test_ties_far_rows_and_samples(rows_of):
    contract.test_ties_go_to_the_first_centre(rows_of, np.asarray)
    contract.test_the_farthest_rows_are_distinct_and_have_weight(rows_of, np.asarray)
    for size in 40, 1000:
        contract.test_a_sample_cannot_tell_weights_from_shuffled_repeats(rows_of, np.asarray, size)


@pytest.mark.parametrize("far", [1, 1e6, 1e200])
def test_the_screen_settles_plain_rows_and_no_row_wrongly(card, far):
    random = np.random.default_rng(0)
    centres = 1e7 + random.normal(size=(150, 40))
    X = centres[random.integers(150, size=190)] + random.normal(size=(190, 40))
    X[1] *= far
    X[2] = centres[:2].mean(axis=0)
    feed = Feed(X, None, card)
    with feed.turn():
        screen = Screen(feed, squares=False)
        screen.aim(feed.card.upload(centres))
        labels, expected = to_host(screen.label(feed.X)), naive_distances(X, centres).argmin(axis=1)
    assert np.flatnonzero(labels == 150).tolist() == ([2] if far == 1 else [1, 2])
    assert_array_equal(labels[labels < 150], expected[labels < 150])


def test_streamed_rows_give_the_sums_of_the_whole_and_the_sample_of_the_cpu(rows_of, monkeypatch):
    stream(monkeypatch)
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(300, 3)), random.random(300)
    rows = rows_of(X, weights)
    assert_assigns(rows.partition(), X, weights, X[:4])
    ours, hosts = (
        each.sample(50, np.random.default_rng(1), X[:4]) for each in (rows, cluster_rows(X, weights, Team(1)))
    )
    assert_allclose(ours.weights, hosts.weights)


def test_distances_reach_a_numpy_array_whatever_the_default_device(rows_of, monkeypatch):
    X, out = np.array([[0.0], [3]]), np.zeros((2, 2))
    monkeypatch.setattr(torch, "as_tensor", torch.tensor)  # It copies where the default device is a GPU.
    rows_of(X).squared_distances(X, out)
    assert_array_equal(out, [[0, 9], [9, 0]])


def test_sparse_rows_are_refused_with_the_way_out(rows_of):
    with pytest.raises(TypeError, match="toarray"):
        rows_of(sparse.csr_array(np.eye(3)))
