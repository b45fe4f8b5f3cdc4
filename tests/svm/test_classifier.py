"""Many classes, class weights, probabilities, the margin report, and life inside scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit
from sklearn import svm as libsvm
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, load_wine, make_blobs
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from mixmargin import SVC, NuSVC
from mixmargin.kernels import RBF, Polynomial
from mixmargin.svm.probability import couple, fit_sigmoids
from tests.svm.reference import two_clouds


def four_clouds(n_rows, seed=0):
    y = np.arange(n_rows) % 4
    return np.random.default_rng(seed).normal(size=(n_rows, 4)) + 2 * np.eye(4)[y], y


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_attributes_have_scikit_learns_layouts_and_signs(kernel, n_classes):
    X, y = four_clouds(160)
    X, y = X[y < n_classes], np.array(["d", "b", "c", "a"])[y[y < n_classes]]
    options = {"kernel": kernel, "class_weight": {"b": 3}, "tol": 1e-9}
    ours, theirs = SVC(**options).fit(X, y), libsvm.SVC(**options).fit(X, y)
    for name in ("classes_", "support_", "n_support_", "class_weight_", "support_vectors_", "shape_fit_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for name in ("dual_coef_", "intercept_", *(["coef_"] if kernel == "linear" else [])):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-3)
    grid = np.random.default_rng(1).normal(size=(3000, 4))
    for options in ({}, {"break_ties": True}, {"break_ties": False, "decision_function_shape": "ovo"}):
        ours.set_params(**options), theirs.set_params(**options)
        assert (ours.predict(grid) != theirs.predict(grid)).sum() <= 1
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


def test_each_pair_is_the_machine_of_its_two_classes():
    X, y = four_clouds(120)
    model = SVC(gamma=0.3, decision_function_shape="ovo").fit(X, y)
    alone = SVC(gamma=0.3).fit(X[y % 2 == 1], y[y % 2 == 1])
    assert_allclose(model.decision_function(X)[:, 4], -alone.decision_function(X), atol=1e-9)
    assert_allclose(
        [model.certificate_.pairs[4].dual, model.margin_[4]], [alone.certificate_.dual, alone.margin_]
    )
    assert model.certificate_.relative_gap == max(pair.relative_gap for pair in model.certificate_.pairs)


def test_many_classes_do_not_depend_on_the_thread_count():
    X, y = load_digits(return_X_y=True)
    one, three = (SVC(probability=True, n_threads=n).fit(X[:900], y[:900]) for n in (1, 3))
    assert_array_equal(one.predict_proba(X), three.predict_proba(X))


def test_balanced_classes_count_weights_as_rows():
    X, y = two_clouds(60, 2, 1)
    model = SVC(class_weight="balanced").fit(X, y, sample_weight=1 + 2 * y)
    assert_allclose(model.class_weight_, [2, 2 / 3])


def test_pipelines_searches_and_pickles_work_on_data_frames():
    X, y = load_wine(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(
        StandardScaler().set_output(transform="pandas"), SVC(kernel=Polynomial(2) + RBF())
    )
    grid = {"svc__kernel__k1__degree": [1, 2], "svc__kernel__k2__sigma": [3.0]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(X, y)
    model = pickle.loads(pickle.dumps(search.best_estimator_))[-1]
    assert search.best_score_ > 0.9
    assert model.kernel_.k2 == RBF(sigma=3)
    assert pipeline[-1].kernel == Polynomial(2) + RBF()
    assert model.feature_names_in_.tolist() == X.columns.tolist()
    with pytest.raises(ValueError, match="feature names"):
        model.predict(X[X.columns[::-1]])


def test_a_function_a_matrix_and_a_name_give_one_model():
    X, y = load_iris(return_X_y=True)
    kernel = RBF(0.5)
    expected = cross_val_score(SVC(gamma=0.5), X, y)
    assert_allclose(cross_val_score(SVC(kernel=lambda A, B: kernel(A, B)), X, y), expected)
    assert_allclose(cross_val_score(SVC(kernel="precomputed"), kernel(X), y), expected)


def test_a_kernel_function_may_take_any_objects():
    def shared_letters(these, those):
        return [[len(set(a) & set(b)) for b in those] for a in these]

    model = SVC(kernel=shared_letters).fit(["ab", "abc", "ac", "xy", "xyz", "yz"], [0, 0, 0, 1, 1, 1])
    assert model.predict(["bc", "zx"]).tolist() == [0, 1]


@pytest.mark.parametrize("estimator", [SVC(), SVC(kernel="linear"), NuSVC()])
def test_probabilities_are_near_the_true_posterior(estimator):
    (X, y), (new, labels) = four_clouds(1200), four_clouds(4000, seed=1)
    model = clone(estimator).set_params(probability=True).fit(X, y)
    posterior = np.exp(2 * new) / np.exp(2 * new).sum(axis=1, keepdims=True)
    assert log_loss(labels, model.predict_proba(new)) < log_loss(labels, posterior) + 0.07
    assert_array_equal(model.predict(new), model.predict_proba(new).argmax(axis=1))


def test_the_sigmoid_maximises_platts_likelihood():
    random = np.random.default_rng(0)
    signs, weights = random.choice([-1.0, 1.0], 200), random.uniform(1, 3, 200)
    values = signs + random.normal(size=200)
    n_positive, n_negative = weights[signs > 0].sum(), weights[signs < 0].sum()
    targets = np.where(signs > 0, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))

    def loss(theta):
        p = expit(-(theta[0] * values + theta[1]))
        return -weights @ (targets * np.log(p) + (1 - targets) * np.log(1 - p))

    assert_allclose(
        fit_sigmoids(values, signs, weights, np.array([len(values)]), 1.0)[0],
        minimize(loss, [0, 0]).x,
        atol=1e-5,
    )


def test_coupling_recovers_consistent_probabilities():
    p = np.array([0.5, 0.3, 0.15, 0.05])
    first, second = np.triu_indices(4, 1)
    log_odds = np.log(p[first] / p[second])[None]
    assert_allclose(couple(log_odds, -np.ones(6), np.zeros(6), 4, np.arange(4)), [p])


@pytest.mark.parametrize("size", [1, 2, 3, 5, 8])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_tiny_classes_keep_their_labels_under_probabilities(size, kernel):
    y = np.repeat([0, 1, 2], [size, size, 40])
    X = 8 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(len(y), 3)) / 2
    model = SVC(kernel=kernel, C=10, probability=True).fit(X, y)
    assert_array_equal(model.predict(X), y)


def test_probabilities_survive_a_table_of_few_distinct_rows():
    X = np.tile([[0, 0], [1, 1], [0, 1], [1, 0]], (50, 1))
    y = X.sum(axis=1) % 2
    assert SVC(probability=True).fit(X, y).predict_proba(X)[np.arange(200), y].min() > 0.95


def test_probabilities_treat_a_weight_as_repeated_rows():
    X, y = four_clouds(100)
    weights = np.arange(100) % 3
    weighted = SVC(probability=True).fit(X, y, weights)
    repeated = SVC(probability=True).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-9)


def test_a_class_of_no_weight_has_no_probability():
    X, y = four_clouds(120)
    got = SVC(probability=True).fit(X, y, 1.0 * (y != 1)).predict_proba(X)
    assert_array_equal(got[:, 1], 0)
    assert_allclose(got.sum(axis=1), 1)


def test_class_weights_still_move_predictions_under_probabilities():
    X, y = two_clouds(2000, 2, 1.5)
    kept = (y == 0) | (np.arange(2000) < 120)
    model = SVC(class_weight="balanced", probability=True).fit(X[kept], y[kept])
    assert model.predict(X[y == 1]).mean() > 0.6


def test_the_report_shows_each_row_of_many_classes_in_its_worst_pair():
    X, y = load_wine(return_X_y=True)
    X = scale(X)
    model = SVC(decision_function_shape="ovo").fit(X, y)
    report, values = pd.DataFrame(dict(model.margin_report(X, y))), model.decision_function(X)
    own = [values[:, [0, 1]], values[:, [0, 2]] * [-1, 1], -values[:, [1, 2]]]
    assert_allclose(report.functional_margin, [own[label][row].min() for row, label in enumerate(y)])
    assert (report.alpha[report.status == "outside"] == 0).all()
    assert (report.alpha[report.status.isin(["inside", "misclassified"])] == 1).all()
    with pytest.raises(ValueError, match="passed to fit"):
        model.margin_report(X[::-1], y[::-1])


@pytest.mark.parametrize("shape", ["ovo", "ovr"])
@pytest.mark.parametrize("n_classes", [3, 12])
def test_one_row_gets_the_values_that_it_gets_among_many(shape, n_classes):
    X, y = make_blobs(2400, 4, centers=n_classes, cluster_std=4, random_state=0)
    model = SVC(decision_function_shape=shape).fit(X[:300], y[:300])
    alone = np.vstack([model.decision_function(X[row : row + 1]) for row in range(20)])
    assert_allclose(alone, model.decision_function(X)[:20], atol=1e-11)
    assert_array_equal([model.predict(X[row : row + 1])[0] for row in range(20)], model.predict(X)[:20])
