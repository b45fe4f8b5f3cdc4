"""The one problem that every support vector machine poses.

    maximise    D(beta) = t'beta - beta'K beta / 2
    subject to  lower <= beta <= upper,  and the sum of beta over each group held at its start

`beta` holds signed coefficients (for a classifier, label times multiplier), `t` the targets, and K
the kernel between the variables' rows. The decision function is f(x) = sum_i beta_i k(x_i, x) + b.

The gradient s = t - K beta gives each variable a *score*: the intercept that would put its row
exactly on the margin. beta is optimal when each group has an intercept that no score of a variable
able to rise exceeds, and no score of a variable able to fall is under. The *violation* is the
highest of the first scores less the lowest of the second.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixmargin.arrays import Floats, Integers


@dataclass(frozen=True)
class Dual:
    """One instance of the problem, or a *stack* of several of one kind. Arrays have an entry per variable.

    Attributes
    ----------
    rows : ndarray
        Each variable's row of the table. Variables of one row are neighbours.
    groups : ndarray of uint8
        All 0, or 0 for the variables that are at least zero and 1 for those that are at most zero.
    start : ndarray
        A feasible beta, which fixes the groups' sums.
    unit : float or None
        What tolerances on the scores are relative to. None where the margin is itself an unknown:
        it is then half the distance between the two intercepts, and the solution is divided by it.
    shift : float
        Was taken off the targets, and is to be added to the intercept.
    is_balanced : bool
        All of beta sums to zero, so that moving the origin of the feature space changes nothing.
    max_push : float
        How far the margin can be widened: a regression's tube cannot close by more than epsilon.
    start_scores : ndarray or None
        The scores at `start`, where an earlier solve has them.
    sizes : ndarray or None
        The variables of each problem of a stack, which lie end to end. What moves a start, or counts
        rows, is for single problems only.
    """

    rows: Integers
    targets: Floats
    lower: Floats
    upper: Floats
    groups: Integers
    start: Floats
    unit: float | None = 1.0
    shift: float = 0.0
    is_balanced: bool = True
    start_scores: Floats | None = None
    max_push: float = np.inf
    sizes: Integers | None = None

    @cached_property
    def starts(self) -> Integers:
        """Where each problem's variables begin, and where the last one's end."""
        return (
            np.array([0, len(self.rows)])
            if self.sizes is None
            else np.concatenate([[0], self.sizes.cumsum()])
        )

    @cached_property
    def n_groups(self) -> int:
        """1, or 2 for the nu forms and the hard margin."""
        return int(self.groups.max()) + 1

    @cached_property
    def n_rows(self) -> int:
        """The number of distinct rows."""
        return 1 + int(np.count_nonzero(self.rows[1:] != self.rows[:-1]))

    @property
    def is_conic(self) -> bool:
        """Whether the only equality is that beta sums to zero, so that a feasible beta can be scaled."""
        return self.is_balanced and self.n_groups == 1

    @property
    def has_free_margin(self) -> bool:
        """Whether the margin is an unknown, as for the nearest points of two hulls."""
        return self.unit is None

    @cached_property
    def is_hard(self) -> bool:
        """Whether no slack is allowed, so that the coefficients have no bounds but their signs."""
        return bool(np.isinf(self.upper[0] - self.lower[0]))

    @cached_property
    def signs(self) -> Floats:
        """+1 for the variables that are at least zero, and -1 for those that are at most zero."""
        return np.where(self.upper > 0, 1.0, -1.0)

    def movable(self, problem: int) -> Integers:
        """Return the positions of a problem's variables, but for those that a weight of zero fixes."""
        start, stop = self.starts[problem : problem + 2]
        return start + np.flatnonzero(self.lower[start:stop] < self.upper[start:stop])

    def problem(self, number: int) -> "Dual":
        """Return one problem of a stack, with its `movable` variables alone."""
        if self.sizes is None:
            return self
        if len(positions := self.movable(number)) == len(self.rows):
            return replace(self, sizes=None)
        arrays = {
            name: getattr(self, name)[positions]
            for name in ("rows", "targets", "lower", "upper", "groups", "start")
        }
        scores = None if self.start_scores is None else self.start_scores[positions]
        return replace(self, **arrays, start_scores=scores, sizes=None)

    def pushed(self, amount: float) -> "Dual":
        """Return the problem with a margin wider by `amount`."""
        return replace(self, targets=self.targets + amount * self.signs) if amount else self

    def with_smaller_bounds(self, factor: float) -> "Dual":
        """Return the conic problem of `factor` times the C, from a cold start."""
        lower, upper = self.lower * factor, self.upper * factor
        return replace(self, lower=lower, upper=upper, start=0 * self.start, start_scores=None)

    def starting_near(self, guess: Floats) -> "Dual":
        """Return the problem with a feasible start that differs from `guess` in few variables."""
        start = np.clip(guess, self.lower, self.upper)
        for group in range(self.n_groups):
            members = self.groups == group
            wanted = 0.0 if self.is_conic else self.start[members].sum()
            is_free = members & (self.lower < start) & (start < self.upper)
            for chosen in (is_free, members & (start != 0), members):
                lack = wanted - start[members].sum()
                if abs(lack) > 1e-15 * np.abs(start).sum():
                    room = np.abs((self.upper if lack > 0 else self.lower) - start)[chosen]
                    start[chosen] += np.sign(lack) * pour(abs(lack), room)
        return replace(self, start=np.clip(start, self.lower, self.upper), start_scores=None)


def pour(amount: float, room: Floats) -> Floats:
    """Return what each vessel holds when `amount` fills them in order. Each row of a matrix gets as much."""
    room = np.minimum(room, amount)
    return np.minimum(np.maximum(amount - (room.cumsum(axis=-1) - room), 0), room)
