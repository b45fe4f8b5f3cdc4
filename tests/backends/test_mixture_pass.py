"""The `MixtureData` contract, held against a naive reference. `tests/cuda` runs it too."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import entr

from mixmargin.backends import mixture_data, open_device
from mixmargin.backends.ascent import Secants, whiten
from mixmargin.backends.moments import Gaussians, Moments
from tests.mixture import naive_mixture as naive


@pytest.fixture(scope="module")
def open_rows():
    return lambda X, weights=None: mixture_data(X, weights, open_device("cpu", 1))


def gaussians_of(weights, means, covariances, diagonal=False):
    W = np.tril(np.linalg.inv(np.linalg.cholesky(covariances)))
    return Gaussians.weighted(np.log(weights), means, W.diagonal(0, 1, 2).copy() if diagonal else W)


def problem(seed, n, K, d, spread, diagonal, gaps):
    rng = np.random.default_rng(seed)
    weights, means, covariances = naive.random_mixture(rng, K, d, spread)
    covariances = covariances * np.eye(d) if diagonal else covariances
    X = np.vstack([naive.draw(rng, n, weights, means, covariances), means + 0.1])
    return naive.with_gaps(X, gaps, seed), rng.uniform(0.1, 3, len(X)), (weights, means, covariances)


def check_moments(open_rows, X, row_weights, parameters, diagonal, full):
    got = open_rows(X, row_weights).expected_moments(gaussians_of(*parameters, diagonal), full=full)
    row_weights = np.ones(len(X)) if row_weights is None else row_weights
    counts, means, covariances = naive.moments(X.astype(float), row_weights, *parameters)
    log_densities, responsibilities, *_ = naive.expect(X.astype(float), *parameters)
    assert_allclose(got.counts, counts, rtol=1e-10)
    assert_allclose(got.means, means, atol=1e-9)
    assert_allclose(got.covariances, covariances if full else covariances.diagonal(0, 1, 2), atol=1e-9)
    assert_allclose(got.log_likelihood, row_weights @ log_densities, rtol=1e-11, atol=1e-10)
    assert_allclose(got.entropy, row_weights @ entr(responsibilities).sum(axis=1), atol=1e-8)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 7, 8, 9, 16, 21, 43])
@pytest.mark.parametrize("spread", [0.2, 4.0], ids=["overlapping", "apart"])
@pytest.mark.parametrize(("diagonal", "full"), [(False, True), (True, False), (True, True), (False, False)])
def test_moments_match_the_reference_at_every_width(open_rows, d, spread, diagonal, full):
    X, row_weights, parameters = problem(d, 290, 4, d, spread, diagonal, 0)
    check_moments(open_rows, X, row_weights if d % 2 else None, parameters, diagonal, full)


@given(
    seed=st.integers(0, 999), n=st.integers(0, 70), K=st.integers(1, 3), d=st.integers(1, 10),
    diagonal=st.booleans(), full=st.booleans(), gaps=st.sampled_from([0, 0.1, 0.6]),
)  # fmt: skip
def test_any_rows_with_any_gaps_match_the_reference(open_rows, seed, n, K, d, diagonal, full, gaps):
    X, row_weights, parameters = problem(seed, n, K, d, 1.0, diagonal, gaps)
    check_moments(open_rows, X, row_weights, parameters, diagonal, full)
    data, gaussians = open_rows(X, row_weights), gaussians_of(*parameters, diagonal)
    log_densities, responsibilities, filled, _ = naive.expect(X, *parameters)
    scores = data.scores(gaussians, responsibilities=True)
    assert_allclose(scores.log_densities, log_densities, atol=1e-10)
    assert_allclose(scores.responsibilities, responsibilities, rtol=1e-9, atol=1e-200)
    assert_array_equal(scores.labels, responsibilities.argmax(axis=1))
    totals = row_weights @ log_densities, row_weights @ np.log(responsibilities.max(axis=1))
    assert_allclose(data.totals(gaussians), totals, atol=1e-9)
    assert_allclose(data.imputed(gaussians), np.einsum("nk,nkd->nd", responsibilities, filled), atol=1e-9)


@pytest.mark.parametrize("d", [4, 6, 9, 19])
@pytest.mark.parametrize("spread", [0.2, 4.0, 1e5], ids=["overlapping", "apart", "too far to whiten once"])
def test_components_that_share_a_covariance_match_the_reference(open_rows, d, spread):
    rng = np.random.default_rng(d)
    weights, means, covariances = naive.random_mixture(rng, 4, d, spread)
    parameters = weights, means, covariances[[0, 0, 0, 0]]
    X = naive.draw(rng, 300, *parameters)
    check_moments(open_rows, X, None, parameters, False, True)
    scores = open_rows(X).scores(gaussians_of(*parameters))
    assert_allclose(scores.log_densities, naive.expect(X, *parameters)[0], atol=1e-10)


@pytest.mark.parametrize(("d", "gaps"), [(3, 0.3), (13, 0.1), (30, 0.5), (70, 0.97)])
@pytest.mark.parametrize("diagonal", [False, True])
def test_runs_of_gaps_may_cross_tiles_or_fill_one_alone(open_rows, d, gaps, diagonal):
    X, row_weights, parameters = problem(d, 900 // (1 + d // 20), 2, d, 0.5, diagonal, gaps)
    check_moments(open_rows, X, row_weights if d > 3 else None, parameters, diagonal, True)
    _, responsibilities, filled, _ = naive.expect(X, *parameters)
    imputed = open_rows(X, row_weights).imputed(gaussians_of(*parameters, diagonal))
    assert_allclose(imputed, np.einsum("nk,nkd->nd", responsibilities, filled), atol=1e-9)


def test_float32_rows_are_summed_in_float64(open_rows):
    X, _, parameters = problem(0, 500, 3, 9, 1.0, False, 0)
    check_moments(open_rows, X.astype(np.float32), None, parameters, False, True)


def test_moments_of_partitions_merge_into_those_of_the_whole(open_rows):
    X, weights, parameters = problem(1, 300, 3, 4, 2.0, False, 0.1)
    whole, first, second = (
        open_rows(X[rows], weights[rows]).expected_moments(gaussians_of(*parameters), full=True)
        for rows in (slice(None), slice(7), slice(7, None))
    )
    for got, expected in zip(first.merge(second), whole, strict=True):
        assert_allclose(got, expected, rtol=1e-10)


@pytest.mark.parametrize("gaps", [0, 0.02])
def test_many_tasks_give_the_same_bits_at_any_thread_count(gaps):
    X, weights, parameters = problem(2, 60_000, 5, 6, 1.0, False, gaps)
    results = []
    for threads in (1, 2, 5):
        with open_device("cpu", threads) as team:
            data, gaussians = mixture_data(X, weights, team), gaussians_of(*parameters)
            results.append([*data.expected_moments(gaussians, full=True), *data.scores(gaussians)])
    for first, *others in zip(*results, strict=True):
        for other in others:
            assert_array_equal(first, other)
    assert_allclose(results[0][1], naive.moments(X, weights, *parameters)[1], atol=1e-10)


def test_a_row_too_far_to_square_still_has_responsibilities(open_rows):
    gaussians = gaussians_of(np.array([0.5, 0.5]), np.array([[0.0], [1]]), np.ones((2, 1, 1)))
    scores = open_rows(np.array([[1e200], [1e5]])).scores(gaussians, responsibilities=True)
    assert_allclose(scores.responsibilities.sum(axis=1), 1)
    assert scores.log_densities[0] < -1e290
    assert scores.labels[1] == 1


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_column_moments_survive_an_offset(open_rows, gaps):
    X, weights, _ = problem(3, 400, 2, 3, 2.0, False, gaps)
    means, variances = open_rows(X + 1e9, weights).column_moments()
    masked = np.ma.masked_invalid(X)
    expected = np.ma.average(masked, axis=0, weights=weights)
    assert_allclose(means - 1e9, expected, atol=1e-6)
    assert_allclose(variances, np.ma.average((masked - expected) ** 2, axis=0, weights=weights), rtol=1e-6)


def test_a_sample_follows_neither_order_nor_units(open_rows):
    X, weights, _ = problem(4, 3000, 3, 3, 2.0, False, 0)
    scale, order = np.array([1e-6, -3, 1e4]), np.random.default_rng(0).permutation(len(X))
    rows, shares = open_rows(X, weights).sample(200)
    moved_rows, moved_shares = open_rows((X[order] + 50) * scale, weights[order]).sample(200)
    assert len(rows) <= 200
    assert_allclose(moved_rows / scale - 50, rows, atol=1e-9)
    assert_allclose(moved_shares, shares)
    assert_allclose(shares.sum(), weights.sum())
    assert_allclose(
        np.average(rows, axis=0, weights=shares), np.average(X, axis=0, weights=weights), atol=0.2
    )


def test_a_sample_keeps_a_rare_distant_group(open_rows):
    X = np.random.default_rng(5).normal(size=(600_000, 2))
    X[:5] += 300
    rows, shares = open_rows(X).sample(500)
    assert_allclose(shares[rows[:, 0] > 200].sum(), 5, rtol=0.2)


@pytest.mark.parametrize("d", [1, 5, 32, 40, 70, 210])
def test_whiten_inverts_the_cholesky_factor_and_lists_what_is_too_low(d):
    covariances = naive.random_mixture(np.random.default_rng(d), 4, d)[2]
    covariances[1] *= 1e-9
    covariances[3] *= -1
    whiteners, low = whiten(covariances, np.full(d, 1e-6))
    assert low == [1, 3]
    assert_allclose(whiteners[::2], np.linalg.inv(np.linalg.cholesky(covariances[::2])), atol=1e-11)


def test_secants_find_the_top_of_a_badly_scaled_quadratic():
    rates, here = np.array([1, 0.1, 0.01]), Moments(np.ones(1), np.ones((1, 3)), np.ones((1, 3)))
    secants = Secants(here, False, np.zeros(3))
    for _ in range(25):  # Plain steps would still be at 0.99^25 = 0.78.
        secants.learn(here, here._replace(means=(1 - rates) * here.means), np.ones((1, 3)))
        here = secants.propose()
    assert np.abs(here.means).max() < 1e-6
