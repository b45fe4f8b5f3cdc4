"""Inputs of kinds that have broken mixture fits in public reports, and their siblings."""

from contextlib import nullcontext
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from mixmargin import GaussianMixture
from mixmargin.backends import mixture_data, open_device
from mixmargin.backends.ascent import hastened
from mixmargin.backends.moments import Moments
from mixmargin.mixture.em import em_steps
from mixmargin.mixture.floor import Floor
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.structures import Structure
from tests.mixture.naive_mixture import (
    MCLUST_TYPES,
    SKLEARN_TYPES,
    blobs,
    matrices_of,
    same_partition,
    with_gaps,
)


def test_diag_float32_offset():
    """Diagonal variances of float32 rows near 2e4 are the groups' own variances."""
    X, _ = blobs([[2e4, 2e4], [2e4 + 30, 2e4]], 200)
    X = X.astype(np.float32)
    model = GaussianMixture(2, covariance_type="diag", random_state=0).fit(X)
    got = model.covariances_[np.argsort(model.means_[:, 0])]
    assert_allclose(got, X.astype(float).reshape(2, 200, 2).var(axis=1), rtol=1e-2)


def test_collinear_columns():
    """Columns that are sums of other large columns do not stop the fit."""
    X, y = blobs([[0, 0], [20, 20]], 150)
    X = 1e6 * X @ np.array([[1.0, 0, 1, 1], [0, 1, 1, -1]])
    model = GaussianMixture(2, random_state=0).fit(X)
    assert same_partition(model.predict(X), y)
    assert np.isfinite(model.score(X))


def test_more_components_than_distinct_points():
    """Spare components on repeated rows leave every mean inside the data's range."""
    X = np.repeat([[50.0], [51.0], [53.0]], [20, 30, 50], axis=0)
    model = GaussianMixture(5, random_state=0).fit(X)
    at_point = np.abs(model.means_ - [50, 51, 53]) < 0.1
    assert_allclose(model.weights_ @ at_point, [0.2, 0.3, 0.5], atol=1e-6)
    assert_allclose(model.means_, 51.5, atol=1.5 + 1e-6)


