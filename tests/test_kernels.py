import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import pairwise

from mixmargin.kernels import RBF, Linear, Polynomial, Sigmoid, check_kernel

X, Z = np.random.default_rng(0).normal(size=(2, 6, 3))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_values_match_scikit_learn(layout):
    kernel = (Polynomial(2, 0.5, 3) + np.float64(2) * RBF(sigma=2)) * Sigmoid(0.3, 1) + Linear() * 4
    first = pairwise.polynomial_kernel(X, Z, 2, 0.5, 3) + 2 * pairwise.rbf_kernel(X, Z, 1 / 8)
    assert_allclose(kernel(layout(X), layout(Z)), first * pairwise.sigmoid_kernel(X, Z, 0.3, 1) + 4 * X @ Z.T)


def test_two_points_give_a_number():
    assert Polynomial(2)([1, 2], [3, 1]) == 36
    assert RBF(sigma=1)(1, 2) == pytest.approx(math.exp(-0.5))


def test_kernels_are_immutable_values_that_tune_by_copying():
    kernel = (Polynomial(2) + 0.5 * RBF(sigma=1)) * Linear()
    with pytest.raises(dataclasses.FrozenInstanceError):
        kernel.k1.k1.degree = 3
    tuned = kernel.with_params(k1__k1__degree=3, k1__k2__kernel__sigma=2)
    assert tuned == (Polynomial(3) + 0.5 * RBF(1 / 8)) * Linear() != kernel
    assert clone(kernel) == kernel.with_params(**kernel.get_params()) == eval(repr(kernel))
    with pytest.raises(ValueError, match="no parameter 'width'"):
        kernel.with_params(width=1)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: -1 * Linear(), "factor"),
        (lambda: RBF(1, sigma=1), "not both"),
        (lambda: RBF(sigma=0), "sigma"),
        (lambda: Polynomial(1.5), "degree"),
        (lambda: Polynomial(2, coef0=-1).feature_map([1]), "negative"),
        (lambda: Polynomial(3).feature_map(np.ones(1000)), "167,668,501 dimensions"),
        (lambda: check_kernel(np.ones((2, 3))), "square"),
        (lambda: check_kernel(np.dot), "points"),
    ],
)
def test_a_bad_request_is_named(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


def test_the_quadratic_feature_map_is_the_textbooks():
    r = math.sqrt(2)
    assert_allclose(Polynomial(2).feature_map([1, 2]), [1, r, 2 * r, 1, 4, 2 * r])
    assert [Polynomial(p).dimension(d) for d, p in ((2, 2), (10, 3), (1000, 3))] == [6, 286, 167_668_501]


@given(st.integers(0, 5), st.floats(0.1, 3), st.sampled_from([0, 1, 2.5]))
def test_the_feature_maps_dot_product_is_the_kernel(degree, gamma, coef0):
    kernel = Polynomial(degree, gamma, coef0)
    assert kernel.feature_map(X).shape == (6, kernel.dimension(3))
    assert_allclose(
        kernel.feature_map(X) @ kernel.feature_map(Z).T, (gamma * X @ Z.T + coef0) ** degree, atol=1e-8
    )


@pytest.mark.parametrize(
    ("arguments", "eigenvalues"),
    [
        (([[1, 2], [2, 1]],), [-1, 3]),
        (([[2, 1], [1, 2]],), [1, 3]),
        ((RBF(sigma=1), [0, 1]), [1 - math.exp(-0.5), 1 + math.exp(-0.5)]),
        ((lambda x, z: math.exp((x - z) ** 2 / 2), [0, 1]), [1 - math.exp(0.5), 1 + math.exp(0.5)]),
        ((Sigmoid(1, 1), [1, 2]), [-0.013248084569965603, 1.9771848689083775]),
        ((Polynomial(2) + RBF(sigma=1), [1, 2]), [1.2685056541486535, 29.731494345851345]),
        ((lambda x, z: x @ z, [[1, 0], [2, 0], [3, 0]]), [0, 0, 14]),
    ],
)
def test_the_check_finds_negative_eigenvalues_and_shows_a_vector(arguments, eigenvalues):
    check = check_kernel(*arguments)
    assert_allclose(check.eigenvalues, eigenvalues, atol=1e-12)
    assert check.symmetric
    assert check.psd == check.valid == (eigenvalues[0] >= 0) == (check.violating_vector is None)
    if not check.psd:
        assert_allclose(check.violating_vector @ check.gram @ check.violating_vector, eigenvalues[0])


def test_a_difference_is_not_symmetric():
    check = check_kernel(lambda x, z: x - z, [0, 1])
    assert (check.gram.tolist(), check.symmetric, check.valid) == ([[0, -1], [1, 0]], False, False)


@pytest.mark.parametrize("offset", [0, 1e8])
def test_sparse_rows_have_the_rbf_values_of_dense_ones_with_empty_rows_and_repeated_entries(offset):
    X = np.array([[0, 0, 0], [1, 0, 2], [0, 0, 0], [0, 3, 1], [0, 0, 0.0]]) + np.array([0, 0, offset])
    once = sparse.csr_array(X)
    twice = sparse.csr_array((once.data.repeat(2) / 2, once.indices.repeat(2), 2 * once.indptr), X.shape)
    expected = np.exp(-0.3 * ((X[:, None] - X) ** 2).sum(axis=2))
    for left, right in [(X, once), (once, X), (once, once), (X, twice)]:
        assert_allclose(RBF(0.3)(left, right), expected, rtol=1e-13)
