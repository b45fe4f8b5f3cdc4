"""The coefficients and running scores of a dual that is solved through its kernel matrix, and their audit.

The audit recomputes in float64, from the coefficients themselves, the score of every support vector and
of every row that rounding could have misplaced. The other rows add nothing to the gap. A solver then
resumes from the corrected scores if it has to, as in iterative refinement.

The dual may be a stack, so figures have an entry per problem.
"""

import numpy as np

from mixmargin.arrays import Floats, Integers, run_starts
from mixmargin.backends import svm as passes
from mixmargin.backends.svm import Assessment, Gram, Lists, Variables
from mixmargin.svm.certificate import assess_each
from mixmargin.svm.dual import Dual
from mixmargin.svm.solver import Settings

#: Where no proof is needed, running scores serve while the bound on their rounding is within this many
#: tolerances. The bound takes every kernel value at its largest, and is rarely within ten of the truth.
_TRUSTED = 10


class Iterate:
    """A dual's variables, from its start. `quick` is `exact`, rounded or cached."""

    def __init__(self, dual: Dual, exact: Gram, quick: Gram, settings: Settings) -> None:
        self._dual, self._settings, self._lists = dual, settings, Lists(dual.rows, dual.starts)
        self._firsts, self._sizes = dual.starts[:-1], dual.starts[1:] - dual.starts[:-1]
        self._target_noise = exact.epsilon * float(np.abs(dual.targets).max())
        scores = dual.targets if dual.start_scores is None else dual.start_scores
        self.variables = Variables(scores.copy(), dual.start.copy(), dual.lower, dual.upper, dual.groups)
        self.use(exact)
        if dual.start.any():
            if dual.start_scores is None:
                self.recompute(quick)
            if dual.is_conic:
                self._rescale_start()
            self._settle()

    def use(self, exact: Gram) -> None:
        """Take this as the matrix that audits go by."""
        self.exact, self.scales = exact, exact.scales[self._dual.rows]

    def recompute(self, gram: Gram, chosen: Integers | None = None) -> None:
        """Compute scores afresh: all, or those at some rising positions."""
        scores, coefficients = self.variables[:2]
        support, chosen = coefficients.nonzero()[0], np.arange(len(scores)) if chosen is None else chosen
        is_new = run_starts(self._dual.rows[chosen])  # A row with two variables is taken once.
        is_new[np.minimum(chosen.searchsorted(self._firsts), len(chosen) - 1)] = True
        values = gram.multiply_each(
            self._lists.at(chosen[is_new]), self._lists.at(support), coefficients[support]
        )
        scores[chosen] = self._dual.targets[chosen] - values[is_new.cumsum() - 1]

    def audit(self, quick: Gram, travel: float | Floats) -> Assessment:
        """Recompute every score that matters, and assess. `travel` bounds the updates' rounding."""
        dual, variables, tolerance = self._dual, self.variables, self._settings.tolerance
        coefficients, starts = variables.coefficients, dual.starts
        self._settle()
        is_sure = coefficients != 0
        is_trusted = np.zeros(len(self._sizes), np.bool_)
        if not self._settings.needs_proof:
            is_trusted = self.typical_noise(quick) <= _TRUSTED * tolerance.violation
            if is_trusted.all():
                return assess_each(dual, variables, tolerance)
            is_sure &= ~is_trusted.repeat(self._sizes)

        support = is_sure.nonzero()[0]
        among = self._lists.at(support)
        variables.scores[support] = dual.targets[support] - self.exact.multiply_each(
            among, among, coefficients[support]
        )

        scales = quick.scales[dual.rows]
        drifts = quick.epsilon * (passes.term_sizes(coefficients, scales, starts)[0] + travel)
        drifts[is_trusted] = -np.inf
        while len(doubtful := passes.find_doubtful(variables, starts, drifts, scales, is_sure)):
            self.recompute(self.exact, doubtful)

        doubts = is_sure * (self.spread(self.exact).repeat(self._sizes) * self.scales + self._target_noise)
        return assess_each(dual, variables, tolerance, doubts)

    def spread(self, gram: Gram) -> Floats:
        """Return the rounding error of a score, per unit of its error scale."""
        totals, roundings = passes.term_sizes(self.variables.coefficients, self.scales, self._dual.starts)
        return gram.epsilon * totals * roundings

    def typical_noise(self, gram: Gram) -> Floats:
        """Return the rounding error of the average score that `gram` gives."""
        return self.spread(gram) * np.add.reduceat(self.scales, self._firsts) / self._sizes

    def noise(self) -> Floats:
        """Return the largest rounding error of an audited score."""
        return self.spread(self.exact) * np.maximum.reduceat(self.scales, self._firsts) + self._target_noise

    def _settle(self) -> None:
        masses = np.add.reduceat(np.abs(self.variables.coefficients), self._firsts)
        passes.settle(self.variables, self.exact.epsilon * masses, self._dual.starts)

    def _rescale_start(self) -> None:
        """Take the best multiple of a warm start, which suits it to another C and beats a cold one."""
        (scores, coefficients, lower, upper, _), targets = self.variables, self._dual.targets
        values, sizes = targets - scores, np.abs(coefficients)
        reward, squared_norm = (np.add.reduceat(coefficients * by, self._firsts) for by in (targets, values))
        with np.errstate(divide="ignore", invalid="ignore"):
            most = np.fmin.reduceat((upper - lower) / sizes, self._firsts)
            factors = np.where(squared_norm > 0, np.minimum(most, np.maximum(0, reward / squared_norm)), 1)
        factors[np.abs(factors - 1) <= 0.01] = 1
        coefficients *= (factors := factors.repeat(self._sizes))
        np.subtract(targets, factors * values, out=scores)
