"""The choice of a method for one dual, and the kernel matrices that the methods share."""

import copy
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from mixmargin.arrays import Integers, Matrix
from mixmargin.backends.svm import Gram, HeldGram, Tables
from mixmargin.kernels import Kernel, Linear
from mixmargin.svm.coordinate_method import CoordinateMethod
from mixmargin.svm.dual import Dual
from mixmargin.svm.kernel_method import KernelMethod
from mixmargin.svm.machine import HullsMeet
from mixmargin.svm.newton_method import NewtonMethod
from mixmargin.svm.solver import SMALL, Settings, Solution, solve

#: A linear problem goes to Newton's method up to this width always, and up to this one if it is tall.
_ALWAYS_PRIMAL, _EVER_PRIMAL = 128, 2500
#: A decision function with more rounding error than this share of the unit is of no use.
_DROWNED = 0.02


class MethodChoice:
    """Solves single duals that are posed on one table with one kernel, which may be its matrix already."""

    def __init__(self, X: Matrix, tables: Tables, kernel: Kernel | Gram, settings: Settings) -> None:
        self._X, self._tables, self._kernel = X, tables, kernel
        self.settings, self.is_linear = settings, kernel == Linear()
        self._shared: dict[str, Gram] = {}
        self._rows: Integers | None = None

    def within(self, rows: Integers) -> Self:
        """Return a trainer for one thread's duals on these rows, which share one cache."""
        twin = copy.copy(self)
        twin._rows = rows
        vars(twin).pop("_quick", None)
        return twin

    @property
    def exact(self) -> Gram:
        """The kernel matrix of the table."""
        if "exact" not in self._shared:
            kernel = self._kernel
            gram = kernel if isinstance(kernel, Gram) else self._tables.gram(kernel)
            if not float(gram.scales.max()) < 1e150:
                name = "the kernel" if gram is kernel else kernel
                raise ValueError(f"{name} overflows on these rows: their values are too large; rescale them")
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

    def _solve(self, dual: Dual) -> Solution:
        if dual.is_hard and dual.has_free_margin and dual.n_rows < len(dual.rows):
            first = np.flatnonzero(dual.rows[1:] == dual.rows[:-1])[0]  # This row stands in both classes.
            raise HullsMeet(dual.signs * (dual.rows == dual.rows[first]))
        solution = self._by_linear(dual) if self.is_linear else self._by_kernel(dual)
        has_no_margin = solution.standing.unit == 0 and solution.steps < self.settings.max_steps
        if solution.vanishes or has_no_margin:
            raise HullsMeet(solution.coefficients)
        return solution

    def _is_settled(self, solution: Solution) -> bool:
        return solution.standing.converged or solution.steps >= self.settings.max_steps

    def _by_newton(self, dual: Dual) -> Solution:
        return solve(
            dual, NewtonMethod(dual, self._X, self.settings, polish=dual.n_rows <= SMALL), self.settings
        )

    def _by_linear(self, dual: Dual) -> Solution:
        return self._by_linear_primal(dual) if self._suits_newton(dual) else self._by_linear_dual(dual)

    def _by_linear_primal(self, dual: Dual) -> Solution:
        """Try Newton's method, and then block descent, which does better where the margin all but closes."""
        solution = self._by_newton(dual)
        is_final = dual.is_hard or (dual.is_conic and dual.n_rows > SMALL)
        if self._is_settled(solution) or solution.vanishes or is_final:
            return solution
        other = self._with_normals(dual, self._by_kernel(dual))
        return other if other.vanishes or other.standing.converged else solution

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
        return self._with_normals(dual, solution)

    def _held_whole(self, dual: Dual) -> tuple[Gram, Gram]:
        """Return the matrices that audits and descent go by, with a small dual's values computed once."""
        symmetric = self.exact.symmetrised()
        held = HeldGram(symmetric, dual.rows)
        return held if symmetric is self.exact else self.exact, held

    def _by_kernel(self, dual: Dual, *, may_ease: bool = True) -> Solution:
        is_small = dual.n_rows <= SMALL
        exact, quick = self._held_whole(dual) if is_small else (self.exact, self._quick)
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
        if not dual.is_balanced:
            return False
        width = self._X.shape[1]
        tall = width * (20 if sparse.issparse(self._X) else 2) <= len(dual.rows)
        return width <= _ALWAYS_PRIMAL or (width <= _EVER_PRIMAL and tall)

    def _with_normals(self, dual: Dual, solution: Solution) -> Solution:
        support = solution.coefficients.nonzero()[0]
        rows, coefficients = dual.rows[support], solution.coefficients[support]
        ends = pairwise(support.searchsorted(dual.starts).tolist())
        normals, centres = zip(
            *(self._tables.normal(rows[a:b], coefficients[a:b]) for a, b in ends), strict=True
        )
        return solution._replace(normal=np.array(normals), centre=centres[0])
