"""Missing cells, derived mixtures, fixed parameters, streams, sampling, and bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from mixmargin import BayesianGaussianMixture, GaussianMixture
from tests.mixture import naive_mixture as naive
from tests.mixture.naive_mixture import SKLEARN_TYPES, blobs, matrices_of, random_rows, with_gaps

X = random_rows(0, 300, 2, 3)


def test_missing_cells_give_the_closed_form_estimate():
    """With only the second column missing, the estimate is a regression on the first (Anderson 1957)."""
    rows = random_rows(1, 400, 1, 2)
    rows[rows[:, 0] > np.median(rows[:, 0]), 1] = np.nan
    complete = rows[~np.isnan(rows[:, 1])]
    slope, intercept = np.polyfit(*complete.T, 1)
    mean, variance, noise = (
        rows[:, 0].mean(),
        rows[:, 0].var(),
        np.var(complete[:, 1] - slope * complete[:, 0]),
    )
    model = GaussianMixture(stop="parameters", tol=1e-10).fit(rows)
    assert_allclose(model.means_[0], [mean, intercept + slope * mean], atol=1e-7)
    assert_allclose(
        model.covariances_[0], variance * np.outer([1, slope], [1, slope]) + np.diag([0, noise]), atol=1e-7
    )
    assert_allclose(
        model.impute(rows)[:, 1],
        np.where(np.isnan(rows[:, 1]), intercept + slope * rows[:, 0], rows[:, 1]),
        atol=1e-6,
    )


def test_public_steps_with_missing_cells_are_exact():
    parameters, rows = naive.random_mixture(np.random.default_rng(0), 2, 3), with_gaps(X, 0.2)
    weights, model = np.resize([1.0, 0, 2.5], len(X)), GaussianMixture.from_parameters(*parameters)
    model.m_step(rows, model.e_step(rows)[0], weights)
    counts, means, covariances = naive.moments(rows, weights, *parameters)
    assert_allclose(model.weights_, counts / counts.sum())
    assert_allclose(model.means_, means)
    assert_allclose(model.covariances_, covariances)


@pytest.mark.parametrize("kind", [*SKLEARN_TYPES, "VEV", "EVI"])
def test_the_joint_density_is_the_marginal_times_the_conditional(kind):
    model = GaussianMixture(2, covariance_type=kind, n_init=1, random_state=0).fit(X)
    row = X[:1]
    marginal, conditional = model.marginal([2, 0]), model.condition({2: row[0, 2], 0: row[0, 0]})
    gapped = row * [1, np.nan, 1]
    expected = naive.expect(gapped, model.weights_, model.means_, matrices_of(model))[0].item()
    assert_allclose([marginal.score(row[:, [2, 0]]), model.score(gapped)], expected)
    assert_allclose(conditional.score(row[:, [1]]), model.score(row) - expected)
    assert_allclose(conditional.weights_ @ conditional.means_, model.impute(gapped)[0, 1])


def test_columns_may_be_named():
    model = GaussianMixture(2, random_state=0).fit(pd.DataFrame(X, columns=["a", "b", "c"]))
    assert_array_equal(model.condition({"b": 1}).means_, model.condition({1: 1}).means_)
    assert list(model.condition({"b": 1}).feature_names_in_) == ["a", "c"]
    assert_array_equal(model.marginal(["c"]).means_, model.means_[:, 2:])
    for columns, message in [
        (["z"], "no column 'z'"),
        ([3], "no column 3"),
        ([0, "a"], "twice"),
        ([], "no column"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.marginal(columns)
    with pytest.raises(ValueError, match="column 'a'"):
        model.condition({"a": np.nan})


def test_fixed_means_get_the_scatter_about_them():
    rows, y = blobs([[0, 0], [40, 0]], [100, 50])
    means = np.array([[41.0, 1], [-1, 0]])
    model = GaussianMixture(2, means_init=means, fixed=["means"]).fit(rows)
    assert_array_equal(model.means_, means)
    offsets = rows[y == 1] - means[0]
    assert_allclose(model.covariances_[0], offsets.T @ offsets / 50)
    assert_allclose(model.aic(rows) / 2 + 150 * model.score(rows), 1 + 6)


@pytest.mark.parametrize("seed", range(3))
def test_fixed_weights_and_covariances_find_their_groups(seed):
    rows, y = blobs([[0], [20], [40]], [60, 200, 120])
    rows[y == 1] = 20 + 2 * (rows[y == 1] - 20)
    groups = [rows[y == k].mean() for k in (1, 0, 2)]
    model = GaussianMixture(3, weights_init=[0.5, 0.2, 0.3], fixed="weights", random_state=seed).fit(rows)
    assert_array_equal(model.weights_, [0.5, 0.2, 0.3])
    assert_allclose(model.means_.ravel(), groups, atol=1e-6)
    options = {"covariance_type": "spherical", "precisions_init": [0.25, 1, 1], "fixed": ["covariances"]}
    model = GaussianMixture(3, random_state=seed, **options).fit(rows)
    assert_array_equal(model.covariances_, [4, 1, 1])
    assert_allclose(model.means_[0], groups[0], atol=1e-6)


@pytest.mark.parametrize("kind", SKLEARN_TYPES)
@pytest.mark.parametrize("reg_covar", ["auto", 0.01])
def test_batches_of_separate_groups_add_up_to_the_whole_fit(kind, reg_covar):
    rows = np.random.default_rng(0).permutation(blobs([[0, 0], [30, 0]], 700)[0]) + 1e6
    options = {"covariance_type": kind, "reg_covar": reg_covar, "random_state": 0}
    stream, whole = GaussianMixture(2, **options), GaussianMixture(2, **options).fit(rows)
    for batch in np.split(rows, [40, 41, 42, 120, 1100, 1101, 1300]):
        stream.partial_fit(batch)
    assert stream.n_samples_seen_ == 1400
    assert_allclose(stream.weights_, whole.weights_)
    assert_allclose(stream.covariances_, whole.covariances_, atol=1e-8)


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_small_first_batch_does_not_decide_the_groups(shuffled):
    rows, groups = blobs([[0, 0, 0], [10, 0, 5], [0, 10, -5]], 100)
    stream = GaussianMixture(3, random_state=0)
    for batch in np.split(np.random.default_rng(0).permutation(rows) if shuffled else rows, 60):
        stream.partial_fit(batch)
    assert naive.same_partition(stream.predict(rows), groups)


def test_a_stream_keeps_no_rows_for_long_and_still_reports_a_collapse():
    stream = GaussianMixture(3, random_state=0)
    for _ in range(12):
        stream.partial_fit(np.tile([[0.0], [1], [5]], (40, 1)))
    assert stream.diagnostics_.collapsed == (0, 1, 2)
    assert len(pickle.dumps(stream)) < 4000


def test_a_stream_may_come_row_by_row():
    stream = GaussianMixture()
    for row in X[:40]:
        stream.partial_fit([row])
    assert_allclose(stream.covariances_[0], np.cov(X[:40].T, bias=True))


def test_a_stream_of_overlapping_groups_nears_the_whole_fit():
    rows, stream = with_gaps(random_rows(2, 6000, 3, 2), 0.02), GaussianMixture(3, random_state=0)
    for batch in np.split(rows, 30):
        stream.partial_fit(batch)
    assert stream.score(rows) > GaussianMixture(3, random_state=0).fit(rows).score(rows) - 0.01


@pytest.mark.parametrize("kind", SKLEARN_TYPES)
def test_samples_have_the_mixtures_moments(kind):
    model = GaussianMixture(2, covariance_type=kind, n_init=1, random_state=0).fit(X)
    rows, labels = model.sample(40_000)
    assert_allclose(np.bincount(labels) / 40_000, model.weights_, atol=0.01)
    for k in range(2):
        assert_allclose(rows[labels == k].mean(axis=0), model.means_[k], atol=0.05)
        assert_allclose(np.cov(rows[labels == k].T), matrices_of(model)[k], atol=0.08)


@pytest.mark.parametrize(
    ("shape", "kind"), [((2, 3, 3), "full"), ((3, 3), "tied"), ((2, 3), "diag"), ((2,), "spherical")]
)
def test_from_parameters_reads_the_type_from_the_shape(shape, kind):
    covariances = 4 * (np.broadcast_to(np.eye(3), shape) if shape[-2:] == (3, 3) else np.ones(shape))
    model = GaussianMixture.from_parameters([1, 0], np.zeros((2, 3)), covariances)
    assert model.covariance_type == kind
    assert_allclose(model.score(np.zeros((1, 3))), -1.5 * np.log(8 * np.pi))


def test_verbose_draws_a_bar_and_the_default_is_silent(capsys):
    GaussianMixture(2).fit(X)
    assert capsys.readouterr() == ("", "")
    GaussianMixture(2, verbose=True).fit(X)
    assert "GaussianMixture" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 0}, "n_components"),
        ({"n_components": 301}, "n_samples >= n_components"),
        ({"covariance_type": "VXV"}, "covariance_type"),
        ({"tol": -1}, "tol"),
        ({"tol": 2, "stop": "labels"}, "fraction"),
        ({"reg_covar": "none"}, "reg_covar"),
        ({"max_iter": 1.5}, "max_iter"),
        ({"n_init": 0}, "n_init"),
        ({"init_params": "best"}, "init_params"),
        ({"stop": "never"}, "stop"),
        ({"accelerate": "yes"}, "accelerate"),
        ({"random_state": "seed"}, "random_state"),
        ({"fixed": ["sizes"]}, "fixed"),
        ({"fixed": ["means"]}, "means_init"),
        ({"weights_init": [0.5]}, "normalized"),
        ({"means_init": [[0, 0]]}, r"shape of \(1, 3\)"),
        ({"means_init": [[0, 0, np.nan]]}, "NaN"),
        ({"precisions_init": [-np.eye(3)]}, "positive-definite"),
        ({"precisions_init": [np.eye(3) + 0.1], "covariance_type": "VVI"}, "diagonal"),
        ({"device": "tpu"}, "device"),
        ({"n_threads": 0}, "n_threads"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**options).fit(X)


@pytest.mark.parametrize("estimator", [GaussianMixture, BayesianGaussianMixture])
@pytest.mark.parametrize(
    ("rows", "weights", "message"),
    [
        (np.empty((0, 2)), None, "0 sample"),
        (X * [1, np.inf, 1], None, "infinity"),
        (X * [1, np.nan, 1], None, "column 1 of X is NaN in every row"),
        (X * 1e200, None, "overflow"),
        (X[:, 0], None, "2D"),
        (X, np.ones(5), "one weight per row"),
        (X, -np.ones(300), "negative"),
    ],
)
def test_bad_data_is_named(estimator, rows, weights, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(rows, sample_weight=weights)


def test_other_misuse_is_named():
    with pytest.raises(NotFittedError):
        GaussianMixture().e_step(X)
    with pytest.raises(ValueError, match="ill-defined"):
        GaussianMixture(reg_covar=0).fit(np.ones((5, 2)))
    with pytest.raises(ValueError, match="'diag' or 'tied'"):
        GaussianMixture.from_parameters([0.5, 0.5], np.eye(2), np.eye(2) + 1)
    with pytest.raises(ValueError, match="sum to 1"):
        GaussianMixture(2).m_step(X, np.ones((300, 2)))
    with pytest.raises(ValueError, match="degrees_of_freedom_prior"):
        BayesianGaussianMixture(degrees_of_freedom_prior=1).fit(X)
    with pytest.raises(MemoryError, match="covariance_type='diag'"):
        GaussianMixture(2).fit(np.zeros((2, 500_000)))
