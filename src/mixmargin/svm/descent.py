"""Block coordinate ascent on the dual, with shrinking.

A *round* takes the variables that violate their conditions most, improves them on their dense block
of K, and updates the scores for those that moved (Joachims 1999). Variables that sit firmly at a
bound are set aside, and brought up to date in one product when the others are done.

Blocks are solved by SMO, which is fast until the problem is ill-conditioned: huge C, or a kernel of
low rank. Once SMO has stalled, an exact active-set solver gets an equal share of the work, so a fit
takes at most about twice as long as the better of the two would alone.
"""

import math

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.svm import BLOCK_MULTIPLE, Gram, extremes, most_violating, pivot, smo
from mixmargin.svm.dual import Dual, Variables
from mixmargin.svm.solver import Settings

BLOCK = 1024
#: A round ends when its block's violation has fallen to this share.
BLOCK_REDUCTION = 0.15
#: Free variables of one block that stay for the next. Without them the rounds zigzag for ten times as long.
KEPT = 512
#: Once most variables are free and too many for a block, up to this many make one block.
MAX_WHOLE_BLOCK = 4096
#: Shrinking must halve the variables. It keeps a quarter at least, so that they form nested shells
#: around the margin, and one that was set aside wrongly is found in a cheap inner shell.
SHRUNK_SHARES = 0.25, 0.5
#: Variables set aside are updated when the others' violation has fallen to this share.
SHRUNK_REDUCTION = 0.03
#: A cold start on more variables than this first solves a third of them, to learn where the margin is.
MIN_SAMPLED = 2000
#: SMO steps in a round, per variable of the block.
STEPS_PER_VARIABLE = 10
#: SMO counts as stalled after this many steps per support vector.
PATIENCE = 60
#: The exact solver holds every free variable, and at least this many others. It needs 24 bytes per pair.
MIN_ENTRANTS = 256
MAX_EXACT_BLOCK = 5000

# Work is counted in float32 multiply-adds, not in seconds, so that every run takes the same path.
_ROUND_WORK = 2e6
_SMO_WORK = 24
_PIVOT_WORK = 8


