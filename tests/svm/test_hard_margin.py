import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.preprocessing import scale

from mixmargin import SVC, NotSeparableError
from mixmargin.kernels import RBF, Linear, Polynomial
from tests.svm.reference import naive_gram, solve_dual, two_clouds


def assert_is_proof(error, K, y):
    weights = error.hull_weights
    assert weights.min() >= 0
    assert_allclose(np.bincount(y, weights), 1)
    difference = weights * (2 * y - 1)
    assert difference @ K @ difference <= 1e-12 * K.max()


@pytest.mark.parametrize("prepare", [scale, np.asarray])
def test_the_breast_cancer_table_is_separable(prepare):
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear", C=np.inf).fit(prepare(X), y)
    margins = (2 * y - 1) * model.decision_function(prepare(X))
    assert 1 <= margins.min() <= 1 + 1e-9
    assert_allclose(np.abs(model.dual_coef_).sum(), (model.coef_**2).sum(), rtol=1e-4)


@pytest.mark.parametrize("kernel", [RBF(0.5), Polynomial(3), RBF(2) + Linear()])
@pytest.mark.parametrize(("n_rows", "distance"), [(40, 3), (700, 7)])
def test_the_margin_is_that_of_clarabel(kernel, n_rows, distance):
    X, y = two_clouds(n_rows, 3, distance)
    model = SVC(kernel=kernel, C=np.inf).fit(X, y)
    margins = (2 * y - 1) * model.decision_function(X)
    near = np.argsort(margins)[:120]  # Leaving rows out could only widen the reference's margin.
    signs = 2.0 * y[near] - 1
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs > 0, np.inf, 0)
    _, optimum = solve_dual(naive_gram(kernel, X[near], X[near]), signs, *bounds)
    assert_allclose(margins.min(), 1, atol=1e-9)
    assert_allclose(model.margin_, (2 / optimum) ** 0.5, rtol=1e-3 if n_rows > 500 else 1e-7)


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.booleans())
def test_separability_agrees_with_a_linear_program(seed, through_gram):
    random = np.random.default_rng(seed)
    n, d = random.integers(2, 12), random.integers(1, 5)
    X, y = random.integers(-2, 3, (n, d)).astype(float), np.arange(n) % 2
    signs = (2 * y - 1)[:, None]
    program = linprog(np.zeros(d + 1), -signs * np.c_[X, np.ones(n)], -np.ones(n), bounds=(None, None))
    if through_gram:
        model, table = SVC(kernel="precomputed", C=np.inf), X @ X.T
    else:
        model, table = SVC(kernel="linear", C=np.inf), X * 10 ** random.uniform(-5, 5, d)
    if program.status == 0:
        assert_allclose((signs[:, 0] * model.fit(table, y).decision_function(table)).min(), 1, atol=1e-8)
    else:
        with pytest.raises(NotSeparableError) as caught:
            model.fit(table, y)
        assert_is_proof(caught.value, X @ X.T, y)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_overlapping_clouds_give_a_common_point(layout):
    X, y = two_clouds(3000, 5, 2)
    with pytest.raises(NotSeparableError, match="convex hulls meet") as caught:
        SVC(kernel="linear", C=np.inf).fit(layout(X), y)
    error = pickle.loads(pickle.dumps(caught.value))
    for label in (0, 1):
        assert_allclose(error.hull_weights[y == label] @ X[y == label], error.point, atol=1e-9)


def test_hulls_can_meet_in_feature_space():
    X, y = two_clouds(900, 2, 1)
    with pytest.raises(NotSeparableError) as caught:
        SVC(kernel=Polynomial(2), C=np.inf).fit(X, y)
    assert_is_proof(caught.value, Polynomial(2)(X), y)
    assert caught.value.point is None


def test_one_row_in_both_classes_is_its_own_proof():
    X, y = two_clouds(600, 2, 9)
    X[7] = X[4]
    with pytest.raises(NotSeparableError) as caught:
        SVC(C=np.inf).fit(X, y)
    assert np.flatnonzero(caught.value.hull_weights).tolist() == [4, 7]


def test_the_error_names_the_pair_of_classes():
    iris = load_iris()
    with pytest.raises(NotSeparableError, match="'versicolor' and 'virginica'"):
        SVC(kernel="linear", C=np.inf).fit(iris.data, iris.target_names[iris.target])


@pytest.mark.parametrize("kernel", ["sigmoid", Polynomial(2, coef0=-1), lambda A, B: np.tanh(A @ B.T)])
def test_an_indefinite_kernel_is_refused(kernel):
    with pytest.raises(ValueError, match="positive semidefinite"):
        SVC(kernel=kernel, C=np.inf).fit(*two_clouds(20, 2, 9))
