"""The method for a linear kernel on tall tables.

`mixmargin.svm.lagrangian` does the solving. On many rows it first solves a sample, and then only the
rows near that sample's margin: those beyond are dropped, and those well inside are lumped into one
mean row per sign. Rows that end up on the wrong side join in and the solve goes on, so the result is
exact (Portnoy and Koenker, Statistical Science 12, 1997).

With no upper bounds this is the hard margin. If the hulls meet, beta grows without bound while w
stays put, and beta, normalised, becomes the proof.
"""

import math
from dataclasses import replace

import numpy as np

from mixmargin.arrays import Booleans, Floats, Integers, Matrix
from mixmargin.backends.svm import Assessment, Variables, centred_design, settle
from mixmargin.svm.certificate import assess
from mixmargin.svm.dual import Dual
from mixmargin.svm.lagrangian import LinearProblem, Plane, proximal_steps
from mixmargin.svm.solver import AIM, EPSILON, Settings, Solution

#: sigma starts at the size of the bounds, but at most at this over a row's mean squared norm,
#: since beta inherits sigma times the rounding error of a score.
_FIRST_SIGMA_BY_NORM = 1e6
#: The scores of a nu-classifier, as a share of the largest that its coefficients could give.
_TYPICAL_SCORE = 1e-3
#: The sample, and the rows near its margin, as multiples of (n d)^(2/3).
SAMPLE, NEAR = 0.8, 1.5
#: The sample is solved to this share of the targets' size.
ROUGH = 0.3
#: Fewer rows than this are solved whole.
MIN_SCREENED = 6000
#: Rows of each sign, per column, that a reduced problem keeps at least.
_LEAST_PER_SIGN = 10
#: The hulls meet when their points agree to this share of each column's size.
_MEETING = 1e-12


def _one_in(stride: int, items: Integers, random: np.random.Generator) -> Integers:
    """Draw one item from each run of `stride`. Always the first could fall in step with the table's order."""
    starts = np.arange(0, len(items), stride)
    return items[np.minimum(starts + random.integers(stride, size=len(starts)), len(items) - 1)]


