"""The method for a linear kernel on wide sparse tables, such as text: dual coordinate ascent.

One coefficient moves at a time, at the cost of its row's entries (Hsieh et al., ICML 2008). Their
sum must be zero for the intercept to go unpenalised, so the sum carries a quadratic penalty, and the
intercept is its Lagrange multiplier, updated after each epoch.
"""

import numpy as np

from mixmargin.arrays import Matrix
from mixmargin.backends.svm import Coordinates, Variables, term_sizes
from mixmargin.svm.certificate import assess
from mixmargin.svm.dual import Dual
from mixmargin.svm.solver import AIM, EPSILON, Settings, Solution

#: It gives up after these epochs, or one per so many rows. That is about what block descent would cost,
#: which ill-conditioning slows far less.
_LEAST_EPOCHS, _ROWS_PER_EPOCH = 300, 20


class CoordinateMethod:
    """Solves a conic dual from its start."""

    def __init__(self, dual: Dual, X: Matrix, settings: Settings) -> None:
        self._dual, self._settings, self._aim = dual, settings, 1.0
        self._iterate = Coordinates(X, dual.rows, dual.lower, dual.upper, dual.start.copy())
        self._max_epochs = max(_LEAST_EPOCHS, len(dual.rows) / _ROWS_PER_EPOCH)

    def improve(self, push: float) -> None:
        """Run epochs until their own figures meet the tolerances, which each further call tightens."""
        iterate, settings, targets = self._iterate, self._settings, self._dual.pushed(push).targets
        goal = min(self._aim * settings.tolerance.violation * (self._dual.unit or 1.0), push or np.inf)
        iterate.refresh(targets)
        while iterate.epochs < self._max_epochs and iterate.steps < settings.max_steps:
            settings.team.checkpoint()
            if not (
                violation := iterate.advance(
                    targets, goal, self._aim * settings.tolerance.gap, settings.max_steps
                )
            ):
                break
            settings.watch(violation)
        self._aim *= AIM**3

    def audit(self) -> Solution:
        """Spread what is left of the sum over the free coefficients, and assess the result."""
        dual, iterate = self._dual, self._iterate
        coefficients = iterate.coefficients
        room = np.minimum(coefficients - dual.lower, dual.upper - coefficients)
        if abs(excess := coefficients.sum()) < room.sum():
            coefficients -= excess / room.sum() * room
        else:
            coefficients[:] = dual.starting_near(coefficients).start
        variables = Variables(
            iterate.refresh(dual.targets), coefficients, dual.lower, dual.upper, dual.groups
        )
        scales = np.sqrt(iterate.squared_norms)
        doubts = EPSILON * (np.prod(term_sizes(coefficients, scales)) * scales + np.abs(dual.targets))
        standing = assess(dual, variables, self._settings.tolerance, doubts)
        return Solution(coefficients.copy(), standing, iterate.steps, False, iterate.normal.copy())

    def sharpen(self) -> bool:
        """All is float64 already."""
        return False
