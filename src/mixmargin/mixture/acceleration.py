"""EM in a fraction of the steps, by quasi-Newton extrapolation (Jamshidian and Jennrich 1997).

An EM step is the gradient times the inverse of the complete-data information. So each step also gives
the gradient for nothing, and L-BFGS with the EM step as its preconditioner learns the slow directions.
Unlike a fixed-point accelerator, it climbs away from saddles. A jump is kept only if it raises the
objective, and otherwise the plain step is taken.
"""

from collections.abc import Iterator

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends import Secants
from mixmargin.backends.moments import Expectation, Moments
from mixmargin.mixture.em import EMStep, Model, P, em_step

#: The number of past steps that shape a jump.
DEPTH = 8
#: A jump leaves every weight and variance at least this part of the plain step's, so it cannot land
#: outside the parameters' domain, nor on a spike.
_LEAST_PART = 0.25
#: The fractions of a jump to try, and how many of them may cost a pass.
_LENGTHS, _TRIALS = (1.0, 0.3, 0.1), 2


def accelerated_steps(data: Expectation, model: Model[P], mixture: P) -> Iterator[EMStep[P]]:
    """Yield EM steps without end, each from a mixture that is no worse than the last one's."""
    step = em_step(data, model, mixture)
    yield step
    step = em_step(data, model, step.updated)
    yield step
    secants, stride = Secants(len(_flatten(step.moments)), DEPTH), 1.0
    while True:
        plain = model.summarise(step.updated)
        point = _flatten(model.summarise(step.mixture))
        change = _flatten(plain) - point
        gradient = _gradient(_unflatten(change, plain), plain.counts, step.mixture.gaussians.whiteners)
        way, concave = secants.direction(point, gradient, change)
        stride = 1.0 if concave else 2 * stride  # On a plateau, each stride doubles the last.
        jumped = _jump(data, model, step, plain, point, stride * way)
        if jumped is None:
            secants.forget()
            stride = 1.0
        step = jumped or em_step(data, model, step.updated)
        yield step


def _jump(
    data: Expectation, model: Model[P], step: EMStep[P], plain: Moments, point: Floats, way: Floats
) -> EMStep[P] | None:
    """Return the step from a point along the way that improves on `step`, if one is found."""
    least_counts, least_covariances, trials = _LEAST_PART * plain.counts, _LEAST_PART * plain.covariances, 0
    for length in _LENGTHS:
        target = _unflatten(point + length * way, plain)
        if (target.counts > least_counts).all() and model.floor.tolerates(
            target.covariances - least_covariances
        ):
            trial = em_step(data, model, model.maximize(target, step.updated))
            if trial.objective >= step.objective:
                return trial
            if (trials := trials + 1) == _TRIALS:
                break
    return None


def _gradient(change: Moments, counts: Floats, W: Floats) -> Floats:
    """Multiply an EM step by the complete-data information of weights, means and covariances."""
    if W.ndim == 2:
        precisions = W * W
        pulls = counts[:, None] * precisions
        means, covariances = pulls * change.means, pulls * change.covariances * precisions
    else:
        precisions = W.mT @ W
        pulls = counts[:, None, None] * precisions
        means, covariances = pulls @ change.means[:, :, None], pulls @ change.covariances @ precisions
    return _flatten(Moments(change.counts / counts, means, 0.5 * covariances))


def _flatten(moments: Moments) -> Floats:
    return np.concatenate(moments[:3], axis=None)


def _unflatten(vector: Floats, like: Moments) -> Moments:
    K, d = like.means.shape
    means, covariances = vector[K : K + K * d], vector[K + K * d :]
    return Moments(vector[:K], means.reshape(K, d), covariances.reshape(like.covariances.shape))
