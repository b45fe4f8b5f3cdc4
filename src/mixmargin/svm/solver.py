"""The outer loop of every support vector machine: improve, audit in float64, repeat until there is proof."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from mixmargin.arrays import Floats
from mixmargin.backends import Team
from mixmargin.backends.svm import Assessment, Figure, available_bytes
from mixmargin.progress import Report, silent
from mixmargin.svm.certificate import Tolerance
from mixmargin.svm.dual import Dual

#: Problems of at most this many rows are solved to the precision of the arithmetic.
SMALL = 500
EPSILON = 2.0**-52
#: A method aims this far inside the tolerances, so that the audit's corrections rarely undo its work.
AIM = 0.7
#: Audits in a row that may fail without halving the excess, before we accept that rounding has won.
_MAX_FRUITLESS_AUDITS = 4
#: A goal may be this far below the violation; the second is for when no tolerance is in sight.
_BOLDEST_GOAL, _BLIND_GOAL = 1e-4, 0.05
_ALWAYS_GRANTED = 64 << 20


@dataclass(frozen=True)
class Settings:
    """What a caller may choose, and the workers. `watch` hears each violation; `report` moves the bar.

    Without `needs_proof`, as for a fold whose model is thrown away, an audit may trust running scores.
    """

    tolerance: Tolerance
    team: Team
    cache_size: float | None = None
    max_steps: float = math.inf
    shrinking: bool = True
    needs_proof: bool = True
    watch: Callable[[float], None] = lambda _: None
    report: Report = silent
    free_bytes: Callable[[], int] = field(default_factory=lambda: functools.cache(available_bytes))

    def can_spare(self, n_bytes: int) -> bool:
        """Tell whether so much memory may be had for kernel values."""
        return self.cache_bytes(n_bytes) == n_bytes

    def cache_bytes(self, wanted: int) -> int:
        """Return as much of the memory that is wanted for kernel values as may be had."""
        if self.cache_size is not None:
            return min(wanted, int(self.cache_size * 2**20))
        if wanted <= _ALWAYS_GRANTED:
            return wanted
        # A power of two, so that other programs' comings and goings rarely change a fit's rounding.
        return min(wanted, 1 << max(_ALWAYS_GRANTED, self.free_bytes() // 3).bit_length() - 1)


class Solution(NamedTuple):
    """An audited iterate, of one dual or of a stack.

    Attributes
    ----------
    vanishes : bool
        w is zero to within the rounding of its terms, which proves that there is no solution.
    normal, centre : ndarray or None
        w, if the method holds it, and the origin that the intercept refers to.
    scores : ndarray or None
        The scores, if a next solve could use them.
    """

    coefficients: Floats
    standing: Assessment
    steps: Figure
    vanishes: bool
    normal: Floats | None = None
    centre: Floats | None = None
    scores: Floats | None = None


class Method(Protocol):
    """A way to approach the optimum of one dual."""

    def improve(self, push: float) -> None:
        """Iterate until done by the method's own running figures, for a margin wider by `push`."""

    def audit(self) -> Solution:
        """Measure the iterate afresh, in float64."""

    def sharpen(self) -> bool:
        """Go to a higher precision, or tell that there is none."""


def next_goal(violation: Figure, excess: Figure) -> Figure:
    """Return the violation to aim for. The gap falls at least in step with it."""
    share = 0.8 * AIM / np.maximum(excess, AIM)
    return violation * np.maximum(share, np.where(np.isinf(excess), _BLIND_GOAL, _BOLDEST_GOAL))


def solve(dual: Dual, method: Method, settings: Settings) -> Solution:
    """Return the first solution that has proof, or else the best that steps and rounding allow."""
    best, fruitless, push = None, 0, 0.0
    while True:
        method.improve(push)
        solution = method.audit()
        standing = solution.standing
        if standing.converged or solution.vanishes or solution.steps >= settings.max_steps:
            return solution

        excess, least = standing.excess, best.standing.excess if best else math.inf
        fruitless = 0 if excess < least / 2 else fruitless + 1
        best = best if best and least <= excess else solution
        if fruitless and method.sharpen():
            fruitless = 0
        elif fruitless >= _MAX_FRUITLESS_AUDITS:
            return best
        elif fruitless or standing.violation <= 8 * standing.noise:
            # At a huge C, a margin missed by one rounding error costs more than the whole objective.
            # Aiming a little beyond the margin costs next to nothing.
            most = min(min(settings.tolerance) * standing.unit / 8, dual.max_push)
            push = min(max(64 * standing.noise, 4 * (standing.violation - 2 * push), 16 * push), most)
