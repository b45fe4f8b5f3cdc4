"""Block coordinate ascent on the dual, with shrinking.

A *round* takes the variables that violate their conditions most, improves them on their dense block
of K, and updates the scores for those that moved (Joachims 1999). Variables that sit firmly at a
bound are set aside, and brought up to date in one product when the others are done.

Blocks are solved by SMO, which is fast until the problem is ill-conditioned: huge C, or a kernel of
low rank. Once SMO has stalled, an exact active-set solver is tried whenever SMO has spent as much
work as that will cost, and goes on for as long as it gains more per unit of work. When the two have
cost as much as an interior-point solve of all the variables at hand would, one is done.
"""

import math

import numpy as np

from mixmargin.arrays import Floats, Integers, run_starts
from mixmargin.backends import svm as passes
from mixmargin.backends.svm import Gram, HeldStack, ResidentGram, RowCache, Survey, Variables, padded_block
from mixmargin.svm.dual import Dual
from mixmargin.svm.solver import SMALL, Settings

#: A block is a sixteenth of the variables, within these limits, so that its own kernel values do not
#: outweigh the update that follows it.
MIN_BLOCK, MAX_BLOCK, BLOCK_SHARE = 256, 1024, 16
#: Up to this many variables make one block, whose rows stay in the processor's cache.
MAX_WHOLE_BLOCK = 2048
#: A round ends when its block's violation has fallen to this share.
ROUND_REDUCTION = 0.05
#: A block that is not all goes this far below the goal, or those outside it would cross the goal in turn.
BLOCK_GOAL = 0.9
#: A cold start that will shrink first solves a third of the variables so far, to learn where the margin lies.
SAMPLE_REDUCTION = 0.15
#: Shrinking must halve the variables. It keeps a quarter at least, so that they form nested shells
#: around the margin, and one that was set aside wrongly is found in a cheap inner shell.
SHRUNK_SHARES = 0.25, 0.5
#: Variables set aside are updated when the others' violation has fallen to this share.
SHRUNK_REDUCTION = 0.03
#: Steps in a round, per variable of the block.
STEPS_PER_VARIABLE = 10
#: SMO works on kept rows in place for so many steps per support vector. A longer solve needs shrinking.
KEPT_STEPS = 5
#: Steps times variables in one such round: about 100 ms.
_KEPT_WORK = 1 << 28
#: A device that takes many rounds at once is left alone for at least this many steps.
RESIDENT_STEPS = 1 << 16
#: SMO counts as stalled after this many steps per support vector.
PATIENCE = 60
#: The exact solver holds every free variable and at least this many others, in 24 bytes per pair.
MIN_ENTRANTS = 256
#: Its block may have this side whatever the cache's size, and never more than this.
EXACT_BLOCK_LIMITS = 600, 5000

# Work is counted in float32 multiply-adds, not in seconds, so that every run takes the same path.
_ROUND_WORK = 2e6
_SMO_WORK = 24
_RESIDENT_STEP_WORK = 5e4
_PIVOT_WORK = 16
#: Times the cube of the rows: thirty Cholesky factorisations in float64.
_INTERIOR_WORK = 12
#: No interior-point solve comes before so much work, as a small one is mostly interpreted.
_LEAST_STALL = 1e9
#: While the violation is so many times its goal, it comes so many times sooner.
_FAR, _EAGERNESS = 1000, 4


