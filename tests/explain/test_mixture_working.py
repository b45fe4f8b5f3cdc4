"""`em` and `kmeans` on random small problems, against the textbook's formulas."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from mixmargin import explain


def densities(X, state):
    pairs = zip(state["means"], state["covariances"], strict=True)
    return np.column_stack([multivariate_normal(mean, covariance).pdf(X) for mean, covariance in pairs])


def m_step(X, shares, kind):
    counts = shares.sum(axis=0)
    full = np.array([np.atleast_2d(np.cov(X.T, aweights=column, bias=True)) for column in shares.T])
    eye = np.eye(X.shape[1])
    covariances = {
        "full": full,
        "diag": full * eye,
        "spherical": np.trace(full, axis1=1, axis2=2)[:, None, None] * eye / len(eye),
        "tied": np.array([np.average(full, 0, counts)] * len(full)),
    }
    return {
        "weights": counts / len(X),
        "means": shares.T @ X / counts[:, None],
        "covariances": covariances[kind],
    }


@pytest.mark.parametrize("kind", ["full", "diag", "spherical", "tied"])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_each_iteration_is_the_textbooks(d, kind):
    X = np.random.default_rng(d).integers(-5, 6, (14, d))
    state = {"weights": [0.2, 0.3, 0.5], "means": X[:3] + 0.5, "covariances": [9 * np.eye(d)] * 3}
    solution = explain.em(X, **state, covariance_type=kind, iterations=3)
    assert [row.iteration for row in solution.trace] == [0, 1, 2, 3]
    for row in solution.trace:
        joint = state["weights"] * densities(X, state)
        shares = joint / joint.sum(axis=1, keepdims=True)
        for name, expected in (
            state | {"responsibilities": shares, "densities": densities(X, state)}
        ).items():
            assert_allclose(np.ravel(row[name]), np.ravel(expected), rtol=1e-9, atol=1e-12)
        assert row.log_likelihood == pytest.approx(np.log(joint.sum(axis=1)).sum())
        state = m_step(X, shares, kind)
    assert f"ln L = {solution.log_likelihood:.4f}" in solution.to_text()


def test_the_working_shows_its_numbers_to_the_places_asked_for():
    start = {"points": [0, 1, 2, 3], "means": [0.5, 2.5], "variances": [1, 1]}
    text = explain.em(**start).to_text()
    assert "mu1 = (0.9526 * 0 + 0.7311 * 1 + 0.2689 * 2 + 0.0474 * 3) / 2.0000 = 0.7056" in text
    assert "/ 2.000000 = 0.618944" in explain.em(**start, digits=6).to_text()


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ({"means": [175, 162], "variances": [49, 49]}, [168.5]),
        ({"means": [0, 2], "weights": [0.8, 0.2]}, [1 + np.log(2)]),
        ({"means": [0, 0], "variances": [1, 4]}, np.array([-1, 1]) * np.sqrt(8 * np.log(2) / 3)),
        ({"means": [0, 0], "variances": [1, 4], "weights": [0.1, 0.9]}, []),
    ],
)
def test_the_fifty_fifty_points(start, expected):
    assert_allclose(explain.em([1], **start, iterations=0).fifty_fifty, expected)


def test_fifty_fifty_points_in_the_plane_are_shared_evenly():
    start = {
        "means": [[0, 0], [3, 1]],
        "covariances": [[[2, 1], [1, 2]], [[1, 0], [0, 0.3]]],
        "weights": [0.3, 0.7],
    }
    points = explain.em([[0, 0]], **start, iterations=0).fifty_fifty
    joint = start["weights"] * densities(points, start)
    assert len(points) == 2
    assert_allclose(joint[:, 0], joint[:, 1])


@pytest.mark.parametrize(
    ("problem", "name", "components"),
    [
        ({"X": [0, 1, 2, 9], "means": [1, 9]}, "collapsed", [1]),
        ({"X": [0, 1, 5], "responsibilities": [1, 1, 0]}, "collapsed", [1]),
        ({"X": [[0, 0], [1, 1], [2, 2]], "n_components": 1}, "collapsed", [0]),
        ({"X": [0, 1, 2], "means": [1, 500]}, "empty", [1]),
    ],
)
def test_a_breakdown_is_explained_and_not_passed_off_as_a_fit(problem, name, components):
    solution = explain.em(**problem)
    assert solution[name] == components
    assert not solution.values.get("converged")
    assert "EM breaks down" in solution.to_text()


def test_small_units_are_not_rounded_away():
    solution = explain.em(np.arange(4) * 1e-7, [0.5e-7, 2.5e-7], [1e-14, 1e-14], iterations=1)
    assert "= 6.1894e-15" in solution.to_text()


@pytest.mark.parametrize("seed", range(25))
def test_kmeans_ends_at_a_fixed_point_by_steps_that_never_go_uphill(seed):
    random = np.random.default_rng(seed)
    X, start = (random.integers(-4, 5, (count, 1 + seed % 3)) for count in (9, 3))
    solution = explain.kmeans(X, start)
    centres = start
    for step in solution.trace:
        squared = np.square(X[:, None] - centres).sum(axis=2)
        assert_allclose(step.distances**2, squared, atol=1e-12)
        assert_allclose(squared[np.arange(9), step.labels], squared.min(axis=1), atol=1e-12)
        assert step.distortion == pytest.approx(squared.min(axis=1).sum())
        centres = step.new_centres.reshape(3, -1)
    assert solution.converged
    assert np.diff([step.distortion for step in solution.trace], prepend=np.inf).max() <= 1e-12
    for k in set(solution.labels):
        assert_allclose(centres[k], X[solution.labels == k].mean(axis=0), atol=1e-12)


def test_kmeans_names_ties_and_empty_clusters_and_can_stop_early():
    assert "tie at point 2" in explain.kmeans([0, 1, 2], [0, 2]).to_text()
    assert "No point chose centre 2" in explain.kmeans([0, 1, 2], [0, 50]).to_text()
    early = explain.kmeans([0, 1, 2, 3, 9], [0, 1], iterations=1)
    assert (early.centres.tolist(), early.converged) == ([0, 3.75], False)
    assert explain.kmeans([0, 1, 8, 9], n_clusters=2).centres.tolist() == [0.5, 8.5]


@pytest.mark.parametrize("seed", range(40))
def test_each_written_mean_adds_up_when_clusters_are_empty_and_points_repeat(seed):
    random = np.random.default_rng(seed)
    text = explain.kmeans(random.integers(0, 4, 6), random.integers(0, 9, 4)).to_text()
    sums = re.findall(r"c\d = \((.*)\) / (\d) = (.*)", text)
    assert sums
    for terms, count, mean in sums:
        assert np.mean([int(term) for term in terms.split(" + ")]) == pytest.approx(float(mean), abs=1e-4)
        assert terms.count("+") + 1 == int(count)


def test_an_empty_cluster_names_the_point_that_it_takes():
    text = explain.kmeans([0, 1, 2, 10], [1, 100], iterations=1).to_text()
    assert "It takes over point 4" in text
    assert "c1 = (0 + 1 + 2) / 3 = 1.0000" in text


def test_one_cluster_has_no_better_start():
    assert "No start can" in explain.kmeans([0, 1, 5], [0]).to_text()


def test_an_m_step_that_collapses_is_still_worked_out():
    solution = explain.em([0, 1, 5], responsibilities=[1, 1, 0])
    assert "mu1 = (1 * 0 + 1 * 1 + 0 * 5) / 2.0000 = 0.5000" in solution.to_text()
    assert_allclose(solution.collapsing_step.variances, [0.25, 0])
    flat = explain.em([[0, 0], [1, 1], [2, 2]], n_components=1)
    assert_allclose(flat.collapsing_step.covariances, np.full((1, 2, 2), 2 / 3))


def test_bic_is_qualified_unless_em_has_converged():
    start = {"X": [0, 1, 2, 3], "means": [0.5, 2.5]}
    assert "meant for a maximum" in explain.em(**start, iterations=1).to_text()
    assert "meant for a maximum" not in explain.em(**start).to_text()


def test_one_covariance_matrix_serves_as_many_components_as_it_has_rows():
    start, matrix = {"X": [[0, 0]], "means": [[0, 0], [3, 1]], "iterations": 0}, [[2, 1], [1, 3]]
    assert_allclose(explain.em(**start, covariances=matrix).covariances, [matrix, matrix])
    assert_allclose(explain.em(**start, variances=matrix).covariances, [np.diag([2, 1]), np.diag([1, 3])])


def test_concentric_components_in_the_plane_are_even_on_a_circle():
    solution = explain.em([[0, 0]], means=[[0, 0], [0, 0]], variances=[1, 4], iterations=0)
    radius = np.sqrt(8 * np.log(4) / 3)
    assert_allclose(solution.fifty_fifty, [[-radius, 0], [radius, 0]])
