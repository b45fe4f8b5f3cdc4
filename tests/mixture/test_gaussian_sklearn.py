"""Both mixtures against scikit-learn's: the same iterates, and the same estimator protocol."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture as peer
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mixmargin import BayesianGaussianMixture, GaussianMixture, GaussianMixtureSearch
from tests.mixture.naive_mixture import SKLEARN_TYPES, blobs, random_rows, same_partition

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = random_rows(0, 400, 3, 4, spread=1.5)
SHARED = [
    "weights_",
    "means_",
    "covariances_",
    "precisions_",
    "precisions_cholesky_",
    "lower_bound_",
    "n_iter_",
]
EXPLICIT = {"n_components": 3, "tol": 1e-3, "reg_covar": 1e-4, "max_iter": 40, "random_state": 0}


def assert_same_fit(ours, theirs, attributes=()):
    for name in [*SHARED, *attributes]:
        assert name == "lower_bound_" or np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), (
            name
        )
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7, atol=1e-9, err_msg=name)
    assert ours.converged_ == theirs.converged_
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=1e-8)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("kind", SKLEARN_TYPES)
def test_textbook_em_matches_from_given_parameters(kind):
    first = peer.GaussianMixture(3, covariance_type=kind, max_iter=1, random_state=0).fit(X)
    given = {"weights_init": first.weights_, "means_init": first.means_, "precisions_init": first.precisions_}
    options = EXPLICIT | given | {"covariance_type": kind}
    ours, theirs = GaussianMixture(accelerate=False, **options).fit(X), peer.GaussianMixture(**options).fit(X)
    assert_same_fit(ours, theirs)
    assert_allclose([ours.bic(X), ours.aic(X)], [theirs.bic(X), theirs.aic(X)])


# For "tied" from single rows, scikit-learn divides the scatter of all rows by K; see the list of differences.
@pytest.mark.parametrize(
    ("kind", "start"),
    [(kind, "random") for kind in SKLEARN_TYPES]
    + [(kind, "random_from_data") for kind in ("full", "diag", "spherical")],
)
def test_random_starts_and_restarts_match_draw_for_draw(kind, start):
    options = EXPLICIT | {"covariance_type": kind, "init_params": start, "n_init": 3}
    assert_same_fit(
        GaussianMixture(accelerate=False, **options).fit(X), peer.GaussianMixture(**options).fit(X)
    )


@pytest.mark.parametrize("kind", SKLEARN_TYPES)
@pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
@pytest.mark.parametrize("informed", [False, True])
def test_variational_bayes_matches_from_the_same_responsibilities(kind, prior, informed):
    options = EXPLICIT | {
        "covariance_type": kind,
        "init_params": "random",
        "weight_concentration_prior_type": prior,
    }
    if informed:
        options |= {"mean_prior": np.ones(4), "mean_precision_prior": 0.3, "degrees_of_freedom_prior": 7.5}
        options["covariance_prior"] = {"diag": np.arange(1.0, 5), "spherical": 2.0}.get(kind, np.eye(4) + 1)
    names = ["weight_concentration_", "mean_precision_", "degrees_of_freedom_", "mean_", "covariance_"]
    assert_same_fit(
        BayesianGaussianMixture(accelerate=False, **options).fit(X),
        peer.BayesianGaussianMixture(**options).fit(X),
        names[:3] + [f"{name}prior_" for name in names],
    )


@pytest.mark.parametrize("name", ["GaussianMixture", "BayesianGaussianMixture"])
def test_warm_starts_match_step_for_step(name):
    options = EXPLICIT | {"init_params": "random", "max_iter": 1, "warm_start": True}
    ours, theirs = globals()[name](**options), getattr(peer, name)(**options)
    for _ in range(8):
        assert_same_fit(ours.fit(X), theirs.fit(X))


@pytest.mark.parametrize("estimator", [GaussianMixture, BayesianGaussianMixture])
def test_a_fit_that_runs_out_of_steps_says_so(estimator):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = estimator(n_components=3, init_params="kmeans", max_iter=2, random_state=0).fit(X)
    assert (model.converged_, model.diagnostics_.stop_reason, model.n_iter_) == (False, "max_iter", 2)
    assert model.diagnostics_.remaining_gain > 1e-6


@parametrize_with_checks(
    [
        GaussianMixture(),
        GaussianMixture(2, n_init=2),
        BayesianGaussianMixture(n_components=2, n_init=1),
        GaussianMixtureSearch((1, 2), covariance_types=("diag",)),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipelines_grid_search_frames_and_pickles():
    rows, y = blobs([[0, 0], [9, 0], [0, 9]], 40)
    order = np.random.default_rng(0).permutation(len(y))
    frame = pd.DataFrame(rows[order], columns=["a", "b"])
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), GaussianMixture(random_state=0))
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 2, 3]}, cv=2).fit(frame)
    labels = pickle.loads(pickle.dumps(search)).predict(frame)
    assert same_partition(labels, y[order])
    assert_array_equal(clone(search.best_estimator_).fit_predict(frame), labels)
    with pytest.raises(ValueError, match="feature names"):
        search.best_estimator_[-1].predict(frame[["b", "a"]])


@pytest.mark.parametrize(
    "factor", [np.linalg.cholesky, lambda P: np.linalg.inv(np.linalg.cholesky(np.linalg.inv(P))).mT]
)
def test_attributes_set_by_hand_predict_as_in_scikit_learn(factor):
    theirs, ours = peer.GaussianMixture(3, random_state=0).fit(X), GaussianMixture(3)
    ours.weights_, ours.means_, ours.precisions_cholesky_ = (
        theirs.weights_,
        theirs.means_,
        factor(theirs.precisions_),
    )
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))
    with pytest.raises(ValueError, match="'means_' should have the shape"):
        ours.predict(X[:, :3])


@pytest.mark.parametrize("options", [{}, {"init_params": "kmeans"}, {"accelerate": False}])
def test_a_limit_on_steps_that_suits_scikit_learn_gives_no_warning(options):
    rows = np.random.default_rng(0).standard_gamma(9, (4000, 2))
    theirs = peer.GaussianMixture(5, random_state=0).fit(rows)
    ours = GaussianMixture(5, max_iter=theirs.n_iter_ + 2, random_state=0, **options).fit(rows)
    assert ours.converged_
    assert ours.diagnostics_.stop_reason == "max_iter"
    assert ours.score(rows) >= theirs.score(rows)


def test_a_run_that_is_cut_short_after_a_plateau_has_not_converged():
    rows = np.random.default_rng(0).normal(size=(600, 2)) + np.repeat([0, 6], 300)[:, None]
    with pytest.warns(ConvergenceWarning):
        model = GaussianMixture(2, init_params="random", max_iter=16, random_state=0).fit(rows)
    assert np.diff(model.diagnostics_.history).min() < 1e-3
    assert not model.converged_
