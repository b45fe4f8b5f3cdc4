"""The optimum of a small problem, as `SVC` finds it: in fractions if the problem is rational."""

import warnings
from dataclasses import replace
from fractions import Fraction

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

from mixmargin.arrays import Floats
from mixmargin.errors import NotSeparableError
from mixmargin.explain.exact import Number, Numbers, floats, is_rational
from mixmargin.explain.margins.exactly import make_exact
from mixmargin.explain.margins.problem import Machine, Overlap, Problem
from mixmargin.svm import SVC

_SOLVER_TOLERANCE = 1e-9
#: A multiplier within this share of the largest from a bound is taken to be at it.
_NEAR_BOUND = 1e-13
#: A solution in floats is shown only if rounding leaves f this accurate.
_COARSEST = 1e-4


def solve(problem: Problem) -> Machine | Overlap:
    """Return the optimal machine, in fractions where the problem is rational, or why there is none."""
    if not problem.check.symmetric:
        raise ValueError("this is no kernel: k(x, z) differs from k(z, x) on these points")
    found: Machine | Overlap
    try:
        found = Machine(problem, values := _onto_bounds(_run_solver(problem), problem.C))
    except NotSeparableError as error:
        weights, sides = _fold(error.hull_weights, problem), np.array([problem.y > 0, problem.y < 0])
        found = Overlap(problem, values := _onto_bounds(weights / (sides @ weights @ sides), problem.C))
    is_exact = is_rational(problem.gram) and (problem.is_hard or is_rational(problem.C))
    if is_exact and (exact := make_exact(problem, values)):
        return exact
    if isinstance(found, Overlap) or (not found.violations and found.tolerance <= _COARSEST):
        return found
    if not is_rational(problem.points):  # Each float is a fraction too, if a long one.
        return solve(replace(problem, points=np.vectorize(Fraction, [object])(problem.points)))
    raise ValueError(
        "floating point cannot resolve this problem, and it is not rational; centre and scale the "
        "points, or use a smaller C"
    )


def _run_solver(problem: Problem) -> Floats:
    """Return the multipliers that `SVC` finds.

    For a bias column, each augmented point is mirrored through the origin into the other class. By
    symmetry b = 0 is then optimal and the equality constraint idle; each twin bears half of C.
    """
    is_linear, y, C = problem.kernel.is_linear, floats(problem.y), float(problem.C)
    rows = problem.features if is_linear else problem.gram
    if not problem.bias_column:  # Moving the origin changes no multiplier, and saves digits if done first.
        rows = rows - rows[0] if is_linear else rows - rows[0] - rows[:, :1] + rows[0, 0]
    rows = floats(rows)
    if problem.bias_column:
        rows = np.column_stack([rows, np.ones(len(y))]) if is_linear else np.hstack([rows, -rows])
        rows, y, C = np.vstack([rows, -rows]), np.r_[y, -y], C / 2
    kernel = "linear" if is_linear else "precomputed"
    # The tolerance is as tight as can be had, and the result is checked here whether or not it was met.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = SVC(C=C, kernel=kernel, tol=_SOLVER_TOLERANCE, n_threads=1).fit(rows, y)
    alpha = np.zeros(len(y))
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    return _fold(alpha, problem)


def _fold(values: Floats, problem: Problem) -> Floats:
    """Add each mirrored point's value to its twin's."""
    return values.reshape(-1, len(problem.y)).sum(axis=0)


def _onto_bounds(values: Floats, upper: Number) -> Numbers:
    near = _NEAR_BOUND * values.max()
    inside = np.where(values <= near, 0.0, values).astype(object)
    return np.where(values >= float(upper) - near, upper, inside)


def has_other_multipliers(machine: Machine) -> bool:
    """Tell whether weight can pass among the points on the margin without changing the machine."""
    problem, movable = machine.problem, machine.margins == 1
    weighted = problem.gram * problem.y
    rows = floats(np.vstack([weighted, *([] if problem.bias_column else [problem.y])])[:, movable])
    if (
        not movable.any()
        or not (moves := null_space(rows / abs(rows).max(axis=1, initial=1e-300)[:, None])).size
    ):
        return False
    # A multiplier at a bound can only move inwards. See if any move needs none of those, or lets some.
    inwards = np.select([machine.alpha == 0, machine.alpha == problem.C], [1, -1])[movable]
    limited = (inwards[:, None] * moves)[inwards != 0]
    if not len(limited) or np.linalg.matrix_rank(limited, tol=1e-9) < moves.shape[1]:
        return True
    return bool(linprog(-limited.sum(axis=0), -limited, np.zeros(len(limited)), bounds=(-1, 1)).fun < -1e-6)