class Descent:
    """The rounds of one solve, and what they have cost."""

    def __init__(self, gram: Gram, dual: Dual, settings: Settings) -> None:
        self.gram = gram
        self.steps = 0
        #: Over the rounds, the root sum of squares of |change in beta|'m. It bounds the updates' rounding.
        self.travel = 0.0
        #: Set when float32 tiles will not do. `run` then returns early.
        self.needs_float64 = False
        self._settings = settings
        self._shares_rows = 10 * np.count_nonzero(dual.rows[1:] == dual.rows[:-1]) > len(dual.rows)
        self._max_whole = min(MAX_WHOLE_BLOCK, math.isqrt(settings.cache_bytes // 16))
        self._n_support, self._credit = np.count_nonzero(dual.start), 0.0
        self._pause = 0.0

    @property
    def is_spent(self) -> bool:
        """Whether the allowed steps are used up."""
        return self.steps >= self._settings.max_steps

    def run(self, rows: Integers, variables: Variables, goal: float) -> None:
        """Improve the variables in place, toward a violation within `goal`.

        Returns sooner when all scores have just been brought up to date, or the steps have doubled,
        so that the caller can review the goal: rounding may have put it out of reach.
        """
        self._pause = min(self._settings.max_steps, 2 * self.steps + PATIENCE * len(rows))
        self._run(rows, variables, goal, is_outermost=True)

    def _run(self, rows: Integers, variables: Variables, goal: float, *, is_outermost: bool = False) -> None:
        kept = np.empty(0, np.int64)
        if self._settings.shrinking and len(rows) > MIN_SAMPLED and not variables.coefficients.any():
            sample = np.flatnonzero(np.arange(len(rows)) % 6 < 2)  # Neighbours may share a row.
            self._run_on(sample, rows, variables, max(goal, BLOCK_REDUCTION * np.ptp(variables.scores)))
        while self.steps < self._pause:
            self._settings.team.checkpoint()
            ends = extremes(*variables)
            violation = float(max(ends[0, 0] - ends[0, 1], ends[1, 0] - ends[1, 1]))
            if not violation > goal:
                return
            active = self._shrink(variables, ends, violation)
            if active is not None:
                self._run_on(active, rows, variables, max(goal, SHRUNK_REDUCTION * violation))
                if is_outermost:
                    return
                kept = kept[:0]
            elif not self._try_exact_round(rows, variables, ends, goal):
                self._settings.watch(violation)
                kept = self._smo_round(rows, variables, ends, kept, goal)

    def solve_exactly(self, rows: Integers, variables: Variables, block: Integers, goal: float) -> None:
        """Bring the variables in `block` to their optimum, with the others held."""
        part = variables.take(block)
        values = np.ascontiguousarray(self.gram.block(rows[block], rows[block]))
        max_steps = int(min(STEPS_PER_VARIABLE * len(block), self._settings.max_steps - self.steps))
        steps, entries = pivot(values, *part, goal, max_steps, self._settings.team.checkpoint)
        self.steps += steps
        moved = self._accept(rows, variables, block, part.coefficients)
        kernel_values = len(block) ** 2 + len(rows) * len(moved)
        self._credit -= _ROUND_WORK + _PIVOT_WORK * entries + 2 * self.gram.cost * kernel_values

    def product(self, gram: Gram, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        """Return K[targets, sources] @ coefficients, taking a row that has two variables once."""
        if not self._shares_rows or len(targets) == 0:
            return gram.multiply(targets, sources, coefficients)
        is_new = np.concatenate([[True], targets[1:] != targets[:-1]])
        return gram.multiply(targets[is_new], sources, coefficients)[is_new.cumsum() - 1]

    def _shrink(self, variables: Variables, ends: Floats, violation: float) -> Integers | None:
        """Return the free and the violating variables and those nearest to them, if they are few enough."""
        scores, coefficients, _, upper, groups = variables
        if not self._settings.shrinking or len(scores) <= BLOCK // 2:
            return None
        free = variables.free()
        intercepts = np.zeros(2)
        for group in range(groups.max() + 1):
            of_free = np.sort(scores[free[groups[free] == group]])
            if len(of_free) == 0 and not np.isfinite(ends[group]).all():
                return None
            intercepts[group] = of_free[len(of_free) // 2] if len(of_free) else ends[group].mean()
        distances = (intercepts[groups] if groups.any() else intercepts[0]) - scores
        distances *= 2.0 * (coefficients < upper) - 1
        distances[free] = 0
        least, most = (int(share * len(scores)) for share in SHRUNK_SHARES)
        size = max(least, np.count_nonzero(distances <= 0) * 5 // 4 + 200)
        active = distances <= violation / 2
        if np.count_nonzero(active) > size <= most:
            active = distances <= np.partition(distances, size)[size]
        return np.flatnonzero(active) if np.count_nonzero(active) <= most else None

    def _run_on(self, active: Integers, rows: Integers, variables: Variables, goal: float) -> None:
        part = variables.take(active)
        self._run(rows[active], part, goal)
        change = part.coefficients - variables.coefficients[active]
        moved = np.flatnonzero(change)
        aside = np.ones(len(rows), np.bool_)
        aside[active] = False
        variables.scores[aside] -= self.product(self.gram, rows[aside], rows[active[moved]], change[moved])
        variables.scores[active], variables.coefficients[active] = part.scores, part.coefficients
        self._charge(self.gram.cost * (len(rows) - len(active)) * len(moved))

    def _smo_round(
        self, rows: Integers, variables: Variables, ends: Floats, kept: Integers, goal: float
    ) -> Integers:
        """Do one round, and return the variables to keep for the next."""
        is_whole = len(rows) <= BLOCK or (
            len(rows) <= self._max_whole and len(variables.free()) > max(BLOCK * 0.7, len(rows) / 2)
        )
        block = np.arange(len(rows)) if is_whole else most_violating(*variables, ends, kept, BLOCK)
        part = variables.take(block)
        padded = rows[np.concatenate([block, np.zeros(-len(block) % BLOCK_MULTIPLE, np.int64)])]
        values = np.ascontiguousarray(self.gram.block(padded, padded))
        reduction = 1e-4 if is_whole else BLOCK_REDUCTION
        max_steps = int(min(STEPS_PER_VARIABLE * len(padded), self._settings.max_steps - self.steps))
        steps = smo(values, *part, reduction, goal, max_steps)
        self.steps += steps
        moved = self._accept(rows, variables, block, part.coefficients)
        if len(moved) == 0:
            self._pause = 0
        kernel_values = len(padded) ** 2 + len(rows) * len(moved)
        self._charge(_ROUND_WORK + _SMO_WORK * steps * len(padded) + self.gram.cost * kernel_values)
        return block[part.free()][-KEPT:]

    def _accept(
        self, rows: Integers, variables: Variables, block: Integers, coefficients: Floats
    ) -> Integers:
        """Take over a block's new coefficients, update all scores, and return what moved."""
        before = variables.coefficients[block]
        change = coefficients - before
        moved = np.flatnonzero(change)
        sources, change = rows[block[moved]], change[moved]
        variables.coefficients[block] = coefficients
        variables.scores[:] -= self.product(self.gram, rows, sources, change)
        self.travel = math.hypot(self.travel, np.abs(change) @ self.gram.scales[sources])
        self._n_support += np.count_nonzero(coefficients) - np.count_nonzero(before)
        return moved

    def _charge(self, work: float) -> None:
        if self.steps > PATIENCE * self._n_support:
            self._credit += work

    def _try_exact_round(self, rows: Integers, variables: Variables, ends: Floats, goal: float) -> bool:
        """Do an exact round if SMO has earned it its likely cost."""
        if self._credit <= 0:
            return False
        free = variables.free()
        entrants = max(MIN_ENTRANTS, len(free) // 4)
        size = min(len(rows), len(free) + entrants)
        if (
            size > MAX_EXACT_BLOCK
            or self._credit < _PIVOT_WORK * len(free) * size * (size - len(free) / 2) / 4
        ):
            return False
        if self.gram.dtype is not np.float64:
            self.needs_float64, self._pause = True, 0
            return True
        block = np.arange(size) if size == len(rows) else most_violating(*variables, ends, free, size)
        self.solve_exactly(rows, variables, block, goal / 2)
        return True
