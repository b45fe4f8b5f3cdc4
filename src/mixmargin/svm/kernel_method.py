"""The method for any kernel: block descent in float32 where it can be, and an audit in float64.

The audit recomputes, from the coefficients themselves, the score of every support vector and of
every row that rounding could have misplaced. The other rows add nothing to the gap. Descent then
resumes from the corrected scores if it has to, as in iterative refinement.
"""

import math

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.svm import Gram, extremes
from mixmargin.svm.certificate import Assessment, assess
from mixmargin.svm.descent import Descent
from mixmargin.svm.dual import Dual, Variables
from mixmargin.svm.solver import AIM, Settings, Solution

#: float32 is left when its rounding reaches this share of the unit.
_FLOAT32_NOISE = 0.1
#: The first goal may be this far below the violation, and a goal with no tolerance in sight this far.
_BOLDEST_GOAL, _BLIND_GOAL = 1e-4, 0.05
_MAX_IDLE_REVIEWS = 2


class KernelMethod:
    """Solves a dual from its start. `quick` is `exact`, rounded or cached."""

    def __init__(self, dual: Dual, exact: Gram, quick: Gram, settings: Settings, *, polish: bool) -> None:
        self._dual, self._exact, self._settings, self._polish = dual, exact, settings, polish
        self._scales = exact.scales[dual.rows]
        self._target_noise = exact.epsilon * float(np.abs(dual.targets).max())
        self._variables = Variables(
            dual.targets.copy(), dual.start.copy(), dual.lower, dual.upper, dual.groups
        )
        self._descent = Descent(quick, dual, settings)
        if dual.start.any():
            self._recompute(quick, np.arange(len(dual.rows)))
            if dual.is_conic:
                self._rescale_start()

    def improve(self, push: float) -> None:
        """Descend until the running scores meet the tolerances, or drown in rounding."""
        dual, variables, descent = self._dual.pushed(push), self._variables, self._descent
        no_doubts, best, least, idle = np.zeros(len(dual.rows)), -math.inf, math.inf, 0
        if push:
            variables.scores[:] += push * dual.signs
        while not descent.is_spent:
            standing = assess(dual, variables, no_doubts, self._settings.tolerance)
            spread = self._spread(descent.gram)
            if descent.gram.dtype is np.float64:
                floor = spread * self._scales.max() + self._target_noise
            elif descent.needs_float64 or self._outgrew_float32(spread, standing):
                self.sharpen()
                variables.scores[:] += push * dual.signs
                continue
            else:
                floor = 0.0
            excess = max(*standing.excess, standing.violation / push if push else 0)
            if excess <= AIM or standing.violation <= floor or self._vanishes(standing):
                break
            # Every step raises D, so a D that stands still while the violation does is all rounding.
            value = float(variables.coefficients @ (dual.targets + variables.scores))
            idle = 0 if value > best + 1e-12 * abs(value) or standing.violation < least else idle + 1
            best, least = max(best, value), min(least, standing.violation)
            if idle > _MAX_IDLE_REVIEWS:
                break
            # The gap falls at least in step with the violation.
            share = max(0.8 * AIM / excess, _BOLDEST_GOAL if excess < math.inf else _BLIND_GOAL)
            steps = descent.steps
            descent.run(dual.rows, variables, max(share * standing.violation, floor) / dual.n_groups)
            if descent.steps == steps and not descent.needs_float64:
                break
        if self._polish and not descent.is_spent:
            noise = self._spread(self._exact) * self._scales.max() + self._target_noise
            descent.solve_exactly(dual.rows, variables, np.arange(len(dual.rows)), noise)
        if push:
            variables.scores[:] -= push * dual.signs

    def audit(self) -> Solution:
        """Recompute every score that matters, and assess the iterate."""
        scores, coefficients, _, upper, groups = variables = self._variables
        gram, rows = self._descent.gram, self._dual.rows
        variables.settle(self._exact.epsilon * np.abs(coefficients).sum())
        recomputed = coefficients != 0
        support = np.flatnonzero(recomputed)
        values = self._exact.multiply_among(rows[support], coefficients[support])
        scores[support] = self._dual.targets[support] - values

        scales = gram.scales[rows]
        drift = gram.epsilon * (np.abs(coefficients) @ scales + self._descent.travel) * scales
        while True:
            ends = np.sort(extremes(*variables))
            least, most = ends[groups].T if groups.any() else ends[0]
            is_near = np.where(upper > 0, scores + drift >= least, scores - drift <= most)
            near = np.flatnonzero(is_near & ~recomputed)
            if len(near) == 0:
                break
            self._recompute(self._exact, near)
            recomputed[near] = True

        doubts = recomputed * (self._spread(self._exact) * self._scales + self._target_noise)
        standing = assess(self._dual, variables, doubts, self._settings.tolerance)
        steps, noise = self._descent.steps, float(doubts.max())
        return Solution(coefficients.copy(), standing, steps, noise, self._vanishes(standing))

    def audit_instead(self, coefficients: Floats) -> Solution:
        """Drop the iterate for another feasible one, and audit that."""
        self._variables.coefficients[:] = coefficients
        self._recompute(self._exact, np.arange(len(coefficients)))
        return self.audit()

    def sharpen(self) -> bool:
        """Leave float32 for good, or else go to the kernel's most careful formula."""
        if self._descent.gram.dtype is np.float64:
            if (sharper := self._exact.sharpened()) is self._exact:
                return False
            self._exact, self._scales = sharper, sharper.scales[self._dual.rows]
        self._descent.gram, self._descent.needs_float64 = self._exact, False
        self._recompute(self._exact, np.arange(len(self._dual.rows)))
        return True

    def _recompute(self, gram: Gram, chosen: Integers) -> None:
        scores, coefficients = self._variables[:2]
        rows, support = self._dual.rows, np.flatnonzero(coefficients)
        values = self._descent.product(gram, rows[chosen], rows[support], coefficients[support])
        scores[chosen] = self._dual.targets[chosen] - values

    def _rescale_start(self) -> None:
        """Take the best multiple of a warm start, which suits it to another C and beats a cold one."""
        scores, coefficients, lower, upper, _ = self._variables
        targets, support = self._dual.targets, coefficients != 0
        values = targets - scores
        reward, squared_norm = coefficients @ targets, coefficients @ values
        most = ((upper - lower)[support] / np.abs(coefficients[support])).min()
        factor = (
            max(0.0, reward / squared_norm) if squared_norm * most > reward and squared_norm > 0 else most
        )
        if abs(factor - 1) > 0.01:
            coefficients *= factor
            scores[:] = targets - factor * values
            self._variables.settle(self._exact.epsilon * np.abs(coefficients).max())

    def _spread(self, gram: Gram) -> float:
        """Return the rounding error of a score, per unit of its error scale.

        N terms err by sqrt(N) roundings if they are independent, and by N at worst. This takes N^(3/4).
        """
        terms: Floats = np.abs(self._variables.coefficients) * self._scales
        total = float(terms.sum())
        if total == 0:
            return 0.0
        terms /= total
        return gram.epsilon * total * float(terms @ terms) ** 0.25

    def _outgrew_float32(self, spread: float, standing: Assessment) -> bool:
        return bool(spread * self._scales.mean() > _FLOAT32_NOISE * max(standing.unit, standing.violation))

    def _vanishes(self, standing: Assessment) -> bool:
        if self._dual.unit is not None or self._descent.gram.dtype is not np.float64:
            return False
        mass = np.abs(self._variables.coefficients) @ self._scales
        return bool(standing.squared_norm <= 4 * self._spread(self._exact) * mass)