class Descent:
    """The rounds of one solve, and what they have cost."""

    def __init__(self, gram: Gram, dual: Dual, settings: Settings) -> None:
        self.gram = gram
        self.steps = 0
        #: Over the rounds, the root sum of squares of |change in beta|'m. It bounds the updates' rounding.
        self.travel = 0.0
        #: Set when an exact round is due, which float32 scores would mislead.
        self.needs_float64 = False
        self._settings = settings
        self._patience = 0 if dual.n_rows <= SMALL else PATIENCE  # A small problem ends exactly anyway.
        self._shares_rows = 10 * dual.n_rows < 9 * len(dual.rows)
        # A block may take a quarter of the cache.
        self._max_whole = math.isqrt(settings.cache_bytes(16 * MAX_WHOLE_BLOCK**2) // 16)
        self._n_support, self._credit = int(np.count_nonzero(dual.start)), 0.0
        self._pause = self._smo_rate = self._exact_rate = self._stalled_work = 0.0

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
        if not (isinstance(self.gram, RowCache) and self._kept_rounds(self.gram, rows, variables, goal)):
            self._run(rows, variables, goal, is_outermost=True)

    def solve_exactly(self, rows: Integers, variables: Variables, block: Integers, goal: float) -> None:
        """Bring the variables in `block` to their optimum, with the others held."""
        part, values = variables.take(block), padded_block(self.gram, rows[block])
        checkpoint = self._settings.team.checkpoint
        steps, entries = passes.pivot(values, *part, goal, self._pivots_for(len(block)), checkpoint)
        self.steps += steps
        n_moved, _, gain = self._accept(rows, variables, block, part.coefficients)
        kernel_values = len(block) ** 2 + len(rows) * n_moved
        work = _ROUND_WORK + _PIVOT_WORK * entries + 2 * self.gram.cost * kernel_values
        self._exact_rate, self._stalled_work = gain / work, self._stalled_work + work
        self._credit = min(0.0, self._credit - work) if self._exact_rate < self._smo_rate else 0.0

    def product(self, gram: Gram, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        """Return K[targets, sources] @ coefficients, taking a row that has two variables once."""
        if not self._shares_rows or len(targets) == 0:
            return gram.multiply(targets, sources, coefficients)
        is_new = run_starts(targets)
        return gram.multiply(targets[is_new], sources, coefficients)[is_new.cumsum() - 1]

    def _run(self, rows: Integers, variables: Variables, goal: float, *, is_outermost: bool = False) -> None:
        may_shrink = self._settings.shrinking and len(rows) > self.gram.least_shrunk
        if may_shrink and self._n_support == 0:
            in_sample = np.arange(len(rows)) % 6 < 2  # Neighbours may share a row.
            rough = max(goal, SAMPLE_REDUCTION * float(np.ptp(variables.scores)))
            self._run_on(in_sample.nonzero()[0], (~in_sample).nonzero()[0], rows, variables, rough)
        least, most = (int(share * len(rows)) for share in SHRUNK_SHARES)
        free: Integers = np.empty(0, np.int64)
        while self.steps < self._pause:
            self._settings.team.checkpoint()
            seen = passes.survey(variables)
            if not seen.violation > goal:
                return
            if may_shrink and (parts := passes.nearest_to_margin(variables, seen, least, most)):
                self._run_on(*parts, rows, variables, max(goal, SHRUNK_REDUCTION * seen.violation))
                if is_outermost:
                    return
                free = free[:0]
            elif not self._try_exact_round(rows, variables, seen, goal):
                self._settings.watch(seen.violation)
                if isinstance(self.gram, ResidentGram):
                    self._resident_rounds(self.gram, rows, variables, goal)
                else:
                    free = self._smo_round(rows, variables, seen, free, goal)

    def _run_on(
        self, active: Integers, aside: Integers, rows: Integers, variables: Variables, goal: float
    ) -> None:
        part = variables.take(active)
        self._run(rows[active], part, goal)
        change = part.coefficients - variables.coefficients[active]
        moved = change.nonzero()[0]
        variables.scores[aside] -= self.product(self.gram, rows[aside], rows[active[moved]], change[moved])
        variables.scores[active], variables.coefficients[active] = part.scores, part.coefficients
        self._charge(self.gram.cost * len(aside) * len(moved))

    def _smo_round(
        self, rows: Integers, variables: Variables, seen: Survey, free: Integers, goal: float
    ) -> Integers:
        """Do one round, and return its free variables.

        Those of the last round fill up to half of this one. Without them, rounds zigzag ten times as long.
        """
        size = min(MAX_BLOCK, max(MIN_BLOCK, len(rows) // BLOCK_SHARE, 2 * len(free)))
        is_whole = len(rows) <= max(2 * size, min(self._max_whole, self.gram.most_held))
        block = (
            np.arange(len(rows))
            if is_whole
            else passes.most_violating(variables, seen, free[-size // 2 :], size)
        )
        part = variables.take(block)
        held = HeldStack(self.gram, rows[block], np.array([0, len(block)]), self._settings.team)
        target = max(goal if is_whole else BLOCK_GOAL * goal, ROUND_REDUCTION * seen.violation)
        steps = held.descend(part, np.array([target]), np.array([self._steps_for(len(block))]))[0].item()
        self.steps += steps
        scores = part.scores if is_whole else None
        n_moved, free, gain = self._accept(rows, variables, block, part.coefficients, scores)
        if n_moved == 0:
            self._pause = 0
        kernel_values = (len(block) + len(rows)) * n_moved
        work = _ROUND_WORK + _SMO_WORK * steps * len(block) + self.gram.cost * kernel_values
        self._smo_rate = gain / work
        self._charge(work)
        return free

    def _kept_rounds(self, cache: RowCache, rows: Integers, variables: Variables, goal: float) -> bool:
        """Do rounds on all the variables while the solve is short, and tell whether they met the goal."""
        while cache.can_descend(rows) and not self.is_spent:
            allowed = KEPT_STEPS * self._n_support + len(rows) // 4 - self.steps
            if allowed < self.steps // 8:
                break
            allowed = int(min(allowed, _KEPT_WORK // len(rows), self._settings.max_steps - self.steps))
            steps, coefficients = cache.descend(rows, variables, goal, allowed)
            self._accept(rows, variables, np.arange(len(rows)), coefficients)
            self.steps += steps
            self._settings.watch(passes.survey(variables).violation)
            if steps < allowed:
                return steps > 0
        return False

    def _resident_rounds(self, gram: ResidentGram, rows: Integers, variables: Variables, goal: float) -> None:
        """Have the device do rounds for as long as SMO may go on before it counts as stalled."""
        scores, coefficients = (array.copy() for array in variables[:2])
        wanted = max(RESIDENT_STEPS, self.steps // 4, self._patience * self._n_support - self.steps)
        steps, travel = gram.descend(rows, variables, goal, int(min(wanted, self._pause - self.steps)))
        changes, work = variables.coefficients - coefficients, _ROUND_WORK + _RESIDENT_STEP_WORK * steps
        self.steps, self.travel = self.steps + steps, math.hypot(self.travel, travel)
        self._n_support += int(np.count_nonzero(variables.coefficients) - np.count_nonzero(coefficients))
        if not changes.any():
            self._pause = 0
        self._smo_rate = float(changes @ (scores + variables.scores)) / 2 / work
        self._charge(work)

    def _steps_for(self, block_size: int) -> int:
        return int(min(STEPS_PER_VARIABLE * block_size, self._settings.max_steps - self.steps))

    def _pivots_for(self, block_size: int) -> int:
        """Stop about when an interior-point solve would have been cheaper."""
        affordable = max(2 * MIN_ENTRANTS, _INTERIOR_WORK * block_size // _PIVOT_WORK // 6)
        return min(affordable, self._steps_for(block_size))

    def _accept(
        self,
        rows: Integers,
        variables: Variables,
        block: Integers,
        coefficients: Floats,
        scores: Floats | None = None,
    ) -> tuple[int, Integers, float]:
        """Take over a block's coefficients and update all scores, unless the new ones are given.

        Returns the number that moved, those that are free, and the gain in D.
        """
        (moved, free), changes = np.empty((2, len(block)), np.int64), np.empty(len(block))
        n_moved, n_free, more_support = passes.accept(variables, block, coefficients, moved, changes, free)
        moved, changes = moved[:n_moved], changes[:n_moved]
        sources, before = rows[moved], variables.scores[moved]
        if scores is None:
            scores = variables.scores - self.product(self.gram, rows, sources, changes)
        variables.scores[:] = scores
        self.travel = math.hypot(self.travel, passes.term_sizes(changes, self.gram.scales[sources])[0])
        self._n_support += more_support
        return n_moved, free[:n_free], float(changes @ (before + variables.scores[moved])) / 2

    def _charge(self, work: float) -> None:
        if self.steps > self._patience * self._n_support:
            self._credit, self._stalled_work = self._credit + work, self._stalled_work + work

    def _try_exact_round(self, rows: Integers, variables: Variables, seen: Survey, goal: float) -> bool:
        """Do an exact round if it is doing better than SMO, or SMO has earned it another try."""
        size = min(len(rows), seen.n_free + max(MIN_ENTRANTS, seen.n_free // 4))
        likely_work = _PIVOT_WORK * seen.n_free * size * (size - seen.n_free / 2) / 4
        is_due = self._credit > likely_work or self._exact_rate > max(self._smo_rate, 0)
        pivot_work = _PIVOT_WORK * self._pivots_for(size) * seen.n_free * (size + 2 * seen.n_free)
        # Far from the goal the next pivots count too, within limits, since they may end early.
        is_far, stalled = seen.violation > _FAR * goal, self._stalled_work
        spent = _EAGERNESS * (stalled + min(pivot_work, 4 * stalled)) if is_far else stalled
        is_late = self.gram.dtype is np.float64 and (self._credit > 0 or is_due) and stalled > _LEAST_STALL
        lines = self._interior_lines(rows, spent) if is_late else None
        if lines is None and not (is_due and self._can_hold(size)):
            return False
        if self.gram.dtype is not np.float64:
            self.needs_float64, self._pause = True, 0
        elif lines is not None:
            self._interior_round(rows, variables, lines, goal)
        elif size == len(rows):
            self.solve_exactly(rows, variables, np.arange(size), goal / 2)
        else:
            block = passes.most_violating(variables, seen, variables.free(), size)
            self.solve_exactly(rows, variables, block, goal / 2)
        return True

    def _interior_lines(self, rows: Integers, spent: float) -> Integers | None:
        """Return each variable's line of an interior-point solve's matrix, if that costs no more."""
        # Two variables of one row share a line. A row that has several targets needs a line for each.
        positions = np.arange(len(rows))
        lines = ((positions - np.maximum.accumulate(positions * run_starts(rows))) % 2 == 0).cumsum() - 1
        side = int(lines[-1]) + 1
        return lines if spent > _INTERIOR_WORK * side**3 and self._can_hold(side) else None

    def _interior_round(self, rows: Integers, variables: Variables, lines: Integers, goal: float) -> None:
        distinct = rows[run_starts(lines)]
        values = self.gram.block(distinct, distinct)
        found, steps = passes.interior_point(values, lines, variables, goal, self._settings.team)
        self._accept(rows, variables, np.arange(len(rows)), found)
        self.steps = int(min(self.steps + steps, self._settings.max_steps))
        self._stalled_work, self._exact_rate = -_INTERIOR_WORK * len(distinct) ** 3, math.inf
        self._pause = 0  # The coefficients may have grown past what rounding allows.

    def _can_hold(self, side: int) -> bool:
        always, never_above = EXACT_BLOCK_LIMITS
        return side <= always or (side <= never_above and self._settings.can_spare(24 * side**2))
