"""From a dual to a machine: the choice of method, and the scale that users see."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.svm import Gram, HeldGram, StoredGram, Tables
from mixmargin.kernels import Kernel, Linear
from mixmargin.svm.certificate import Certificate, certify
from mixmargin.svm.coordinate_method import CoordinateMethod
from mixmargin.svm.descent import MAX_WHOLE_BLOCK, MIN_BLOCK
from mixmargin.svm.dual import Dual
from mixmargin.svm.kernel_method import KernelMethod
from mixmargin.svm.newton_method import NewtonMethod
from mixmargin.svm.solver import SMALL, Settings, Solution, solve

#: A linear problem goes to Newton's method up to this width always, and up to this one if it is tall.
_ALWAYS_PRIMAL, _EVER_PRIMAL = 128, 2500
#: But a small one is solved sooner from its matrix, if C times a typical entry is no more than this,
#: and the table is not so long that laying it out would dominate.
_MILD, _FEW_ROWS = 300, 10_000
#: A decision function with more rounding error than this share of the unit is of no use.
_DROWNED = 0.02
#: The entries of a linear problem, and the multiply-adds of a first round, below which it is slight.
_SLIGHT_ENTRIES, _SLIGHT_WORK = 2e5, 5e6


class HullsMeet(Exception):
    """No margin or tube exists without slack. The coefficients are the proof."""

    def __init__(self, coefficients: Floats) -> None:
        self.coefficients = coefficients


@dataclass(frozen=True)
class Machine:
    """One decision function f(x) = sum_i coefficients[i] k(x_i, x) + intercept.

    Attributes
    ----------
    coefficients : ndarray
        One per variable of the dual.
    scale : float
        What the dual's solution was divided by, so that the margin lies at f = +1 and -1.
    noise : float
        The rounding error of f.
    normal : ndarray or None
        w, for the linear kernel.
    scores : ndarray or None
        The dual's scores, for a warm start with a larger C.
    """

    coefficients: Floats
    intercept: float
    certificate: Certificate
    squared_norm: float
    scale: float
    noise: float
    steps: int
    normal: Floats | None
    scores: Floats | None = None


class Trainer:
    """Solves the duals that are posed on one table with one kernel.

    Where `kernel` is None, X is the kernel matrix. `claim` is what convergence proves.
    """

    def __init__(
        self, X: Matrix, tables: Tables, kernel: Kernel | None, claim: str, settings: Settings
    ) -> None:
        self._X, self._tables, self.kernel, self._claim = X, tables, kernel, claim
        self.settings = settings
        self._shared: dict[str, Gram] = {}
        self._rows: Integers | None = None

    def within(self, rows: Integers) -> Self:
        """Return a trainer for one thread's duals on these rows, which share one cache."""
        twin = copy.copy(self)
        twin._rows = rows
        return twin

    def without_proof(self) -> Self:
        """Return a trainer for machines that are thrown away once they have decided some rows."""
        twin = copy.copy(self)
        twin.settings = replace(self.settings, needs_proof=False)
        return twin

    def train(self, dual: Dual) -> Machine:
        """Solve a dual from its start."""
        if (
            dual.is_hard
            and dual.unit is None
            and len(twins := np.flatnonzero(dual.rows[1:] == dual.rows[:-1]))
        ):
            # One row stands in both classes.
            raise HullsMeet(dual.signs * np.isin(np.arange(len(dual.rows)), twins[0] + np.arange(2)))
        is_small = dual.n_rows <= SMALL
        if self._suits_newton(dual):
            method = NewtonMethod(dual, self._X, self.settings, polish=is_small)
            return self._finish(dual, solve(method, self.settings), method.centre)
        if (
            isinstance(self.kernel, Linear)
            and dual.is_conic
            and sparse.issparse(self._X)
            and not (is_small or dual.is_hard)
        ):
            solution = solve(CoordinateMethod(dual, self._X, self.settings), self.settings)
            if solution.standing.converged or solution.steps >= self.settings.max_steps:
                return self._finish(dual, solution, None)
            dual = dual.starting_near(solution.coefficients)
        solution = self._solve_with_kernel(dual, is_small)
        if not isinstance(self.kernel, Linear):
            return self._finish(dual, solution, None)
        normal, centre = self._tables.normal(dual.rows, solution.coefficients)
        return self._finish(dual, solution._replace(normal=normal), centre)

    def decide(self, machine: Machine, sources: Integers, rows: Integers) -> Floats:
        """Return a machine's values on rows of the table. `sources` are its variables' rows."""
        if machine.normal is not None:
            return self._X[rows] @ machine.normal + machine.intercept
        support = np.flatnonzero(machine.coefficients)
        return self.exact.multiply(rows, sources[support], machine.coefficients[support]) + machine.intercept

    def bytes_needed(self, n_rows: int) -> int:
        """Return the most that a solve on so many rows could keep, given an unlimited cache."""
        is_narrow = self._X.size / self._X.shape[0] < 64
        return min(4 * n_rows**2, 4 * MAX_WHOLE_BLOCK**2) if is_narrow else 8 * n_rows**2

    def is_slight(self, n_rows: int) -> bool:
        """Tell whether a solve on so many rows is mostly interpreted, so that threads would only queue."""
        entries = n_rows * self._X.size / self._X.shape[0]
        if isinstance(self.kernel, Linear) and n_rows > SMALL:
            return bool(entries < _SLIGHT_ENTRIES)
        return bool((entries + 12 * n_rows) * min(n_rows, MIN_BLOCK) < _SLIGHT_WORK)

    def _solve_with_kernel(self, dual: Dual, is_small: bool) -> Solution:
        exact, quick = (HeldGram(self.exact, dual.rows),) * 2 if is_small else (self.exact, self._quick)
        method = KernelMethod(dual, exact, quick, self.settings, polish=is_small)
        solution = solve(method, self.settings)
        if (
            not dual.is_conic
            or solution.standing.converged
            or solution.standing.noise < _DROWNED * solution.standing.unit
        ):
            return solution
        if dual.is_hard:  # The dual is unbounded, as far as float64 can tell.
            return solution._replace(vanishes=True)
        # The optimum's terms are so large that their sum is mostly rounding. A smaller C has nearly the
        # same optimum and can be represented; its certificate is still that of the problem as posed.
        target = self.settings.tolerance.violation * solution.standing.unit / 20
        cap = np.abs(solution.coefficients).max() * min(0.5, target / solution.standing.noise)
        factor = cap / (dual.upper - dual.lower).max()
        eased = replace(
            dual,
            lower=dual.lower * factor,
            upper=dual.upper * factor,
            start=0 * dual.start,
            start_scores=None,
        )
        fallback = self._solve_with_kernel(eased, is_small)
        return method.audit_instead(fallback.coefficients)._replace(steps=solution.steps)

    def _suits_newton(self, dual: Dual) -> bool:
        if not isinstance(self.kernel, Linear) or not (dual.is_conic or dual.is_hard):
            return False
        if dual.n_rows <= SMALL and self._X.shape[0] <= _FEW_ROWS and not dual.is_hard:
            stiffness = (dual.upper - dual.lower).max() * np.mean(self.exact.scales[dual.rows] ** 2)
            if stiffness <= _MILD * (dual.unit or 1.0):
                return False
        width = self._X.shape[1]
        tall = width * (20 if sparse.issparse(self._X) else 2) <= len(dual.rows)
        return width <= _ALWAYS_PRIMAL or (width <= _EVER_PRIMAL and tall)

    @property
    def exact(self) -> Gram:
        """The kernel matrix of the table."""
        if "exact" not in self._shared:
            team = self.settings.team
            gram = StoredGram(self._X, team) if self.kernel is None else self._tables.gram(self.kernel)
            if not gram.scales.max() < 1e150:
                raise ValueError(
                    f"{self.kernel} overflows on these rows: their values are too large; rescale them"
                )
            self._shared.setdefault("exact", gram)
        return self._shared["exact"]

    @property
    def rounded(self) -> Gram:
        """The same in float32, where that is safe."""
        if "rounded" not in self._shared:
            self._shared.setdefault("rounded", self.exact.rounded())
        return self._shared["rounded"]

    @cached_property
    def _quick(self) -> Gram:
        rows = np.arange(self._X.shape[0]) if self._rows is None else self._rows
        return self.rounded.cached(rows, self.settings.cache_bytes(16 * (len(rows) + 64) ** 2) * 3 // 4)

    def _finish(self, dual: Dual, solution: Solution, centre: Floats | None) -> Machine:
        if solution.vanishes:
            raise HullsMeet(solution.coefficients)
        standing, normal = solution.standing, solution.normal
        scale = 1.0 if dual.unit is not None else standing.unit
        if scale == 0:
            # Stopped before any margin showed. Give the iterate the scale that its optimum would have.
            scale = standing.squared_norm / np.abs(solution.coefficients).sum() or 1.0
        shift = dual.shift
        if normal is not None:
            normal = normal / scale
            shift -= 0.0 if centre is None else float(normal @ centre)
        return Machine(
            coefficients=solution.coefficients / scale,
            intercept=standing.intercept / scale + shift,
            certificate=certify(standing, self._claim, scale=scale, shift=shift),
            squared_norm=standing.squared_norm / scale / scale,
            scale=scale,
            noise=solution.standing.noise / scale,
            steps=solution.steps,
            normal=normal,
            scores=solution.scores,
        )