def test_one_wide_noise_column():
    """Stretching a column of noise does not hide two well separated groups."""
    X, y = blobs([[0, 0], [0, 12]], 200)
    X[:, 0] *= 1e3
    assert same_partition(GaussianMixture(2, random_state=0).fit(X).predict(X), y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_likelihood_never_decreases():
    """No EM step lowers the likelihood, even with variances near reg_covar."""
    X = 1e-3 * blobs([[0, 0], [3, 0]], [100, 300])[0]
    fits = [GaussianMixture(2, max_iter=n, tol=0, random_state=0) for n in range(1, 9)]
    assert np.diff([model.fit(X).score(X) for model in fits]).min() > -1e-9


def test_random_start_leaves_the_saddle():
    """A random start is not reported as converged while the components coincide."""
    X, y = blobs([[0, 0], [12, 12]], 500)
    model = GaussianMixture(2, init_params="random", max_iter=1000, random_state=0)
    assert same_partition(model.fit(X).predict(X), y)


def test_weights_spanning_nine_decades():
    """Weights from 1 to 1e9 give each group's weighted mean and weighted share."""
    X, y = blobs([[0], [30]], 200)
    weight = 10 ** np.random.RandomState(1).uniform(0, 9, 400)
    model = GaussianMixture(2, random_state=0).fit(X, sample_weight=weight)
    order, mass = np.argsort(model.means_[:, 0]), np.bincount(y, weight)
    means = np.bincount(y, weight * X[:, 0]) / mass
    assert_allclose(model.means_[order, 0], means, atol=1e-6)
    assert_allclose(model.weights_[order], mass / mass.sum(), atol=1e-6)


def test_fit_predict_with_restarts():
    """fit_predict labels the rows with the best restart, as predict does."""
    X, _ = blobs([[0, 0, 0]], 300)
    model = GaussianMixture(4, n_init=4, random_state=0)
    assert_array_equal(model.fit_predict(X), model.predict(X))


@pytest.mark.parametrize("kind", SKLEARN_TYPES)
@pytest.mark.parametrize(
    ("gap", "offset", "unit"),
    [(30, 1e9, 1), (30, 0, 1e-9), (1e6, 0, 1), (1e6, 0, 1e-9), (1e9, 0, 1), (30, 0, 1e100)],
)
def test_offsets_units_and_distance_leave_the_true_variances(kind, gap, offset, unit):
    X, y = blobs([[0, 0], [gap, 0], [2 * gap, gap]], 100)
    X = X * unit + offset
    true = np.array([np.var(X[y == k] - X[y == k][0], axis=0) for k in range(3)])
    true = {
        "tied": true.mean(axis=0) + 0 * true,
        "spherical": true.mean(axis=1, keepdims=True) + 0 * true,
    }.get(kind, true)
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    assert_allclose(matrices_of(model).diagonal(0, 1, 2), true, rtol=1e-6)
    assert model.diagnostics_.collapsed == ()


def test_a_tight_cluster_beside_a_broad_one_keeps_its_variance():
    X, y = blobs([[0, 0], [8e6, 8e6]], [60, 600])
    X[y == 1] = 8e6 + 1e6 * (X[y == 1] - 8e6)
    model = GaussianMixture(2, random_state=0).fit(X)
    assert_allclose(model.covariances_[0], np.cov(X[y == 0].T, bias=True), rtol=1e-6)


def test_nearly_equal_columns_keep_the_variance_of_their_difference():
    X, _ = blobs([[0, 0]], 500)
    X = X @ np.array([[1e7, 1e7], [0, 1e3]])
    difference = np.array([1, -1])
    assert_allclose(
        difference @ GaussianMixture().fit(X).covariances_[0] @ difference, np.var(X @ difference), rtol=1e-5
    )


@pytest.mark.parametrize("kind", MCLUST_TYPES)
@pytest.mark.parametrize("flaw", ["constant", "copy", "wide", "repeats", "gaps"])
def test_degenerate_tables_still_give_the_groups(kind, flaw):
    X, y = blobs([[0, 0, 0], [20, 20, 20]], 30)
    X = {
        "constant": np.c_[X, np.full(60, 0.1)],
        "copy": np.c_[X, X[:, 0]],
        "wide": blobs([[0] * 40, [20] * 40], 30)[0],
        "repeats": 20.0 * np.c_[y, y, y],
        "gaps": np.c_[X[:, :1], with_gaps(X[:, 1:], 0.3)],
    }[flaw]
    hopeless = flaw == "wide" and kind in ("EVE", "VVE")
    with pytest.warns(ConvergenceWarning) if hopeless else nullcontext():
        model = GaussianMixture(2, covariance_type=kind, n_init=2, random_state=0).fit(X)
    assert model.diagnostics_.stop_reason == ("collapse" if hopeless else "likelihood")
    assert same_partition(model.predict(X), y)
    assert np.isfinite(model.bic(X))


@pytest.mark.parametrize("kind", SKLEARN_TYPES)
@pytest.mark.parametrize("accelerate", [False, True])
def test_identical_starts_are_not_taken_for_a_top(kind, accelerate):
    X, y = blobs([[0, 0], [12, 12], [24, 0]], 300)
    model = GaussianMixture(
        3, covariance_type=kind, init_params="random", accelerate=accelerate, random_state=1
    )
    assert same_partition(model.fit(X).predict(X), y)


def test_forced_collapse_is_reported():
    X = np.repeat([[50.0], [51.0], [53.0]], [20, 30, 50], axis=0)
    diagnostics = GaussianMixture(3, random_state=0).fit(X).diagnostics_
    assert (diagnostics.collapsed, diagnostics.n_duplicates, diagnostics.converged) == ((0, 1, 2), 97, True)


def test_a_distant_point_mass_keeps_its_component_and_is_reported():
    X, y = blobs([[0, 0], [15, 0], [30, 10]], 100)
    X[y == 1] = 15, 0
    model = GaussianMixture(3, random_state=0).fit(X)
    assert_array_equal(model.predict(X), y)
    assert model.diagnostics_.collapsed == (1,)


@pytest.mark.parametrize("seed", range(5))
def test_rounded_values_do_not_attract_a_spike(seed):
    X = np.round(3 * blobs([[0], [2.5]], 300, seed)[0])
    model = GaussianMixture(3, random_state=seed).fit(X)
    assert model.covariances_.min() > 0.05
    assert model.diagnostics_.collapsed == ()


def test_a_column_of_coin_flips_does_not_hide_the_groups():
    X, y = blobs([[0, 0], [10, 10]], 200)
    X = np.c_[X, np.random.default_rng(0).integers(2, size=400)]
    assert same_partition(GaussianMixture(2, random_state=0).fit_predict(X), y)


def test_identical_rows_are_fitted_exactly():
    model = GaussianMixture(2).fit(np.full((10, 3), 0.1))
    assert_array_equal(model.means_, 0.1)
    assert_allclose(model.weights_, 0.5)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_a_rare_distant_group_gets_its_component(kind):
    X, _ = blobs([[0, 0], [8, 0], [40, 40]], [200_000, 100_000, 12])
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    assert_allclose(model.weights_ * len(X), [200_000, 100_000, 12], rtol=1e-3)


@pytest.mark.parametrize(
    "start", [{"means_init": [[0, 0], [12, 0], [1e3, 1e3]]}, {"weights_init": [0.5, 0.5, 0]}]
)
def test_a_component_that_starts_without_rows_is_given_some(start):
    X, y = blobs([[0, 0], [12, 0], [0, 12]], 100)
    assert same_partition(GaussianMixture(3, random_state=0, **start).fit_predict(X), y)


@pytest.mark.parametrize("kind", MCLUST_TYPES)
def test_every_structure_works_in_tiny_units(kind):
    X, y = blobs([[0, 0], [12, 0], [0, 12]], 50)
    assert same_partition(GaussianMixture(3, covariance_type=kind, random_state=0).fit_predict(1e-100 * X), y)


@pytest.mark.parametrize("unit", [1e-160, 1e-200])
def test_a_column_whose_squares_underflow_is_refused(unit):
    with pytest.raises(ValueError, match="column 1 of X is so small"):
        GaussianMixture(2).fit(blobs([[0, 0], [0, 12]], 50)[0] * [1, unit])


def test_fewer_rows_than_columns_are_a_collapse_but_collinear_columns_are_not():
    X, _ = blobs([[0] * 12], 40)
    assert GaussianMixture().fit(X[:10]).diagnostics_.collapsed == (0,)
    assert GaussianMixture().fit(np.c_[X, X[:, 0]]).diagnostics_.collapsed == ()


@pytest.mark.parametrize("seed", range(2))
def test_columns_of_mostly_zeros_do_not_decide_the_groups(seed):
    random = np.random.RandomState(0)
    y = random.randint(4, size=1500)
    X = 1.0 * (random.rand(1500, 40) < random.beta(0.15, 0.6, (4, 40))[y])
    labels = GaussianMixture(4, covariance_type="diag", random_state=seed).fit_predict(X)
    assert adjusted_rand_score(y, labels) > 0.98


def test_a_nearly_empty_column_reaches_its_collapse_and_does_not_crawl():
    X = make_blobs(5000, 10, centers=3, cluster_std=3, random_state=0)[0]
    X[25:, -1] = np.nan  # Some group has fewer values than the column has coefficients.
    model = GaussianMixture(3, random_state=0).fit(X)
    assert model.n_iter_ < 500
    assert model.diagnostics_.collapsed
    assert np.diff(model.diagnostics_.history).min() > -1e-6


def test_hastened_steps_reach_the_regression_on_the_rows_that_have_the_column():
    X = np.random.default_rng(0).normal(size=(4000, 3)) @ np.triu(np.ones((3, 3)))
    X[12:, 2] = np.nan
    data = mixture_data(X, None, open_device("cpu", 1))
    model = MaximumLikelihood(Structure.named("full"), Floor(np.full(3, 1e-12)))
    start = model.maximize(Moments(np.ones(1), np.zeros((1, 3)), np.eye(3)[None]))
    fit = next(islice(em_steps(hastened(data), model, start), 100, None)).updated
    (*slopes, level), (squares,), *_ = np.linalg.lstsq(np.column_stack([X[:12, :2], np.ones(12)]), X[:12, 2])
    covariance = fit.covariances[0]
    assert_allclose(np.linalg.solve(covariance[:2, :2], covariance[:2, 2]), slopes, rtol=1e-6)
    assert_allclose(fit.means[0, 2], level + X[:, :2].mean(axis=0) @ slopes, rtol=1e-6)
    assert_allclose(1 / np.linalg.inv(covariance)[2, 2], squares / 12, rtol=1e-6)


@pytest.mark.parametrize("covariance_type", ["full", "tied"])
@pytest.mark.parametrize("seed", range(6))
def test_the_likelihood_never_falls_on_collinear_columns(covariance_type, seed):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(500, 2)) + 1.5 * rng.normal(size=(3, 2))[rng.integers(3, size=500)]
    model = GaussianMixture(4, covariance_type=covariance_type, random_state=0)
    assert np.diff(model.fit(np.c_[Z, Z @ rng.normal(size=(2, 10))]).diagnostics_.history).min() > -1e-8
