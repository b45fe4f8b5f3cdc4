"""The back end's own run of steps on small rows takes the same steps as the solver's loop."""

from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mixmargin.backends import mixture_data, open_device
from mixmargin.mixture.acceleration import accelerated_steps
from mixmargin.mixture.climb import Climb
from mixmargin.mixture.floor import Floor
from mixmargin.mixture.likelihood import MaximumLikelihood
from mixmargin.mixture.starts import moments_from
from mixmargin.mixture.stopping import Goal, near_the_top
from mixmargin.mixture.structures import Structure
from tests.mixture import naive_mixture as naive


def problem(name, d, ridge=0.0):
    rng = np.random.default_rng(d)
    X = naive.draw(rng, 300, *naive.random_mixture(rng, 3, d, 1.0))
    data = mixture_data(X, rng.uniform(0.5, 2, len(X)), open_device("cpu", 1))
    model = MaximumLikelihood(Structure.named(name), Floor(np.full(d, 1e-9), ridge))
    return X, data, model, model.maximize(moments_from(X, rng.dirichlet([0.2] * 3, len(X)), full=model.full))


@pytest.mark.parametrize("name", ["EII", "VII", "EEI", "VVI", "EEE", "VVV"])
@pytest.mark.parametrize(("d", "ridge"), [(1, 0.0), (3, 0.01), (9, 0.0)])
def test_both_take_the_same_steps(name, d, ridge):
    _, data, model, start = problem(name, d, ridge)
    steps = list(islice(accelerated_steps(data, model, start), 10))
    climb = Climb(data, model, start).run(Goal(), 4).run(lambda *_: False, 6).run(Goal(), 10)
    assert_allclose(climb.history, [step.objective / data.total_weight for step in steps], rtol=1e-8)
    for got, expected in zip(climb.step[:3], steps[-1][:3], strict=True):
        for a, b in zip(got[:3], expected[:3], strict=True):
            assert_allclose(a, b, atol=1e-5)
    assert_allclose(climb.step.moments.entropy, steps[-1].moments.entropy, rtol=1e-5)


def test_a_goal_ends_the_run_at_the_first_step_that_meets_it():
    _, data, model, start = problem("VVV", 2)
    rule = near_the_top(1e-9)
    history = Climb(data, model, start).run(rule, 1000).history
    assert [rule(None, history[: n + 1]) for n in range(len(history))] == [False] * (len(history) - 1) + [
        True
    ]


def test_the_solver_takes_over_where_a_covariance_meets_the_floor():
    X, _, model, _ = problem("VVV", 2)
    X[:60, 0] = 9
    data, shares = mixture_data(X, None, open_device("cpu", 1)), np.eye(2)[(np.arange(300) < 63) * 1]
    climb = Climb(data, model, model.maximize(moments_from(X, shares, full=True))).run(
        near_the_top(1e-9), 200
    )
    assert climb.converged
    assert np.diff(climb.history).min() > -1e-9
    assert_allclose([climb.mixture.weights[1], climb.mixture.covariances[1, 0, 0]], [0.2, 1e-9], rtol=1e-6)
