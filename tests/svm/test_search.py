import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_wine, make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit
from sklearn.preprocessing import scale

from mixmargin import SVC, SVCSearch
from tests.svm.reference import two_clouds

WINE = scale(load_wine().data), load_wine().target


def compare(X, y, grid, options=None, fit=None, **search):
    ours = SVCSearch(**grid, **search, **options or {}).fit(X, y, **fit or {})
    theirs = GridSearchCV(SVC(**options or {}), grid, **search).fit(X, y, **fit or {})
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in theirs.cv_results_:
        if "_test_" in key:
            assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-7, err_msg=key)
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.score(X, y), theirs.score(X, y))


def test_scores_equal_those_of_a_grid_search():
    compare(*WINE, {"C": [10, 0.1, 1], "gamma": [0.01, "scale", 1.0]})


def test_a_fold_that_goes_on_alone_does_not_disturb_the_next_values_of_c():
    X, y = make_classification(1500, 2, n_redundant=0, flip_y=0.15, random_state=2)
    grid = {"C": [1, 4, 16, 64, 256, 1024, 4096], "gamma": [1.0]}
    ours, theirs = SVCSearch(**grid, refit=False), GridSearchCV(SVC(), grid, refit=False)
    assert_allclose(*(one.fit(X, y).cv_results_["mean_test_score"] for one in (ours, theirs)), atol=2e-3)


def test_any_splitter_and_score():
    X, y = load_breast_cancer(return_X_y=True)
    grid, groups = {"C": [0.1, 10], "gamma": [0.01, 0.1]}, np.arange(len(y)) % 7
    compare(
        scale(X),
        y,
        grid,
        {"class_weight": "balanced"},
        {"groups": groups},
        cv=GroupKFold(3),
        scoring="roc_auc",
    )
    compare(
        *WINE, {"C": [0.01, 1]}, {"kernel": "linear"}, cv=ShuffleSplit(3, random_state=0), scoring="f1_macro"
    )


def test_several_scores_probabilities_and_a_matrix():
    compare(
        *WINE,
        {"C": [1, 5], "gamma": [0.1]},
        {"probability": True},
        scoring=["neg_log_loss", "accuracy"],
        refit="neg_log_loss",
    )
    compare(WINE[0] @ WINE[0].T, WINE[1], {"C": [0.01, 1]}, {"kernel": "precomputed"})


def test_a_scorer_may_look_into_the_classifier():
    compare(
        *WINE,
        {"C": [0.1, 10], "gamma": [0.1]},
        scoring=lambda model, X, y: model.score(X[:9], y[:9]) - model.n_support_.sum(),
    )


@pytest.mark.parametrize(("n_rows", "width"), [(1500, 110), (2400, 5)])
def test_larger_tables_agree_to_a_row(n_rows, width):
    X, y = two_clouds(n_rows, width, 3)
    grid = {"C": [0.5, 8], "gamma": [0.002, 0.02]}
    ours, theirs = SVCSearch(**grid, cv=3).fit(X, y), GridSearchCV(SVC(), grid, cv=3).fit(X, y)
    assert_allclose(
        ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1.01 / 1500
    )


def test_the_default_grid_follows_the_units():
    plain, scaled = (SVCSearch().fit(unit * WINE[0], WINE[1]) for unit in (1, 1e4))
    assert_allclose(scaled.best_params_["gamma"] * 1e8, plain.best_params_["gamma"])
    assert plain.best_score_ > 0.97


def test_the_default_grid_grows_past_its_edge():
    X = np.random.default_rng(0).uniform(0, 8, (1500, 2))
    search = SVCSearch(cv=3).fit(X, np.floor(X).sum(axis=1) % 2)  # A chessboard needs a narrow kernel.
    gammas = search.cv_results_["param_gamma"]
    assert gammas.min() < search.best_params_["gamma"] < gammas.max()
    assert search.best_params_["gamma"] > 4 / (2 * X.var())
    assert search.best_score_ > 0.85


@pytest.mark.parametrize(
    ("options", "cause"), [({"C": []}, "C is empty"), ({"C": [-1]}, "C must be"), ({"gamma": ["x"]}, "gamma")]
)
def test_a_bad_grid_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        SVCSearch(**options).fit(*WINE)


def test_an_interval_of_intercepts_is_resolved_as_a_fit_resolves_it():
    compare(*WINE, {"C": [1e-3, 0.01, 0.1], "gamma": [1e-3, 1.0]}, {"class_weight": "balanced"})


def test_probabilities_decide_the_default_score_too():
    compare(*WINE, {"C": [0.01, 1], "gamma": [0.1]}, {"probability": True})


def test_a_scorer_gets_the_data_frame():
    X, y = load_wine(return_X_y=True, as_frame=True)
    compare(X, y, {"C": [1, 9], "gamma": [1e-4]}, scoring=lambda m, X, y: m.score(X, y) * X["alcohol"].mean())


def test_a_trial_that_cannot_be_fitted_scores_nan():
    X, y = two_clouds(60, 2, 1)
    splits = [(np.arange(40), np.arange(40, 60))]
    with pytest.warns(FitFailedWarning, match="1 of 2 trials failed.*not separable"):
        search = SVCSearch(C=[np.inf, 1], kernel="linear", cv=splits).fit(X, y)
    assert (search.best_params_, np.isnan(search.cv_results_["mean_test_score"][0])) == ({"C": 1}, True)
    with pytest.raises(ValueError, match="two or more classes"):
        SVCSearch(cv=[(np.arange(0, 40, 2), np.arange(40, 60))]).fit(X, y)


@pytest.mark.parametrize(("gain", "largest"), [(1e-4, 1024), (1e-2, 262_144)])
def test_the_default_grid_follows_a_rising_c_only_while_that_gains_more_than_noise(gain, largest):
    search = SVCSearch(
        gamma=[0.1], refit=False, scoring=lambda model, X, y: gain * np.log(model.C) + X[0, 0] / 1e3
    )
    X = np.arange(40.0)[:, None]
    assert search.fit(X, np.arange(40) % 2).best_params_["C"] == largest
