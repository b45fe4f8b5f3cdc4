"""The five estimators against LIBSVM, and the invariances that they share."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm as libsvm
from sklearn.base import clone

import mixmargin as mm
from tests.svm.reference import dense, two_clouds

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def table_for(name, n_rows, seed=0):
    X, y = two_clouds(n_rows, 4, 3, seed)
    return (X + 2, np.sin(X[:, 0]) + X[:, 1] * y) if "SVR" in name else (X + 2, y)


def values(model, X):
    return model.predict(X) if "SVR" in type(model).__name__ else model.decision_function(X)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("n_rows", [80, 1100])
def test_decision_values_match_libsvm(name, kernel, n_rows):
    X, y = table_for(name, n_rows)
    weights = np.random.default_rng(1).uniform(0.5, 2, n_rows)
    options = {"kernel": kernel, "gamma": 0.1, "degree": 2, "tol": 1e-6}
    ours = getattr(mm, name)(**options).fit(X, y, weights)
    theirs = getattr(libsvm, name)(**options).fit(X, y, weights)
    expected = values(theirs, X)
    assert_allclose(values(ours, X), expected, atol=1e-3 * np.abs(expected).max())
    assert ours.certificate_.converged
    for attribute in ("dual_coef_", "intercept_", "n_support_", "n_iter_", "support_vectors_"):
        assert np.ndim(getattr(ours, attribute)) == np.ndim(getattr(theirs, attribute))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n_rows", [60, 900])
def test_a_weight_equals_repeated_rows(name, kernel, n_rows):
    X, y = table_for(name, n_rows)
    weights = np.random.default_rng(2).integers(0, 4, n_rows)
    order = np.random.default_rng(3).permutation(np.arange(n_rows).repeat(weights))
    model = getattr(mm, name)(kernel=kernel)
    weighted, repeated = clone(model).fit(X, y, weights), clone(model).fit(X[order], y[order])
    exact = kernel == "rbf" or n_rows < 100  # The linear solvers leave repeats unmerged.
    assert_allclose(values(weighted, X), values(repeated, X), atol=1e-9 if exact else 5e-3)
    assert_allclose(X[order][repeated.support_], repeated.support_vectors_)
    if name != "NuSVC":
        assert np.abs(repeated.dual_coef_).max() <= 1


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_sparse_rows_give_the_dense_model(name, kernel):
    X, y = table_for(name, 150)
    X = np.maximum(X - 2, 0)
    model = getattr(mm, name)(kernel=kernel, **({"nu": 0.7} if name == "NuSVC" else {}))
    from_dense, from_sparse = clone(model).fit(X, y), clone(model).fit(sparse.csr_array(X), y)
    expected = values(from_dense, X)
    for fitted in (from_dense, from_sparse):
        for rows in (X, sparse.csc_matrix(X)):
            assert_allclose(values(fitted, rows), expected, atol=1e-7)
    assert sparse.issparse(from_sparse.support_vectors_)


def test_a_million_sparse_columns_are_never_made_dense():
    X = sparse.random_array((600, 1_000_000), density=2e-5, rng=0, format="csr")
    X = sparse.hstack([X, np.arange(600)[:, None] % 2], format="csr")
    y = np.arange(600) % 2
    ours, theirs = mm.SVC(gamma=0.1).fit(X, y), libsvm.SVC(gamma=0.1).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=5e-3)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_thread_count_changes_nothing(name, kernel):
    X, y = table_for(name, 3000)
    one, three = (getattr(mm, name)(kernel=kernel, n_threads=n).fit(X, y) for n in (1, 3))
    assert_array_equal(one.dual_coef_, three.dual_coef_)
    assert_array_equal(values(one, X), values(three, X))


@pytest.mark.parametrize("name", NAMES)
def test_a_warm_start_reaches_the_same_optimum_in_fewer_steps(name):
    X, y = table_for(name, 1200)
    change = {"C": 1.1} if name in ("SVC", "SVR") else {"nu": 0.51}
    cold = getattr(mm, name)(**change).fit(X, y)
    warm = getattr(mm, name)(warm_start=True).fit(X, y).set_params(**change).fit(X, y)
    assert_allclose(warm.certificate_.dual, cold.certificate_.dual, rtol=1e-3 if name == "NuSVC" else 1e-5)
    assert np.sum(warm.fit(X, y).n_iter_) < np.sum(cold.n_iter_) / 10
    assert warm.fit(X[:100], y[:100]).certificate_.converged


@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_regression_follows_the_targets_offset_and_units(name, kernel):
    X, y = table_for(name, 700)
    shape = {"nu": 0.437} if name == "NuSVR" else {}  # A whole number of rows would leave b an interval.
    expected = getattr(mm, name)(kernel=kernel, tol=1e-6, **shape).fit(X, y).predict(X)
    for unit, offset in ((1, 1e9), (1e-9, 0), (1e6, 0)):
        options = {"epsilon": 0.1 * unit} if name == "SVR" else shape
        moved = getattr(mm, name)(kernel=kernel, C=unit, tol=1e-6, **options).fit(X, unit * y + offset)
        assert_allclose((moved.predict(X) - offset) / unit, expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_regression_certificate_holds_the_true_objectives(kernel):
    X, y = table_for("SVR", 700)
    model = mm.SVR(kernel=kernel, C=2).fit(X, y)
    beta = dense(model.dual_coef_)[0]
    squared_norm = beta @ model.kernel_(model.support_vectors_) @ beta
    loss = np.maximum(0, np.abs(model.predict(X) - y) - 0.1).sum()
    assert_allclose(model.certificate_.primal, squared_norm / 2 + 2 * loss, rtol=1e-8)
    assert_allclose(
        model.certificate_.dual,
        beta @ y[model.support_] - 0.1 * np.abs(beta).sum() - squared_norm / 2,
        rtol=1e-8,
    )


@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_constant_target_is_predicted(name, kernel):
    X, _ = table_for(name, 30)
    assert_allclose(getattr(mm, name)(kernel=kernel).fit(X, np.full(30, 7.0)).predict(X), 7)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n_rows", [40, 700])
def test_an_infinite_c_fits_within_epsilon_or_says_that_nothing_does(kernel, n_rows):
    X, noise = np.hsplit(np.random.default_rng(0).uniform(-1, 1, (n_rows, 3)), [2])
    y = X @ [1, 2] + 0.09 * noise[:, 0]
    model = mm.SVR(kernel=kernel, C=np.inf).fit(X, y)
    assert_allclose(np.abs(model.predict(X) - y).max(), 0.1, atol=1e-3)
    with pytest.raises(ValueError, match="within epsilon"):
        model.fit(np.r_[X, X[:1]], np.r_[y, y[0] + 1])


@pytest.mark.parametrize("nu", [0.01, 0.2, 1.0])
@pytest.mark.parametrize("n_rows", [200, 2500])
def test_nu_bounds_the_outliers_and_the_support(nu, n_rows):
    X, _ = two_clouds(n_rows, 3, 2)
    model = mm.OneClassSVM(nu=nu).fit(X)
    assert (model.predict(X) == -1).mean() <= nu <= len(model.support_) / n_rows


def test_an_infeasible_nu_is_an_error_that_gives_the_limit():
    X, _ = two_clouds(100, 2, 0)
    with pytest.raises(ValueError, match=r"nu is infeasible.* 0\.2;"):
        mm.NuSVC(nu=0.21).fit(X, np.arange(100) < 10)
    assert mm.NuSVC(nu=0.2).fit(X, np.arange(100) < 10).certificate_.converged


@pytest.mark.parametrize("n_rows", [100, 900])
def test_a_nu_below_the_overlap_is_an_error(n_rows):
    with pytest.raises(ValueError, match="too small"):
        mm.NuSVC(nu=0.05, kernel="linear").fit(*two_clouds(n_rows, 2, 1))


@pytest.mark.parametrize("kernel", ["linear", "poly"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_that_meet_with_no_rounding_at_all_have_no_margin_either(kernel, n_classes):
    y = np.arange(12) % n_classes
    X = np.vstack([np.zeros((9, 3)), np.eye(3)])
    with pytest.raises(ValueError, match="too small"):
        mm.NuSVC(nu=0.1, kernel=kernel).fit(X, y)