class NewtonMethod:
    """Solves a dual whose coefficients sum to zero, for the linear kernel."""

    def __init__(self, dual: Dual, X: Matrix, settings: Settings, *, polish: bool) -> None:
        self._dual, self._settings, self._polish = dual, settings, polish
        self._posed, bounds, self._width = dual, dual.upper - dual.lower, X.shape[1]
        if dual.is_hard and dual.has_free_margin:  # Here it is posed as it is first taught, with y*f >= 1.
            zeros = np.zeros(len(dual.rows))
            self._posed = replace(
                dual, targets=dual.signs, groups=zeros.astype(np.uint8), start=zeros, unit=1.0
            )
        self._design, columns = centred_design(X, dual.rows, self._posed.groups, settings.team)
        if not columns.mean_squared_norm < 1e250:
            raise ValueError(
                "the linear kernel overflows on these rows: their values are too large; rescale them"
            )
        self._centre, self._spreads = columns.centre, columns.spreads
        sigma = _FIRST_SIGMA_BY_NORM / (columns.mean_squared_norm or 1.0)
        self._target_size = float(np.abs(self._posed.targets).mean())
        if dual.is_hard:
            self._weights, sigma = np.ones(len(bounds)), sigma / 1e3
        else:
            self._weights = bounds / bounds.mean()
            # Where the margin is an unknown, w is a sum of rows, and that sets the size of the scores.
            reach = _TYPICAL_SCORE * np.abs(dual.start).sum() * columns.mean_squared_norm
            sigma = min(
                sigma, bounds.mean() / ((reach if dual.has_free_margin else self._target_size) or 1.0)
            )
        self._plane, self._coefficients = Plane(np.zeros(self._design.width), sigma), self._posed.start.copy()
        self._sums = np.bincount(self._posed.groups, self._posed.start) * float(not self._posed.is_conic)
        if self._posed.is_conic and self._coefficients.any():
            self._plane.z[:-1] = self._design.combine(self._coefficients)[:-1]
        self._balance = (self._design.n_rows * self._design.width) ** (2 / 3)
        self._screens = (
            settings.shrinking
            and dual.is_conic
            and not dual.is_hard
            and len(dual.rows) > max(MIN_SCREENED, 2 * NEAR * self._balance)
        )

    def improve(self, push: float) -> None:
        """Take proximal steps until the tolerances are met, or rounding stops the progress."""
        dual, tolerance = self._posed.pushed(push), self._settings.tolerance
        problem = LinearProblem(self._design, dual.targets, dual.lower, dual.upper, self._weights, self._sums)
        goal = min(AIM * tolerance.violation * (dual.unit or 1.0), push or math.inf)
        if self._screens:
            self._screens = False
            if self._solve_screened(problem, goal):
                return
        for violation in proximal_steps(problem, self._coefficients, self._plane, goal, self._settings):
            if violation <= 4 * self._noise() or self._hulls_meet():
                return
            if violation <= goal and not self._polish and self._assess(dual, 0.0).excess <= AIM:
                return

    def audit(self) -> Solution:
        """Assess w and beta side by side."""
        posed, coefficients, plane = self._posed, self._coefficients, self._plane
        variables = Variables(posed.targets, coefficients, posed.lower, posed.upper, posed.groups)
        settle(variables, EPSILON * (np.abs(coefficients).sum() + plane.sigma * self._target_size))
        self._coefficients = posed.starting_near(coefficients).start
        # As for the coefficients, 0.49999999999999994 is 1/2.
        if self._polish and np.abs(plane.z).max() < 1e30:
            for short in (plane.z.astype(np.float32), 0.0):
                np.copyto(plane.z, short, where=np.abs(short - plane.z) * self._spreads <= 2 * self._noise())
        standing = self._assess(self._dual, self._noise())
        normal = plane.z[: self._width].copy()
        return Solution(
            self._coefficients.copy(), standing, plane.steps, self._hulls_meet(), normal, self._centre
        )

    def sharpen(self) -> bool:
        """All is float64 already."""
        return False

    def _solve_screened(self, problem: LinearProblem, goal: float) -> bool:
        """Solve on the rows near the margin, and tell whether they stayed few enough."""
        design, targets, lower, upper, weights, sums = problem
        n_rows, plane, random = design.n_rows, self._plane, np.random.default_rng(0)
        # Each sign keeps some rows in every reduced problem, however rare it is: without both, b runs away.
        sides, least = [np.flatnonzero(upper > 0), np.flatnonzero(lower < 0)], _LEAST_PER_SIGN * design.width
        strides = [max(1, min(int(n_rows / SAMPLE / self._balance), len(side) // least)) for side in sides]
        parts = [_one_in(stride, side, random) for side, stride in zip(sides, strides, strict=True)]
        sample, factors = np.concatenate(parts), np.repeat(strides, [len(part) for part in parts])
        low, high, heft = (factors * array[sample] for array in (lower, upper, weights))
        small = LinearProblem(
            design.take(sample, np.empty((0, design.width))), targets[sample], low, high, heft, sums
        )
        self._solve(small, factors * self._coefficients[sample], ROUGH * self._target_size, 0.0)

        residuals = targets - design.values(plane.z)
        distances = np.abs(residuals)
        n_near = int(NEAR * self._balance)
        is_near = distances <= np.partition(distances, n_near)[n_near]
        for side in sides:
            if np.count_nonzero(is_near[side]) < least:
                is_near[side[np.argsort(distances[side])[:least]]] = True
        ramp = plane.sigma * self._weights * residuals + (lower + upper) / 2
        self._coefficients = np.clip(np.where(is_near, ramp, np.copysign(np.inf, residuals)), lower, upper)
        while 2 * np.count_nonzero(is_near) < 1.5 * n_rows:
            self._solve_near(problem, is_near, goal)
            residuals = targets - design.values(plane.z)
            room = np.where(residuals > 0, upper, lower) != self._coefficients
            is_wrong = room & ~is_near & (np.abs(residuals) > goal / 2)
            if not is_wrong.any() or plane.steps >= self._settings.max_steps:
                return True
            is_near |= is_wrong
        return False

    def _solve_near(self, problem: LinearProblem, is_near: Booleans, goal: float) -> None:
        design, targets, lower, upper, weights, _ = problem
        coefficients, near = self._coefficients, is_near.nonzero()[0]
        far = np.where(is_near, 0, coefficients)
        lumps = [lump for lump in (np.maximum(far, 0), np.minimum(far, 0)) if lump.any()]
        sums = np.array([lump.sum() for lump in lumps])
        rows = np.array([design.combine(lump) / lump.sum() for lump in lumps]).reshape(-1, design.width)
        reduced = LinearProblem(
            design.take(near, rows),
            np.append(targets[near], np.array([lump @ targets for lump in lumps]) / sums),
            np.append(lower[near], np.minimum(sums, 0)),
            np.append(upper[near], np.maximum(sums, 0)),
            np.append(weights[near], np.abs(sums) * (weights[0] / (upper[0] - lower[0]))),
            problem.sums,
        )
        solved = np.append(coefficients[near], sums)
        self._solve(reduced, solved, goal, goal)
        for lump, share in zip(lumps, solved[len(near) :] / sums, strict=True):
            if share < 1:
                coefficients -= (1 - share) * lump
        coefficients[near] = solved[: len(near)]

    def _solve(self, problem: LinearProblem, coefficients: Floats, goal: float, exact_within: float) -> None:
        for violation in proximal_steps(problem, coefficients, self._plane, exact_within, self._settings):
            if violation <= goal:
                return

    def _noise(self) -> float:
        """Return the rounding error of a decision value computed from the user's own, uncentred rows."""
        z = np.abs(self._plane.z)
        return (
            2
            * EPSILON
            * float(self._spreads @ z + 2 * np.abs(self._centre) @ z[: self._width] + self._target_size)
        )

    def _assess(self, dual: Dual, noise: float) -> Assessment:
        w = self._plane.z[: self._width]
        scores = dual.targets - self._design.values(np.append(w, 0 * self._sums))
        variables = Variables(scores, self._coefficients, dual.lower, dual.upper, dual.groups)
        normals = w, self._design.combine(self._coefficients)[: self._width]
        return assess(dual, variables, self._settings.tolerance, np.full(len(scores), noise), normals)

    def _hulls_meet(self) -> bool:
        if not (self._dual.is_hard or self._dual.has_free_margin) or not (
            mass := np.abs(self._coefficients).sum()
        ):
            return False
        difference = np.abs(
            self._design.combine(self._coefficients) - np.append(0 * self._centre, self._sums)
        )
        return bool((difference <= _MEETING * mass * self._spreads).all())
