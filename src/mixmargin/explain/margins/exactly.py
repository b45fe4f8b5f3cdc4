"""From the solver's multipliers to exact ones.

The solver tells which points are *active*: on the margin, with a multiplier between its bounds. Those
multipliers solve a linear system, in fractions, and the result counts only once every KKT condition holds
exactly. Two things can stand in the way, and an exchange of active points (as in Nocedal and Wright,
Numerical Optimization, section 16.5) mends both:

- The system has many solutions. Move along them until a multiplier reaches a bound and its point drops
  out. The solution that remains is unique, and its fractions are short.
- Rounding has misplaced a point, which then breaks a condition and becomes active.
"""

import math
from fractions import Fraction

import numpy as np

from mixmargin.explain.exact import Numbers, tidied
from mixmargin.explain.margins.problem import Machine, Overlap, Problem, is_free

#: Exchanges for each point before giving up. Only ties, in a cycle, could use them all.
_PATIENCE = 10


def make_exact(problem: Problem, guess: Numbers) -> Machine | Overlap | None:
    """Return the exact optimum or, if the dual grows without end, the proof that there is none."""
    alpha = _balanced(problem, np.array([Fraction(value) for value in guess]))
    active = is_free(alpha, problem.C)
    for _ in range(_PATIENCE * len(alpha)):
        change, length = _next_move(problem, alpha, active)
        limits = {
            i: (problem.C - alpha[i]) / change[i] if change[i] > 0 else alpha[i] / -change[i]
            for i in np.flatnonzero(change)
            if change[i] < 0 or not problem.is_hard
        }
        if limits and limits[first := min(limits, key=limits.__getitem__)] < length:
            alpha, active[first] = alpha + limits[first] * change, False
        elif math.isinf(length):
            return Overlap(problem, 2 * change / change.sum())
        else:
            machine = Machine(problem, alpha := alpha + change)
            if not machine.violations:
                return machine
            active[_worst_point(machine, active)] = True
    return None


def _balanced(problem: Problem, alpha: Numbers) -> Numbers:
    """Take the rounding in sum(alpha y) off one multiplier, a free one if possible."""
    excess = 0 if problem.bias_column else alpha @ problem.y
    if heavy := [i for i, sign in enumerate(problem.y) if sign * excess > 0 and alpha[i] >= abs(excess)]:
        alpha[max(heavy, key=lambda i: (alpha[i] < problem.C, alpha[i]))] -= abs(excess)
    return alpha


def _next_move(problem: Problem, alpha: Numbers, active: Numbers) -> tuple[Numbers, float]:
    """Return a change of the active multipliers, and how many times over it should be made."""
    change, size = tidied([0] * len(alpha)), active.sum()
    if not size:
        return change, 1
    system = problem.on_margin_system(active, alpha)
    if (solution := system.solution()) is not None:
        change[active] = solution[:size] - alpha[active]
        return change, 1
    # This leaves f as it is, so the dual changes only by the sum of the multipliers.
    change[active] = system.free_direction()[:size]
    return change if change.sum() >= 0 else -change, math.inf


def _worst_point(machine: Machine, active: Numbers) -> int:
    """Return the point that breaks its condition most, under the b that the active points ask for."""
    problem, intercepts = machine.problem, machine.intercepts
    b = intercepts[active][0] if active.any() and not problem.bias_column else machine.b
    shortfall = problem.y * (intercepts - b)
    return int(np.argmax(np.where(machine.alpha > 0, -shortfall, shortfall)))
