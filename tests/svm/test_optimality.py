"""Fits end at the optimum, and the certificate tells the truth about them."""

import warnings

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm as libsvm
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning

from mixmargin import SVC
from mixmargin.kernels import RBF, Linear, Polynomial
from tests.svm.reference import coefficients, judge, naive_gram, solve_dual, two_clouds


def awkward_problem(seed):
    """Return a small problem with random scales, weights, duplicates, kernel and C."""
    random = np.random.default_rng(seed)
    n, d = random.integers(4, 60), random.integers(1, 6)
    X, y = two_clouds(n, d, random.choice([0, 1, 3, 6]), seed)
    if random.random() < 0.2:
        X = X.round()
    if random.random() < 0.3:
        X[random.integers(n, size=n // 4)] = X[random.integers(n, size=n // 4)]
    X = X * [1, 10 ** random.uniform(-6, 6), 10 ** random.uniform(-6, 6, d)][random.integers(3)]
    weights = [np.ones(n), 1.0 * random.integers(1, 4, n), 10 ** random.uniform(-2, 2, n)][random.integers(3)]
    gamma = 10 ** random.uniform(-1.5, 1) / (d * X.var() or 1) if random.random() < 0.8 else 1.0
    choices = [
        Linear(),
        RBF(gamma),
        Polynomial(int(random.integers(2, 4)), gamma, float(random.integers(2))),
        RBF(gamma) + gamma * Linear(),
        RBF(gamma) * Polynomial(1, gamma),
    ]
    return X, y, weights, choices[random.integers(len(choices))], 10 ** random.uniform(-3, 8)


@settings(max_examples=400)
@given(st.integers(0, 2**32))
@example(0)
def test_the_certificate_is_honest_and_clarabel_does_no_better(seed):
    X, y, weights, kernel, C = awkward_problem(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = SVC(kernel=kernel, C=C).fit(X, y, weights)
    proof, K, signs, bounds = model.certificate_, naive_gram(kernel, X, X), 2.0 * y - 1, C * weights
    assert len(caught) == model.fit_status_ == (not proof.converged)
    if not proof.converged:
        # Only where float64 cannot hold the terms of the decision function.
        assert kernel != Linear()
        assert bounds.max() * K.max() > 1e11
        return

    verdict = judge(model, X, y, bounds)
    assert verdict.violation <= 1e-3
    assert verdict.relative_gap <= (1e-4 if kernel == Linear() else 1e-3)
    assert_allclose([proof.primal, proof.dual], [verdict.primal, verdict.dual], rtol=1e-3)
    if 1e-4 < C * K.max() < 1e4 and C < 1e4:  # Where Clarabel itself is accurate.
        _, optimum = solve_dual(K, signs, np.minimum(0, signs * bounds), np.maximum(0, signs * bounds))
        assert_allclose(verdict.dual, optimum, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_small_problems_reach_clarabels_multipliers(kernel):
    X, y = two_clouds(50, 3, 2)
    model, signs = SVC(kernel=kernel, C=3).fit(X, y), 2.0 * y - 1
    K = naive_gram(model.kernel_, X, X)
    beta, _ = solve_dual(K, signs, np.minimum(0, 3 * signs), np.maximum(0, 3 * signs))
    assert_allclose(coefficients(model, 50), beta, atol=1e-6)
    assert model.certificate_.kkt_violation < 1e-12


LARGER = {
    "shrunk": (*two_clouds(5000, 4, 2), {"C": 10}),
    "not shrunk": (*two_clouds(2500, 4, 2), {"C": 10, "shrinking": False}),
    "mostly free": (*two_clouds(2200, 8, 1), {"C": 100, "gamma": 1}),
    "wide": (*two_clouds(900, 120, 2), {"C": 10}),
    "cached whole": (*two_clouds(1100, 1000, 2), {"C": 10}),
    "cached in part": (*two_clouds(1100, 1000, 40), {"kernel": "poly", "coef0": 1}),
    "cache too small": (*two_clouds(900, 120, 2), {"C": 10, "cache_size": 0.5}),
    "polynomial": (*two_clouds(1500, 5, 2), {"kernel": "poly", "coef0": 1}),
    "linear, screened": (*two_clouds(8000, 3, 2), {"kernel": "linear", "C": 0.1}),
    "linear, wide": (*two_clouds(600, 400, 2), {"kernel": "linear"}),
}


@pytest.mark.parametrize("case", LARGER)
def test_the_dual_objective_matches_libsvm(case):
    X, y, options = LARGER[case]
    ours, theirs = SVC(**options).fit(X, y), libsvm.SVC(**options).fit(X, y)
    beta = theirs.dual_coef_[0]
    their_dual = np.abs(beta).sum() - beta @ ours.kernel_(theirs.support_vectors_) @ beta / 2
    f = ours.decision_function(X)
    beta, slack = coefficients(ours, len(y)), np.maximum(0, 1 - (2 * y - 1) * f)
    squared_norm = beta @ (f - ours.intercept_[0])
    assert np.abs(beta).sum() - squared_norm / 2 >= their_dual * (1 - 1e-5)
    assert_allclose(ours.certificate_.dual, np.abs(beta).sum() - squared_norm / 2, rtol=1e-9)
    assert_allclose(ours.certificate_.primal, squared_norm / 2 + ours.C * slack.sum(), rtol=1e-9)
    assert_allclose(f, theirs.decision_function(X), atol=2e-2)


@pytest.mark.parametrize(
    "options",
    [
        {"C": 1e6, "gamma": 0.1},
        {"C": 1e5, "kernel": "poly", "degree": 2, "coef0": 1},
        {"C": 1e8, "kernel": "linear"},
    ],
)
def test_ill_conditioned_problems_too_large_for_one_block_end_with_proof(options):
    X, y = two_clouds(1200, 2, 1.5)
    verdict = judge(SVC(**options).fit(X, y), X, y, options["C"])
    assert verdict.violation <= 1e-3
    assert verdict.relative_gap <= 1e-3


def test_a_huge_c_on_separable_classes_closes_the_gap():
    X, y = two_clouds(700, 3, 9)
    assert judge(SVC(C=1e12).fit(X, y), X, y, 1e12).relative_gap <= 1e-3


def test_unscaled_columns_do_not_stop_the_linear_solver():
    X, y = load_breast_cancer(return_X_y=True)
    assert judge(SVC(kernel="linear", C=1e4).fit(X, y), X, y, 1e4).relative_gap <= 1e-4


@pytest.mark.parametrize("offset_column", [False, True])
def test_wide_sparse_rows_reach_the_optimum(offset_column):
    X = sparse.random_array((700, 3000), density=0.005, rng=0, format="csr")
    y = (X @ np.random.default_rng(0).normal(size=3000) > 0).astype(int)
    if offset_column:  # Coordinate ascent cannot centre it, and must hand over.
        X = sparse.hstack([X, 1e4 + y[:, None]], format="csr")
    verdict = judge(SVC(kernel="linear").fit(X, y), X, y, 1.0)
    assert verdict.violation <= 1e-3
    assert verdict.relative_gap <= 1e-4


def test_a_fit_that_is_cut_short_says_so():
    X, y = load_digits(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="max_iter=20"):
        model = SVC(max_iter=20).fit(X, y > 4)
    verdict = judge(model, X, y > 4, 1.0)
    assert (model.certificate_.converged, model.certificate_.claim, model.fit_status_) == (
        False,
        "nothing",
        1,
    )
    assert model.n_iter_.tolist() == [20]
    assert_allclose(model.certificate_.gap, verdict.primal - verdict.dual, rtol=1e-9)
    assert_allclose(model.certificate_.kkt_violation, verdict.violation, rtol=1e-9)


def test_a_problem_beyond_float64_warns_and_still_classifies():
    X, y = two_clouds(200, 2, 2)
    with pytest.warns(ConvergenceWarning, match="float64"):
        model = SVC(kernel="poly", degree=3, gamma=1, C=1e6).fit(1e4 * X, y)
    assert model.score(1e4 * X, y) >= SVC(kernel="poly", C=1e3).fit(X, y).score(X, y) - 0.02


def test_an_indefinite_kernel_claims_a_kkt_point_only():
    X, y = two_clouds(80, 2, 2)
    assert SVC(kernel="sigmoid").fit(X, y).certificate_.claim == "KKT point"
    assert SVC(kernel="precomputed").fit(np.tanh(X @ X.T), y).certificate_.claim == "KKT point"
    assert SVC(kernel="precomputed").fit(X @ X.T, y).certificate_.claim == "optimum"
