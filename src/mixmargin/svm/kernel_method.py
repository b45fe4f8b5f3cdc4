"""The method for any kernel: block descent in float32 where it can be, and an audit in float64.

The audit recomputes, from the coefficients themselves, the score of every support vector and of
every row that rounding could have misplaced. The other rows add nothing to the gap. Descent then
resumes from the corrected scores if it has to, as in iterative refinement.
"""

import math

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends import svm as passes
from mixmargin.backends.svm import Gram, Variables
from mixmargin.svm.certificate import Assessment, assess
from mixmargin.svm.descent import Descent
from mixmargin.svm.dual import Dual
from mixmargin.svm.solver import AIM, Settings, Solution

#: float32 is left when its rounding reaches this share of the unit.
_FLOAT32_NOISE = 0.1
#: Where no proof is needed, running scores serve while the bound on their rounding is within this many
#: tolerances. The bound takes every kernel value at its largest, and is rarely within ten of the truth.
_TRUSTED = 10
#: A goal may be this far below the violation; the second is for when no tolerance is in sight.
_BOLDEST_GOAL, _BLIND_GOAL = 1e-4, 0.05
#: Reviews in a row at which neither D nor the violation has improved. Every true step raises D.
_MAX_IDLE_REVIEWS = 2


class KernelMethod:
    """Solves a dual from its start. `quick` is `exact`, rounded or cached."""

    def __init__(self, dual: Dual, exact: Gram, quick: Gram, settings: Settings, *, polish: bool) -> None:
        self._dual, self._settings, self._polish = dual, settings, polish
        self._target_noise = exact.epsilon * float(np.abs(dual.targets).max())
        self._variables = Variables(
            dual.targets.copy(), dual.start.copy(), dual.lower, dual.upper, dual.groups
        )
        self._descent = Descent(quick, dual, settings)
        self._use(exact)
        if dual.start_scores is not None:
            self._variables.scores[:] = dual.start_scores
        elif dual.start.any():
            self._recompute(quick, np.arange(len(dual.rows)))
        if dual.is_conic and dual.start.any():
            self._rescale_start()

    def improve(self, push: float) -> None:
        """Descend until the running scores meet the tolerances, or drown in rounding."""
        dual, variables, descent = self._dual.pushed(push), self._variables, self._descent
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
            floor = self._noise() if descent.gram.dtype is np.float64 else 0.0
            excess = max(*standing.excess, standing.violation / push if push else 0)
            if excess <= AIM or standing.violation <= floor or self._vanishes(standing):
                break
            if dual.unit is not None and floor > dual.unit:  # Rounding exceeds the margin itself.
                break
            value = -standing.squared_norm if dual.has_free_margin else standing.objective
            idle = 0 if value > best + 1e-12 * abs(value) or standing.violation < least else idle + 1
            best, least = max(best, value), min(least, standing.violation)
            if idle > _MAX_IDLE_REVIEWS:
                break
            # The gap falls at least in step with the violation.
            share = max(0.8 * AIM / excess, _BOLDEST_GOAL if excess < math.inf else _BLIND_GOAL)
            descent.run(dual.rows, variables, max(share * standing.violation, floor) / dual.n_groups)
        if self._polish and not descent.is_spent:
            descent.solve_exactly(dual.rows, variables, np.arange(len(dual.rows)), self._noise())
        self._push_scores(-push)

    def audit(self) -> Solution:
        """Recompute every score that matters, and assess the iterate."""
        variables, gram, rows = self._variables, self._descent.gram, self._dual.rows
        coefficients = variables.coefficients
        passes.settle(variables, self._exact.epsilon * np.abs(coefficients).sum())
        tolerance = self._settings.tolerance
        if (
            not self._settings.needs_proof
            and self._spread(gram) * self._mean_scale <= _TRUSTED * tolerance.violation
        ):
            return self._solution(assess(self._dual, variables, tolerance))

        is_sure = coefficients != 0
        support = is_sure.nonzero()[0]
        values = self._exact.multiply_among(rows[support], coefficients[support])
        variables.scores[support] = self._dual.targets[support] - values

        scales, found = gram.scales[rows], np.empty(len(rows) + 1, np.int64)
        drift = gram.epsilon * (passes.term_sizes(coefficients, scales)[0] + self._descent.travel)
        while count := passes.find_doubtful(
            variables, passes.survey(variables).ends, drift, scales, is_sure, found
        ):
            self._recompute(self._exact, found[:count])

        doubts = is_sure * (self._spread(self._exact) * self._scales + self._target_noise)
        return self._solution(assess(self._dual, variables, tolerance, doubts))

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
            self._use(sharper)
        self._descent.gram, self._descent.needs_float64 = self._exact, False
        self._recompute(self._exact, np.arange(len(self._dual.rows)))
        return True

    def _solution(self, standing: Assessment) -> Solution:
        scores, coefficients = (array.copy() for array in self._variables[:2])
        return Solution(coefficients, standing, self._descent.steps, self._vanishes(standing), scores=scores)

    def _use(self, exact: Gram) -> None:
        self._exact, self._scales = exact, exact.scales[self._dual.rows]
        self._mean_scale = float(self._scales.sum()) / len(self._scales)

    def _push_scores(self, amount: float) -> None:
        if amount:
            self._variables.scores[:] += amount * self._dual.signs

    def _recompute(self, gram: Gram, chosen: Integers) -> None:
        scores, coefficients = self._variables[:2]
        rows, support = self._dual.rows, coefficients.nonzero()[0]
        values = self._descent.product(gram, rows[chosen], rows[support], coefficients[support])
        scores[chosen] = self._dual.targets[chosen] - values

    def _rescale_start(self) -> None:
        """Take the best multiple of a warm start, which suits it to another C and beats a cold one."""
        scores, coefficients, lower, upper, _ = self._variables
        targets, support = self._dual.targets, coefficients != 0
        values = targets - scores
        reward, squared_norm = float(coefficients @ targets), float(coefficients @ values)
        most = float(((upper - lower)[support] / np.abs(coefficients[support])).min())
        factor = min(most, max(0.0, reward / squared_norm)) if squared_norm > 0 else 1.0
        if abs(factor - 1) > 0.01:
            coefficients *= factor
            scores[:] = targets - factor * values
            passes.settle(self._variables, self._exact.epsilon * np.abs(coefficients).max())

    def _spread(self, gram: Gram) -> float:
        """Return the rounding error of a score, per unit of its error scale."""
        return gram.epsilon * math.prod(passes.term_sizes(self._variables.coefficients, self._scales))

    def _noise(self) -> float:
        return self._spread(self._exact) * float(self._scales.max()) + self._target_noise

    def _outgrew_float32(self, standing: Assessment) -> bool:
        noise = self._spread(self._descent.gram) * self._mean_scale
        return noise > _FLOAT32_NOISE * max(standing.unit, standing.violation)

    def _vanishes(self, standing: Assessment) -> bool:
        if not self._dual.has_free_margin or self._descent.gram.dtype is not np.float64:
            return False
        total, _ = passes.term_sizes(self._variables.coefficients, self._scales)
        return abs(standing.squared_norm) <= 4 * self._spread(self._exact) * total
