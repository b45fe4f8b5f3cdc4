import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal
from scipy import sparse

from mixmargin.backends import Team, distinct_rows
from mixmargin.backends.cpu import duplicates

VALUES = st.sampled_from([0.0, -0.0, 1.0, -1.0, 2.5, np.nan, -np.nan, np.inf])
TABLES = arrays(np.float64, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=VALUES)


def distinct(X, threads=1):
    with Team(threads) as team:
        return distinct_rows(X, team)


@given(TABLES)
def test_rows_are_grouped_as_their_text_is(X):
    texts = [str((row + 0.0).tolist()) for row in X]
    groups = distinct(X)
    assert len(groups.first) == len(set(texts))
    assert_array_equal(groups.first[groups.inverse], [texts.index(text) for text in texts])
    assert_array_equal(groups.merge(None), [texts.count(texts[row]) for row in groups.first])


@given(TABLES, st.integers(0, 99))
def test_order_ignores_the_order_and_the_repeats_of_rows(X, seed):
    shuffled = np.random.default_rng(seed).permutation(np.vstack([X, X[::2]]))
    assert_array_equal(shuffled[distinct(shuffled).first], X[distinct(X).first])


@given(TABLES)
def test_sparse_and_float32_copies_agree_with_dense(X):
    stored_zeros = sparse.csr_array(np.ones_like(X))
    stored_zeros.data[:] = X.ravel()
    for copy in (sparse.csr_array(X), stored_zeros, X.astype(np.float32)):
        assert_array_equal(distinct(copy).inverse, distinct(X).inverse)


def test_many_rows_on_two_threads_match_numpy():
    X = np.random.default_rng(0).integers(0, 40, (400_000, 3)).astype(float)
    groups = distinct(X, threads=2)
    assert len(groups.first) == len(np.unique(X @ [1, 40, 1600]))
    assert_array_equal(X[groups.first][groups.inverse], X)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_hash_collision_merges_nothing(monkeypatch, container):
    honest = duplicates._hash_rows
    monkeypatch.setattr(duplicates, "_hash_rows", lambda X, salt, *rest: honest(X, salt, *rest) * (salt > 1))
    groups = distinct(container(np.array([[1.0, 0], [0, 1], [1, 0]])))
    assert_array_equal(groups.first[groups.inverse], [0, 1, 0])


@given(st.lists(st.sampled_from([0, 1, 2, 5, 64, 65, 2**63, 2**63 + 3, 2**64 - 1]), min_size=1))
def test_hashes_that_differ_only_in_their_low_bits_are_told_apart(values):
    hashes = np.array(values, np.uint64)
    groups, (_, first, inverse) = duplicates._group(hashes, Team(1)), np.unique(hashes, True, True)
    assert_array_equal(groups.first, first)
    assert_array_equal(groups.inverse, inverse)
