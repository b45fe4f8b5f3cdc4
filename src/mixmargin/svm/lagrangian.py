"""Semismooth Newton inside an augmented Lagrangian, for the linear kernel.

With z = (w, b) and a_i = (x_i, 1), a proximal step on the dual from beta0 is found by minimising a
piecewise quadratic in z, whose gradient and Hessian are

    (w, 0) - sum_i beta_i a_i,    with  beta_i = clip(beta0_i + sigma_i (t_i - a_i.z), lower_i, upper_i),
    diag(1, ..., 1, 0) + sum sigma_i a_i a_i'    over the i that are not clipped.

Newton steps with an exact line search find it; beta becomes the next beta0, and sigma grows. The
work per step is one pass over the rows and a factorisation of size d, and the columns' scales do not
matter. A dual with two groups has two intercepts, whose gradients are what the groups' sums lack.
See Yan and Li, Optimization Methods and Software 35 (2020).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.svm import Clipping, Design
from mixmargin.svm.solver import Settings

#: sigma's factor after a proximal step, unless that step cut the violation by `_FAST`.
GROWTH, _FAST = 4.0, 30.0
#: A proximal step is solved until the Newton decrement is this share of the step's own length.
INNER_ACCURACY = 0.03
_MAX_NEWTON_STEPS = 500
#: Proximal steps without progress, over which sigma grows by 1e30 and more.
_MAX_FRUITLESS_STEPS = 50
#: Below this ratio of a Cholesky pivot to its diagonal entry, forming the Hessian has lost too much.
_LEAST_PIVOT = 1e-11


class LinearProblem(NamedTuple):
    """A dual with the given `sums` over its groups. Variable i has ``sigma * weights[i]`` for its sigma."""

    design: Design
    targets: Floats
    lower: Floats
    upper: Floats
    weights: Floats
    sums: Floats


@dataclass
class Plane:
    """What outlives one problem: z, sigma, and the Newton steps so far."""

    z: Floats
    sigma: float
    steps: int = 0


def proximal_steps(
    problem: LinearProblem, coefficients: Floats, plane: Plane, goal: float, settings: Settings
) -> Iterator[float]:
    """Improve `coefficients` and `plane` in place, and yield by how much each step missed the margins.

    A step whose violation is within `goal` is solved exactly, so that w = X'beta. The steps end when
    they run out, or rounding stops their progress.
    """
    clipping = Clipping(problem.lower, problem.upper, coefficients)
    least, last, fruitless = math.inf, math.inf, 0
    while plane.steps < settings.max_steps and fruitless < _MAX_FRUITLESS_STEPS:
        steps = plane.steps
        violation = _proximal_step(problem, clipping, plane, goal, settings)
        coefficients[:] = clipping.coefficients
        settings.watch(violation)
        yield violation
        fruitless = 0 if violation < least / 2 else fruitless + (10 if violation <= goal else 1)
        if violation > last / _FAST:
            plane.sigma *= GROWTH if plane.steps > steps + 1 else GROWTH**2
        least, last = min(least, violation), violation


def _proximal_step(
    problem: LinearProblem, clipping: Clipping, plane: Plane, goal: float, settings: Settings
) -> float:
    design, z, sigmas = problem.design, plane.z, plane.sigma * problem.weights
    width = design.width - len(problem.sums)
    clipping.restart(sigmas, problem.targets - design.values(z))
    projection = clipping.move(0.0)
    combination = design.combine(clipping.coefficients)
    for taken in range(int(min(_MAX_NEWTON_STEPS, settings.max_steps - plane.steps))):
        settings.team.checkpoint()
        gradient = np.concatenate([z[:width], problem.sums]) - combination
        inside = projection.inside
        direction, is_held = _newton_direction(design, inside, sigmas[inside], gradient, width, plane.sigma)
        decrement = -float(gradient @ direction)
        is_close = taken and projection.violation > goal and decrement <= INNER_ACCURACY * projection.distance
        if is_close or not decrement > 0:
            break
        length, met_kink = clipping.search(
            design.values(direction), decrement, float(direction[:width] @ direction[:width])
        )
        is_exact = (is_held and not met_kink) or length == 0
        z += length * direction
        plane.steps += 1
        projection = clipping.move(length)
        if is_exact:
            break
        combination += design.combine(projection.changes, projection.moved)
    return projection.violation


def _newton_direction(
    design: Design, inside: Integers, sigmas: Floats, gradient: Floats, width: int, sigma: float
) -> tuple[Floats, bool]:
    """Return the step, and whether rows that are inside hold every intercept. Any other gets a stand-in."""
    hessian, ridge = design.normal_matrix(inside, sigmas), np.ones(design.width)
    ridge[width:] = sigma * (hessian.diagonal()[width:] == 0)
    hessian.ravel()[:: design.width + 1] += ridge
    root, failed = lapack.dpotrf(hessian.T, lower=True)
    if failed or (root.diagonal() ** 2 < _LEAST_PIVOT * hessian.diagonal()).any():
        upper = np.diag(np.sqrt(ridge))
        for weighted in design.weighted_rows(inside, sigmas):
            upper = qr(np.vstack([weighted, upper]), mode="r", check_finite=False)[0][: design.width]
        root = upper.T
    return -lapack.dpotrs(root, gradient, lower=True)[0], not ridge[width:].any()
