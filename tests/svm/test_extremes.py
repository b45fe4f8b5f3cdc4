"""Siblings of the hard cases: rare classes, extreme scales, and kernels that are not what they seem."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm as libsvm

from mixmargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from mixmargin.kernels import Kernel, Linear
from tests.svm.reference import judge, two_clouds


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_rare_class_among_many_rows_is_found(seed, class_weight):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(10_000, 3)), np.zeros(10_000, int)
    y[random.choice(10_000, 1 + seed, replace=False)] = 1
    X[y == 1] += 6
    assert_array_equal(SVC(kernel="linear", class_weight=class_weight).fit(X, y).predict(X), y)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_targets_far_inside_the_tube_give_a_constant(kernel):
    X, y = two_clouds(100, 3, 2)
    assert len(SVR(kernel=kernel).fit(X, 1e-16 * y).support_) == 0


@pytest.mark.parametrize("scale", [1e5, 1e7])
@pytest.mark.parametrize("model", [NuSVR(kernel="linear"), NuSVC(kernel="linear", nu=0.6)])
def test_the_nu_forms_bear_one_huge_column(model, scale):
    X, y = two_clouds(200, 3, 2)
    decide = model.predict if isinstance(model, NuSVR) else model.decision_function
    model.fit(X * [1e3, 1, 1], y)  # By now that column's weight costs nothing.
    expected = decide(X * [1e3, 1, 1])
    model.fit(X * [scale, 1, 1], y)
    assert_allclose(decide(X * [scale, 1, 1]), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("model", [NuSVR(gamma=1), SVR(gamma=1, epsilon=0)])
def test_a_tube_that_closes_interpolates_tiny_targets(model, seed):
    X, _ = two_clouds(200, 3, 2, seed)
    y = 1e-7 * np.sin(X.sum(axis=1))
    assert_allclose(model.fit(X, y).predict(X), y, atol=1e-10)


@pytest.mark.parametrize("model", [SVR(C=1e6), NuSVR(C=1e6)])
def test_a_huge_c_with_most_multipliers_free_ends_with_proof(model):
    X, noise = np.hsplit(np.random.default_rng(0).normal(size=(800, 6)), [5])
    y = X.sum(axis=1) / 2 + 0.3 * noise[:, 0]
    errors = np.abs(model.fit(X, y).predict(X) - y)
    free = model.support_[np.abs(model.dual_coef_[0]) < 1e6]
    assert np.ptp(errors[free]) <= 1e-3
    assert np.delete(errors, model.support_).max(initial=0) <= errors[free].max() + 1e-3


def test_columns_of_zeros_do_not_change_a_badly_scaled_hard_margin():
    X, y = two_clouds(600, 3, 9)
    X *= [1e-6, 1, 1e6]
    narrow, wide = (
        SVC(kernel="linear", C=np.inf).fit(rows, y) for rows in (X, np.pad(X, [(0, 0), (0, 700)]))
    )
    assert_allclose(wide.margin_, narrow.margin_, rtol=1e-3)


@pytest.mark.parametrize("n_rows", [100, 900])
def test_a_linear_one_class_fit_around_the_origin_has_no_normal(n_rows):
    X = 1e3 * np.random.default_rng(0).normal(size=(n_rows, 3))
    assert_allclose(OneClassSVM(kernel="linear").fit(X).coef_, 0, atol=1e-5)


def test_nu_takes_an_indefinite_kernel_that_has_a_margin():
    X, y = two_clouds(100, 2, 3)
    ours, theirs = (module(kernel="sigmoid", gamma=0.1).fit(X, y) for module in (NuSVC, libsvm.NuSVC))
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_an_offset_hides_neither_asymmetry_nor_a_negative_eigenvalue():
    X, y = two_clouds(100, 3, 1)
    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel="precomputed").fit(X @ X.T + 1e6 + np.triu(np.full((100, 100), 0.5), 1), y)
    assert SVC(kernel="precomputed").fit(np.tanh(2 * X @ X.T + 1) + 1e7, y).certificate_.claim == "KKT point"


@pytest.mark.parametrize("n_rows", [100, 700])
def test_a_matrix_with_rounding_in_it_is_certified_as_it_is(n_rows):
    X, y = two_clouds(n_rows, 3, 1)
    K = X @ X.T + 1e-7 * np.random.default_rng(0).normal(size=(n_rows, n_rows))
    model = SVC(kernel="precomputed").fit(K, y)
    beta, values = model.dual_coef_[0], model.decision_function(K)
    primal = beta @ values[model.support_] / 2 + np.maximum(0, 1 - (2 * y - 1) * values).sum()
    assert_allclose(model.certificate_.primal, primal, rtol=1e-12)


@dataclass(frozen=True)
class Stretched(Linear):
    def gram(self, X, Z):
        return 25 * X @ Z.T


class Holed(Kernel):
    is_psd = True

    def gram(self, X, Z):
        return np.where(X @ Z.T < -8, np.nan, X @ Z.T)


def test_a_subclass_is_taken_at_its_word():
    X, y = two_clouds(100, 3, 1)
    expected = SVC(kernel="linear").fit(5 * X, y).decision_function(5 * X)
    assert_allclose(SVC(kernel=Stretched()).fit(X, y).decision_function(X), expected, atol=1e-8)
    with pytest.raises(ValueError, match="finite value"):
        SVC(kernel=Holed()).fit(*two_clouds(700, 3, 1))


def test_a_tiny_cache_still_reaches_the_optimum_at_a_huge_c():
    X, y = two_clouds(1500, 2, 1.5)
    assert judge(SVC(C=1e5, cache_size=1).fit(X, y), X, y, 1e5).violation <= 1e-3


def test_a_huge_c_on_rows_that_each_have_three_targets_ends_with_proof():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 3)).repeat(3, axis=0)
    y = X[:, 0] + random.normal(size=len(X))
    model = SVR(C=1e7).fit(X, y)
    assert model.certificate_.converged
    # With so little regularisation each row's loss is least: within epsilon of its median target.
    misses = np.abs(model.predict(X[::3]) - np.median(y.reshape(-1, 3), axis=1))
    assert np.median(misses) <= model.epsilon + 2e-3


@pytest.mark.parametrize("seed", [1, 5, 7])
def test_a_linear_nu_classifier_on_large_columns_takes_few_of_newtons_steps(seed):
    X, y = np.random.default_rng(seed).normal(size=(2000, 3)), np.arange(2000) % 2
    model = NuSVC(kernel="linear", max_iter=300).fit((X + np.outer(y, [3, 0, 0])) * [500, 300, 5], y)
    assert model.certificate_.converged


@pytest.mark.parametrize("name", ["NuSVC", "NuSVR"])
@pytest.mark.parametrize("newton_fails", [False, True])
def test_the_linear_nu_forms_match_libsvm_by_either_method(name, newton_fails, monkeypatch):
    if newton_fails:
        monkeypatch.setattr("mixmargin.svm.lagrangian._MAX_FRUITLESS_STEPS", 1)
    X, y = two_clouds(700, 4, 2)  # The margin is unique unless nu is a whole number of rows.
    ours = {"NuSVC": NuSVC, "NuSVR": NuSVR}[name](kernel="linear", nu=0.601, tol=1e-6).fit(X, y)
    assert_allclose(
        ours.coef_, getattr(libsvm, name)(kernel="linear", nu=0.601, tol=1e-6).fit(X, y).coef_, atol=1e-4
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("max_iter", [100, 200, 300])
def test_a_linear_nu_fit_that_is_cut_short_keeps_what_it_had_found(max_iter):
    X, y = two_clouds(300, 5, 4)
    assert NuSVC(kernel="linear", max_iter=max_iter).fit(X, y).score(X, y) > 0.9


def test_a_limit_on_the_steps_of_many_linear_classes_counts_newtons():
    X, y = np.random.default_rng(0).normal(size=(1500, 5)), np.arange(1500) % 5
    assert SVC(kernel="linear", max_iter=100).fit(X + np.eye(5)[y], y).certificate_.converged


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_far_rows_do_not_loosen_the_tolerance_of_a_bounded_kernel():
    X = np.random.default_rng(0).normal(size=(1000, 20))
    X[5:8] *= 1e7
    model, alpha = OneClassSVM(kernel="sigmoid", gamma=0.05, nu=0.1).fit(X), np.zeros(len(X))
    alpha[model.support_] = model.dual_coef_[0]
    scores = -np.tanh(0.05 * X @ X.T) @ alpha
    violation = scores[alpha < 1].max() - scores[alpha > 0].min()
    assert_allclose(model.certificate_.kkt_violation, max(violation, 0), atol=1e-9)
