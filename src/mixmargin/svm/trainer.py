"""From a dual to a machine: the choice of method, and the kernel matrices that the methods share."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.svm import Gram, HeldGram, StoredGram, Tables, project
from mixmargin.kernels import Kernel, Linear
from mixmargin.svm.coordinate_method import CoordinateMethod
from mixmargin.svm.descent import MAX_WHOLE_BLOCK, MIN_BLOCK
from mixmargin.svm.dual import Dual
from mixmargin.svm.kernel_method import KernelMethod
from mixmargin.svm.machine import HullsMeet, Machine
from mixmargin.svm.newton_method import NewtonMethod
from mixmargin.svm.solver import SMALL, Settings, Solution, solve

#: A linear problem goes to Newton's method up to this width always, and up to this one if it is tall.
_ALWAYS_PRIMAL, _EVER_PRIMAL = 128, 2500
#: But a small one is solved sooner from its matrix, if C times a typical entry is no more than this,
#: and the table is not so long that laying it out would dominate.
_MILD, _FEW_ROWS = 300, 10_000
#: A decision function with more rounding error than this share of the unit is of no use.
_DROWNED = 0.02
#: Tables with fewer entries per row than this never have their kernel rows cached.
_NARROW = 64
#: The entries of a linear problem, and the multiply-adds of a first round, below which it is slight.
_SLIGHT_ENTRIES, _SLIGHT_WORK = 2e5, 5e6


class Trainer:
    """Solves the duals that are posed on one table with one kernel.

    Where `kernel` is None, X is the kernel matrix. `claim` is what convergence proves.
    """

    def __init__(
        self, X: Matrix, tables: Tables, kernel: Kernel | None, claim: str, settings: Settings
    ) -> None:
        self._X, self._tables, self.kernel, self._claim = X, tables, kernel, claim
        self.settings, self.is_linear = settings, kernel == Linear()
        self._shared: dict[str, Gram] = {}
        self._rows: Integers | None = None
        self._entries_per_row = X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1]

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
        if dual.is_hard and dual.has_free_margin and dual.n_rows < len(dual.rows):
            first = np.flatnonzero(dual.rows[1:] == dual.rows[:-1])[0]  # This row stands in both classes.
            raise HullsMeet(dual.signs * (dual.rows == dual.rows[first]))
        if not self.is_linear:
            solution = self._by_kernel(dual)
        elif self._suits_newton(dual):
            solution = self._by_newton(dual)
        else:
            solution = self._by_linear_dual(dual)
        return Machine.of(dual, solution, self._claim, self.settings.max_steps)

    def decide(self, machine: Machine, sources: Integers, rows: Integers) -> Floats:
        """Return a machine's values on rows of the table. `sources` are its variables' rows."""
        if machine.normal is not None:
            return project(self._X[rows], machine.normal[None], self.settings.team)[:, 0] + machine.intercept
        support = np.flatnonzero(machine.coefficients)
        return self.exact.multiply(rows, sources[support], machine.coefficients[support]) + machine.intercept

    def bytes_needed(self, n_rows: int) -> int:
        """Return the most that a solve on so many rows could keep, given an unlimited cache."""
        is_narrow = self._entries_per_row < _NARROW
        return min(4 * n_rows**2, 4 * MAX_WHOLE_BLOCK**2) if is_narrow else 8 * n_rows**2

    def is_slight(self, n_rows: int) -> bool:
        """Tell whether a solve on so many rows is mostly interpreted, so that threads would only queue."""
        entries = n_rows * self._entries_per_row
        if self.is_linear and n_rows > SMALL:
            return bool(entries < _SLIGHT_ENTRIES)
        return bool((entries + 12 * n_rows) * min(n_rows, MIN_BLOCK) < _SLIGHT_WORK)

    def _is_settled(self, solution: Solution) -> bool:
        return solution.standing.converged or solution.steps >= self.settings.max_steps

    def _by_newton(self, dual: Dual) -> Solution:
        return solve(
            dual, NewtonMethod(dual, self._X, self.settings, polish=dual.n_rows <= SMALL), self.settings
        )

    def _by_linear_dual(self, dual: Dual) -> Solution:
        """Try coordinate ascent, block descent and Newton's method, each as far as it applies."""
        start = dual
        if dual.is_conic and not dual.is_hard and sparse.issparse(self._X) and dual.n_rows > SMALL:
            solution = solve(dual, CoordinateMethod(dual, self._X, self.settings), self.settings)
            if self._is_settled(solution):
                return solution
            start = dual.starting_near(solution.coefficients)
        solution = self._by_kernel(start)
        if not self._is_settled(solution) and dual.is_balanced and self._X.shape[1] <= _EVER_PRIMAL:
            return self._by_newton(dual)  # K squares the columns' scales, and the primal does not.
        normal, centre = self._tables.normal(dual.rows, solution.coefficients)
        return solution._replace(normal=normal, centre=centre)

    def _by_kernel(self, dual: Dual, *, may_ease: bool = True) -> Solution:
        is_small = dual.n_rows <= SMALL
        if is_small:
            symmetric = self.exact.symmetrised()
            quick: Gram = HeldGram(symmetric, dual.rows)
            exact = quick if symmetric is self.exact else self.exact
        else:
            exact, quick = self.exact, self._quick
        method = KernelMethod(dual, exact, quick, self.settings, polish=is_small)
        solution = solve(dual, method, self.settings)
        standing, largest = solution.standing, np.abs(solution.coefficients).max()
        if (
            standing.converged
            or standing.noise < _DROWNED * standing.unit
            or not (dual.is_conic and may_ease and largest)
        ):
            return solution
        if dual.is_hard:  # The dual is unbounded, as far as float64 can tell.
            return solution._replace(vanishes=True)
        # The optimum's terms are so large that their sum is mostly rounding. A smaller C has nearly the
        # same optimum and can be represented; its certificate is still that of the problem as posed.
        cap = largest * min(0.5, self.settings.tolerance.violation * standing.unit / 20 / standing.noise)
        eased = self._by_kernel(
            dual.with_smaller_bounds(cap / (dual.upper - dual.lower).max()), may_ease=False
        )
        return method.audit_instead(eased.coefficients)._replace(steps=solution.steps)

    def _suits_newton(self, dual: Dual) -> bool:
        if not (dual.is_conic or dual.is_hard):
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
            if not float(gram.scales.max()) < 1e150:
                raise ValueError(
                    f"{self.kernel} overflows on these rows: their values are too large; rescale them"
                )
            self._shared.setdefault("exact", gram)
        return self._shared["exact"]

    @property
    def rounded(self) -> Gram:
        """The same made symmetric, and in float32 where that is safe."""
        if "rounded" not in self._shared:
            self._shared.setdefault("rounded", self.exact.symmetrised().rounded())
        return self._shared["rounded"]

    @cached_property
    def _quick(self) -> Gram:
        rows = np.arange(self._X.shape[0]) if self._rows is None else self._rows
        return self.rounded.cached(rows, self.settings.cache_bytes(16 * (len(rows) + 64) ** 2) * 3 // 4)
