"""The method for a linear kernel on tall tables: semismooth Newton inside an augmented Lagrangian.

With z = (w, b) and a_i = (x_i, 1), a proximal step on the dual from beta0 is the minimiser of a
piecewise quadratic in z, whose gradient and Hessian are

    (w, 0) - sum_i beta_i a_i,    with  beta_i = clip(beta0_i + sigma_i (t_i - a_i.z), lower_i, upper_i),
    diag(1, ..., 1, 0) + sum sigma_i a_i a_i'    over the i that are not clipped.

Newton steps with an exact line search find it; beta becomes the next beta0, and sigma grows. The
work per step is one pass over the rows and a factorisation of size d, and the columns' scales do not
matter. See Yan and Li, Optimization Methods and Software 35 (2020).

With no upper bounds this is the hard margin. If the hulls meet, beta grows without bound while w
stays put, and beta, normalised, becomes the proof.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, qr

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.svm import Design, line_minimum, project
from mixmargin.svm.certificate import Assessment, assess
from mixmargin.svm.dual import Dual, Variables
from mixmargin.svm.solver import AIM, Settings, Solution

_EPSILON = 2.0**-52
#: sigma starts at this multiple of the bounds, but at most at this over the mean squared norm of a row,
#: since beta inherits a rounding error of sigma times that of a score.
FIRST_SIGMA, _FIRST_SIGMA_BY_NORM = 1.0, 1e6
GROWTH = 4.0
#: A proximal step is solved until the Newton decrement is this share of the step's own length.
INNER_ACCURACY = 0.1
_MAX_NEWTON_STEPS = 500
#: Proximal steps without progress, over which sigma grows by 1e30 and more.
_MAX_FRUITLESS_STEPS = 50
#: The hulls meet when their points agree to this share of each column's size.
_MEETING = 1e-12
#: Below this ratio of a Cholesky pivot to its diagonal entry, forming the Hessian has lost too much.
_LEAST_PIVOT = 1e-11


class NewtonMethod:
    """Solves a conic dual, or the hard margin, for the linear kernel."""

    def __init__(self, dual: Dual, X: Matrix, settings: Settings, *, polish: bool) -> None:
        self._dual, self._settings, self._polish = dual, settings, polish
        self._design = design = Design(X, dual.rows, settings.team)
        self._z, self._steps = np.zeros(X.shape[1] + 1), 0
        self._sigma = _FIRST_SIGMA_BY_NORM / (design.mean_squared_norm or 1.0)
        if dual.is_hard:
            zeros = np.zeros(len(dual.rows))
            self._posed = replace(
                dual, targets=dual.signs, groups=zeros.astype(np.uint8), start=zeros, unit=1
            )
            self._weights = zeros + 1
            self._sigma /= 1e3
        else:
            self._posed, bounds = dual, dual.upper - dual.lower
            self._weights = bounds / bounds.mean()
            spread = np.abs(dual.targets).mean() or 1.0
            self._sigma = min(self._sigma, FIRST_SIGMA * bounds.mean() / spread)
        self._coefficients = self._posed.start.copy()
        if self._coefficients.any():
            self._z[:-1] = design.combine(self._coefficients)[:-1]

    @property
    def centre(self) -> Floats:
        """The origin that the intercept refers to."""
        return self._design.centre

    def improve(self, push: float) -> None:
        """Take proximal steps until the tolerances are met, or rounding stops the progress."""
        dual, tolerance = self._posed.pushed(push), self._settings.tolerance
        goal = min(tolerance.violation * (dual.unit or 1.0), push or math.inf)
        least, last, fruitless = math.inf, math.inf, 0
        while self._steps < self._settings.max_steps and fruitless < _MAX_FRUITLESS_STEPS:
            steps = self._steps
            violation = self._proximal_step(dual, goal)
            self._settings.watch(violation)
            if violation <= self._doubts().max() * 4 or self._hulls_meet():
                return
            if violation <= goal and not self._polish and max(self._assess(dual, False).excess) <= AIM:
                return
            fruitless = 0 if violation < least / 2 else fruitless + (10 if violation <= goal else 1)
            if violation > last / 30:
                self._sigma *= GROWTH if self._steps > steps + 1 else GROWTH**2
            least, last = min(least, violation), violation

    def audit(self) -> Solution:
        """Assess w and beta side by side."""
        variables = Variables(
            self._coefficients, self._coefficients, self._posed.lower, self._posed.upper, self._posed.groups
        )
        variables.settle(_EPSILON * np.abs(self._coefficients).sum() + self._sigma * _EPSILON)
        self._coefficients = self._posed.starting_near(self._coefficients).start
        standing, noise = self._assess(self._dual, True), float(self._doubts().max())
        vanishes = self._hulls_meet()
        return Solution(
            self._coefficients.copy(), standing, self._steps, noise, vanishes, self._z[:-1].copy()
        )

    def sharpen(self) -> bool:
        """All is float64 already."""
        return False

    def _proximal_step(self, dual: Dual, goal: float) -> float:
        """Replace z and beta, and return by how much beta's move says that the margins were missed."""
        design, z, origin = self._design, self._z, self._coefficients
        sigmas = self._sigma * self._weights
        unclipped = origin + sigmas * (dual.targets - design.values(z))
        coefficients = np.clip(unclipped, dual.lower, dual.upper)
        combination = design.combine(coefficients)
        state = unclipped, sigmas, dual.lower, dual.upper
        length, slopes, was_exact = 0.0, np.zeros(len(origin)), False
        for taken in range(_MAX_NEWTON_STEPS):
            self._settings.team.checkpoint()
            moved, changes, inside, distance, violation = project(
                *state, origin, slopes, length, coefficients
            )
            combination += design.combine(changes, moved)
            if was_exact or self._steps >= self._settings.max_steps:
                break
            gradient = -combination
            gradient[:-1] += z[:-1]
            direction = self._newton_direction(inside, sigmas[inside], gradient)
            decrement = -float(gradient @ direction)
            if not decrement > 0 or (taken and violation > goal and decrement <= INNER_ACCURACY * distance):
                break
            slopes = design.values(direction)
            length, crossed = line_minimum(*state, slopes, decrement, float(direction[:-1] @ direction[:-1]))
            z += length * direction
            was_exact = not crossed and len(inside) > 0
            self._steps += 1
        self._coefficients = coefficients
        return violation

    def _newton_direction(self, inside: Integers, sigmas: Floats, gradient: Floats) -> Floats:
        ridge = np.ones(len(gradient))
        ridge[-1] = 0 if len(inside) else self._sigma
        hessian = self._design.normal_matrix(inside, sigmas)
        hessian.flat[:: len(gradient) + 1] += ridge
        root, failed = lapack.dpotrf(hessian.T, lower=False)
        if failed or (root.diagonal() ** 2 < _LEAST_PIVOT * hessian.diagonal()).any():
            root = np.diag(np.sqrt(ridge))
            for weighted in self._design.weighted_rows(inside, sigmas):
                root = qr(np.vstack([weighted, root]), mode="r", check_finite=False)[0][: len(gradient)]
        return -lapack.dpotrs(root, gradient)[0]

    def _doubts(self) -> Floats:
        """Return the rounding error of a decision value computed from the user's own, uncentred rows."""
        return 2 * _EPSILON * (self._design.reach @ np.abs(self._z) + np.abs(self._posed.targets))

    def _assess(self, dual: Dual, with_doubts: bool) -> Assessment:
        w = self._z[:-1]
        scores = dual.targets - self._design.values(np.append(w, 0))
        variables = Variables(scores, self._coefficients, dual.lower, dual.upper, dual.groups)
        normals = w, self._design.combine(self._coefficients)[:-1]
        return assess(dual, variables, with_doubts * self._doubts(), self._settings.tolerance, normals)

    def _hulls_meet(self) -> bool:
        if not self._dual.is_hard or not (mass := np.abs(self._coefficients).sum()):
            return False
        difference = np.abs(self._design.combine(self._coefficients))
        return bool((difference <= _MEETING * mass * self._design.spreads).all())
