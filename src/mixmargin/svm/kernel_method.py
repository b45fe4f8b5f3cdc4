"""The method for any kernel: block descent in float32 where it can be, and an audit in float64."""

import math

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends.svm import Assessment, Gram, term_sizes
from mixmargin.svm.certificate import assess, only
from mixmargin.svm.descent import Descent
from mixmargin.svm.dual import Dual
from mixmargin.svm.iterate import Iterate
from mixmargin.svm.solver import AIM, Settings, Solution, next_goal

#: float32 is left when its rounding reaches this share of the unit.
_FLOAT32_NOISE = 0.1
#: Reviews in a row at which neither D nor the violation has improved. Every true step raises D.
_MAX_IDLE_REVIEWS = 2


class KernelMethod:
    """Solves a dual from its start. `quick` is `exact`, rounded or cached."""

    def __init__(self, dual: Dual, exact: Gram, quick: Gram, settings: Settings, *, polish: bool) -> None:
        self._dual, self._settings, self._polish = dual, settings, polish
        self._iterate, self._descent = Iterate(dual, exact, quick, settings), Descent(quick, dual, settings)

    def improve(self, push: float) -> None:
        """Descend until the running scores meet the tolerances, or drown in rounding."""
        dual, variables, descent = self._dual.pushed(push), self._iterate.variables, self._descent
        self._push_scores(push)
        best, least, idle = -math.inf, math.inf, 0
        while not descent.is_spent:
            standing = assess(dual, variables, self._settings.tolerance)
            if descent.gram.dtype is np.float32 and (
                descent.needs_float64 or self._outgrew_float32(standing)
            ):
                self.sharpen()
                self._push_scores(push)
                continue
            floor = self._iterate.noise().item() if descent.gram.dtype is np.float64 else 0.0
            excess = max(standing.excess, standing.violation / push if push else 0)
            if excess <= AIM or standing.violation <= floor or self._vanishes(standing):
                break
            if dual.unit is not None and floor > dual.unit:  # Rounding exceeds the margin itself.
                break
            value = -standing.squared_norm if dual.has_free_margin else standing.objective
            idle = 0 if value > best + 1e-12 * abs(value) or standing.violation < least else idle + 1
            best, least = max(best, value), min(least, standing.violation)
            if idle > _MAX_IDLE_REVIEWS:
                break
            descent.run(
                dual.rows, variables, max(float(next_goal(standing.violation, excess)), floor) / dual.n_groups
            )
        if self._polish and not descent.is_spent:
            descent.solve_exactly(
                dual.rows, variables, np.arange(len(dual.rows)), self._iterate.noise().item()
            )
        self._push_scores(-push)

    def audit(self) -> Solution:
        """Recompute every score that matters, and assess the iterate."""
        standing = only(self._iterate.audit(self._descent.gram, self._descent.travel))
        scores, coefficients = (array.copy() for array in self._iterate.variables[:2])
        return Solution(coefficients, standing, self._descent.steps, self._vanishes(standing), scores=scores)

    def audit_instead(self, coefficients: Floats) -> Solution:
        """Drop the iterate for another feasible one, and audit that."""
        self._iterate.variables.coefficients[:] = coefficients
        self._iterate.recompute(self._iterate.exact)
        return self.audit()

    def sharpen(self) -> bool:
        """Leave float32 for good, or else go to the kernel's most careful formula."""
        iterate = self._iterate
        if self._descent.gram.dtype is np.float64:
            if (sharper := iterate.exact.sharpened()) is iterate.exact:
                return False
            iterate.use(sharper)
        self._descent.gram, self._descent.needs_float64 = iterate.exact, False
        iterate.recompute(iterate.exact)
        return True

    def _push_scores(self, amount: float) -> None:
        if amount:
            self._iterate.variables.scores[:] += amount * self._dual.signs

    def _outgrew_float32(self, standing: Assessment) -> bool:
        noise = self._iterate.typical_noise(self._descent.gram).item()
        return noise > _FLOAT32_NOISE * max(standing.unit, standing.violation)

    def _vanishes(self, standing: Assessment) -> bool:
        if not self._dual.has_free_margin or self._descent.gram.dtype is not np.float64:
            return False
        iterate = self._iterate
        total, _ = term_sizes(iterate.variables.coefficients, iterate.scales)
        return abs(standing.squared_norm) <= 4 * iterate.spread(iterate.exact).item() * total
