"""mclust's fourteen covariance structures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.optimize import minimize
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from mixmargin import GaussianMixture
from tests.mixture import naive_mixture as naive
from tests.mixture.naive_mixture import MCLUST_TYPES, random_rows

#: mclust 6.0's BIC on iris, with the sign turned, in the order of the names.
IRIS_BIC = {
    2: [1123.412, 1012.235, 1042.968, 956.282, 1007.308, 857.551,
        688.097, 656.327, 657.226, 605.184, 644.600, 561.728, 658.331, 574.018],
    3: [878.765, 853.814, 813.050, 779.157, 797.834, 744.638,
        632.965, 605.398, 666.549, 636.426, 644.781, 562.552, 656.036, 580.840],
}  # fmt: skip
#: Celeux and Govaert's counts for three components in four columns, without weights and means.
SIZES = [1, 3, 4, 6, 10, 12, 10, 12, 16, 18, 22, 24, 28, 30]


@pytest.mark.parametrize("K", [2, 3])
@pytest.mark.parametrize("kind", MCLUST_TYPES)
def test_bic_on_iris_is_as_good_as_mclusts(kind, K):
    X, number = load_iris().data, MCLUST_TYPES.index(kind)
    model = GaussianMixture(K, covariance_type=kind, random_state=0).fit(X)
    assert model.bic(X) < IRIS_BIC[K][number] + 2e-3
    assert model.diagnostics_.collapsed == ()
    assert model.covariances_.shape == model.precisions_cholesky_.shape == (K, 4, 4)
    assert_allclose(model.precisions_ @ model.covariances_, np.tile(np.eye(4), (K, 1, 1)), atol=1e-9)
    if K == 3:
        assert_allclose(model.aic(X) / 2 + 150 * model.score(X), 14 + SIZES[number])


def build(kind, numbers, K):
    """Return 2 x 2 covariances of a structure from a log volume, a log aspect and an angle each."""
    volumes, aspects, angles = (
        {"I": np.zeros(K), "E": np.full(K, row[0]), "V": row}[letter]
        for letter, row in zip(kind, numbers.reshape(3, K), strict=True)
    )
    turns = expm(angles[:, None, None] * np.array([[0, -1], [1, 0]]))
    return turns * np.exp(volumes[:, None] + np.outer(aspects, [1, -1]))[:, None, :] @ turns.mT


@pytest.mark.parametrize("kind", MCLUST_TYPES)
def test_the_m_step_agrees_with_a_general_optimiser(kind):
    rng = np.random.default_rng(0)
    X = random_rows(3, 60, 3, 2)
    shares = rng.dirichlet(np.full(3, 0.1), 60)
    counts, scatters = shares.sum(axis=0), np.array([np.cov(X.T, aweights=w, bias=True) for w in shares.T])

    def cost(C):
        return counts @ (np.linalg.slogdet(C)[1] + np.trace(np.linalg.solve(C, scatters), axis1=1, axis2=2))

    runs = [
        minimize(lambda numbers: cost(build(kind, numbers, 3)), 0.5 * rng.normal(size=9)) for _ in range(2)
    ]
    best = min(runs, key=lambda run: run.fun)
    model = GaussianMixture(3, covariance_type=kind).m_step(X, shares)
    assert_allclose(model.covariances_, build(kind, best.x, 3), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", MCLUST_TYPES)
def test_fits_have_the_structure_that_their_name_says(kind):
    C = (
        GaussianMixture(3, covariance_type=kind, n_init=1, random_state=0)
        .fit(random_rows(0, 300, 3, 4))
        .covariances_
    )
    volumes = np.linalg.det(C) ** 0.25
    shapes = np.linalg.eigvalsh(C) / volumes[:, None]
    assert np.allclose(volumes, volumes[0]) == (kind[0] == "E")
    assert np.allclose(shapes, shapes[0]) == (kind[1] != "V")
    assert np.allclose(shapes, 1) == (kind[1] == "I")
    assert np.allclose(C @ C[0], C[0] @ C) == (kind[2] != "V")
    assert np.allclose(C, C * np.eye(4)) == (kind[2] == "I")


@pytest.mark.parametrize(("spread", "offset"), [(0.3, 0), (5, 0), (5, 1e7), (1e5, 0)])
def test_a_tied_step_on_many_columns_pools_the_scatters_at_any_distance(spread, offset):
    rng = np.random.default_rng(0)
    weights, means, covariances = naive.random_mixture(rng, 3, 9, spread)
    start = weights, means + offset, covariances[[0, 0, 0]]
    X = naive.draw(rng, 200, *start)
    model = GaussianMixture.from_parameters(*start[:2], covariances[0], "tied", max_iter=1, accelerate=False)
    with pytest.warns(ConvergenceWarning):
        model.fit(X)
    counts, _, scatters = naive.moments(X - offset, np.ones(len(X)), weights, means, start[2])
    assert_allclose(
        model.covariances_, np.average(scatters, axis=0, weights=counts), atol=1e-9 + 1e-15 * offset
    )
