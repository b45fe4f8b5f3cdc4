"""The points 0, 1, 2, 3 and other examples that are worked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixmargin import GaussianMixture

X = np.arange(4.0)[:, None]
#: After each M step: the lower mean (the other is 3 minus it), the variances, the total log-likelihood.
TRACE = [
    (0.5, 1.0, -6.224644776874542),
    (0.7056095204513477, 0.6189437660024623, -5.902049562252315),
    (0.639723544104006, 0.5099244194310278, -5.806240240980661),
    (0.5875280513935925, 0.4173949430064257, -5.719724438159788),
    (0.552626664217533, 0.35248376264840114, -5.664787016532528),
    (0.532323565116027, 0.31360231737024385, -5.640561045755914),
    (0.5219940503834609, 0.2935043625146516, -5.633189539337165),
    (0.5173103163472768, 0.2843209856425108, -5.631541020780188),
    (0.5153383268539525, 0.28044138943722646, -5.631237293467875),
    (0.5145387762746673, 0.2788661765337696, -5.631186539139411),
    (0.5142199589430875, 0.27823771065383196, -5.631178415410282),
    (0.5140937066783684, 0.27798878078880085, -5.631177138077689),
    (0.5140438491458516, 0.27789046859287164, -5.631176938668828),
]
LIMIT = 0.5140113807562104, 0.2778264427217254, -5.6311769019116324


def start(**options):
    return GaussianMixture.from_parameters([0.5, 0.5], [0.5, 2.5], [1, 1], **options)


def assert_state(model, state, atol=1e-12):
    mean, variance, log_likelihood = state
    assert_allclose(model.weights_, 0.5, atol=atol)
    assert_allclose(model.means_.ravel(), [mean, 3 - mean], atol=atol)
    assert_allclose(model.covariances_.ravel(), variance, atol=atol)
    assert_allclose(model.e_step(X)[1], log_likelihood, atol=atol)


def test_normal_and_mixture_densities():
    one = GaussianMixture.from_parameters([1], [0.5], [1])
    expected = [0.35206532676429947, 0.35206532676429947, 0.12951759566589172, 0.017528300493568537]
    assert_allclose(np.exp(one.score_samples(X)), expected, rtol=1e-14)
    outer, inner = 0.18479681362893402, 0.2407914612150956
    assert_allclose(np.exp(start().score_samples(X)), [outer, inner, inner, outer], rtol=1e-14)


def test_first_responsibilities_are_logistic():
    first = 1 / (1 + np.exp(2 * X - 3))
    assert_allclose(start().e_step(X)[0], np.hstack([first, 1 - first]), rtol=1e-13)
    assert_array_equal(start().predict(X), [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("x", "means", "variance", "expected"),
    [
        (0, [0, 5], 1, 0.9999962733607158),
        (1.5, [0.5, 2.5], 1, 0.5),
        (168, [175, 162], 49, 0.46688527997934054),
    ],
)
def test_single_responsibilities(x, means, variance, expected):
    model = GaussianMixture.from_parameters([0.5, 0.5], means, [variance, variance])
    assert_allclose(model.predict_proba([[x]]), [[expected, 1 - expected]], rtol=1e-10)


def test_public_steps_follow_the_trace():
    model = start()
    for number, state in enumerate(TRACE):
        assert_state(model, state)
        responsibilities, _ = model.e_step(X)
        if number == 1:
            assert_allclose(responsibilities[:2, 0], [0.979171497217658, 0.7830384201390143])
        model.m_step(X, responsibilities)


@pytest.mark.parametrize(
    ("first", "mean", "variance"), [([0.95, 0.8], 27 / 40, 911 / 1600), ([1, 1], 0.5, 0.25)]
)
def test_m_step_from_supplied_responsibilities(first, mean, variance):
    column = np.r_[first, 1 - np.array(first[::-1])]
    model = GaussianMixture(2).m_step(X, np.c_[column, 1 - column])
    assert_allclose(model.weights_, 0.5)
    assert_allclose(model.means_.ravel(), [mean, 3 - mean])
    assert_allclose(model.covariances_.ravel(), variance)


@pytest.mark.parametrize("accelerate", [False, True])
def test_the_limit(accelerate):
    model = start(stop="parameters", tol=1e-13, accelerate=accelerate).fit(X)
    assert_state(model, LIMIT, atol=1e-11)
    assert_allclose(model.predict_proba(X)[:2, 0], [0.9999762240408767, 0.9720485663649491])


@pytest.mark.parametrize(
    ("stop", "tol", "steps"),
    # On the likelihood, scikit-learn's rule is per row, and stops one step after the textbook's 8 and 7.
    [("labels", 0, 1), ("likelihood", 1e-3 / 4, 9), ("likelihood", 1e-3, 8), ("parameters", 1e-3, 10)],
)
def test_stop_rules_stop_at_different_points(stop, tol, steps):
    model = start(stop=stop, tol=tol, accelerate=False).fit(X)
    assert (model.n_iter_, model.diagnostics_.stop_reason, model.converged_) == (steps, stop, True)
    assert_state(model, TRACE[steps])
    assert_allclose(4 * model.diagnostics_.history, [state[2] for state in TRACE[:steps]])


@pytest.mark.parametrize("seed", range(12))
def test_no_seed_collapses(seed):
    model = GaussianMixture(2, random_state=seed).fit(X)
    assert_state(model, LIMIT, atol=1e-4)
    assert model.diagnostics_.collapsed == ()


def test_both_criteria_prefer_one_component():
    one, two = GaussianMixture(1).fit(X), start().fit(X)
    assert_allclose(
        [one.means_.item(), one.covariances_.item(), 4 * one.score(X)], [1.5, 1.25, -6.12204123544711]
    )
    assert_allclose([one.bic(X), two.bic(X)], [15.016671193134002, 18.193825609422717])
    assert_allclose([one.aic(X), two.aic(X)], [16.24408247089422, 21.262353803823267])


@pytest.mark.parametrize(("kind", "size"), [("spherical", 17), ("diag", 26), ("tied", 24), ("full", 44)])
def test_bic_charges_log_n_for_each_parameter_and_aic_two(kind, size):
    rows = np.random.default_rng(0).normal(size=(1000, 4))
    model = GaussianMixture(3, covariance_type=kind, init_params="kmeans", tol=1, random_state=0).fit(rows)
    assert_allclose(model.bic(rows) + 2000 * model.score(rows), 6.907755278982137 * size)
    assert_allclose(model.aic(rows) + 2000 * model.score(rows), 2 * size)
    assert model.bic(rows[:7]) < model.aic(rows[:7])
    assert model.bic(rows[:8]) > model.aic(rows[:8])


def test_icl_adds_the_cost_of_the_labels():
    sure = 1 / (1 + np.exp(-np.abs(2 * X - 3)))
    assert_allclose(start().icl(X) - start().bic(X), -2 * np.log(sure).sum())
