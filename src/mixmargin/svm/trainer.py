"""From a dual to a machine: the choice of method, and the kernel matrices that the methods share."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.svm import Gram, HeldGram, HeldStack, Lists, StoredGram, Tables, project
from mixmargin.kernels import Kernel, Linear
from mixmargin.svm.coordinate_method import CoordinateMethod
from mixmargin.svm.descent import MAX_WHOLE_BLOCK
from mixmargin.svm.dual import Dual
from mixmargin.svm.kernel_method import KernelMethod
from mixmargin.svm.machine import HullsMeet, Machines
from mixmargin.svm.newton_method import NewtonMethod
from mixmargin.svm.solver import SMALL, Settings, Solution, solve
from mixmargin.svm.stack import attempt, stacks_of

#: A linear problem goes to Newton's method up to this width always, and up to this one if it is tall.
_ALWAYS_PRIMAL, _EVER_PRIMAL = 128, 2500
#: But a small one is solved sooner from its matrix, if C times a typical entry is no more than this,
#: and the table is not so long that laying it out would dominate.
_MILD, _FEW_ROWS = 300, 10_000
#: A decision function with more rounding error than this share of the unit is of no use.
_DROWNED = 0.02
#: Tables with fewer entries per row than this never have their kernel rows cached.
_NARROW = 64
#: The entries of a linear problem, and the multiply-adds of its matrix, below which it is slight.
_SLIGHT_ENTRIES, _SLIGHT_WORK = 2e5, 1e6


class Trainer:
    """Solves the duals that are posed on one table with one kernel.

    Where `kernel` is None, X is the kernel matrix. `claim` is what convergence proves.
    """

    def __init__(
        self, X: Matrix, tables: Tables, kernel: Kernel | None, claim: str, settings: Settings
    ) -> None:
        self._X, self._tables, self.kernel, self.claim = X, tables, kernel, claim
        self.settings, self.is_linear = settings, kernel == Linear()
        self.normal_width = X.shape[1] * self.is_linear
        #: The distinct rows that have weight.
        self.n_trained = X.shape[0]
        self._shared: dict[str, Gram] = {}
        self._rows: Integers | None = None
        self._entries_per_row = X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1]
        self.is_narrow = self._entries_per_row < _NARROW

    def within(self, rows: Integers) -> Self:
        """Return a trainer for one thread's duals on these rows, which share one cache."""
        twin = copy.copy(self)
        twin._rows = rows
        vars(twin).pop("_quick", None)
        return twin

    def without_proof(self) -> Self:
        """Return a trainer for machines that are thrown away once they have decided some rows."""
        twin = copy.copy(self)
        twin.settings = replace(self.settings, needs_proof=False)
        return twin

    def can_stack(self, n_variables: int) -> bool:
        """Tell whether a problem of this size may be part of a stack."""
        return n_variables <= self._most_held

    def stacks_of(self, sizes: Sequence[int], copies: int) -> list[slice]:
        """Cut a list of problems, each of which is posed several times, into stacks."""
        return stacks_of(sizes, self._most_held, copies)

    def hold(self, rows: Integers, starts: Integers) -> HeldStack:
        """Return the matrices of a stack, for this thread to pass to `train` again and again."""
        return HeldStack(self._stacked, rows, starts, self.settings.team)

    def train(self, dual: Dual, held: HeldStack | None = None) -> Machines:
        """Solve a dual, or each problem of a stack, from its start."""
        starts, settings = dual.starts, self.settings
        if held is None and (dual.is_hard or not self.can_stack((starts[1:] - starts[:-1]).max())):
            return Machines.joined([self._train_alone(dual, k, settings) for k in range(len(starts) - 1)])
        held, polish = held or self.hold(dual.rows, starts), self.n_trained <= SMALL
        solution, is_finished = attempt(dual, held, self.exact, self._stacked, settings, polish=polish)
        machines = Machines.of(dual, self._with_normals(dual, solution) if self.is_linear else solution)
        for k in (~is_finished).nonzero()[0].tolist():
            spent = int(solution.steps[k])
            resumed, rest = (
                replace(dual, start=solution.coefficients, start_scores=None),
                replace(settings, max_steps=settings.max_steps - spent),
            )
            machine = self._train_alone(resumed, k, rest)
            machines.scores[starts[k] : starts[k + 1]] = np.nan
            machines.put(k, dual.movable(k), machine._replace(steps=spent + machine.steps))
        return machines

    def _with_normals(self, dual: Dual, solution: Solution) -> Solution:
        support = solution.coefficients.nonzero()[0]
        rows, coefficients = dual.rows[support], solution.coefficients[support]
        ends = pairwise(support.searchsorted(dual.starts).tolist())
        normals, centres = zip(
            *(self._tables.normal(rows[a:b], coefficients[a:b]) for a, b in ends), strict=True
        )
        return solution._replace(normal=np.array(normals), centre=centres[0])

    def _train_alone(self, stack: Dual, problem: int, settings: Settings) -> Machines:
        dual = stack if stack.sizes is None else stack.take(stack.movable(problem))
        twin = self if self._rows is not None else self.within(dual.rows)
        if settings is not self.settings:
            twin = copy.copy(twin)
            twin.settings = settings
        try:
            return Machines.of(dual, twin._solve(dual))
        except HullsMeet as meeting:
            meeting.problem = problem
            raise

    def _solve(self, dual: Dual) -> Solution:
        if dual.is_hard and dual.has_free_margin and dual.n_rows < len(dual.rows):
            first = np.flatnonzero(dual.rows[1:] == dual.rows[:-1])[0]  # This row stands in both classes.
            raise HullsMeet(dual.signs * (dual.rows == dual.rows[first]))
        if not self.is_linear:
            solution = self._by_kernel(dual)
        elif self._suits_newton(dual):
            solution = self._by_newton(dual)
        else:
            solution = self._by_linear_dual(dual)
        has_no_margin = solution.standing.unit == 0 and solution.steps < self.settings.max_steps
        if solution.vanishes or has_no_margin:
            raise HullsMeet(solution.coefficients)
        return solution

    def decide(self, machines: Machines, sources: Lists, targets: Lists) -> Floats:
        """Return each machine's values on its own list of rows. `sources` are the variables' rows."""
        values = machines.intercepts.repeat(np.diff(targets.starts))
        if self.is_linear:
            ends = zip(machines.normals, pairwise(targets.starts), strict=True)
            return values + np.concatenate(
                [self.project(targets.rows[a:b], w[None])[:, 0] for w, (a, b) in ends]
            )
        support = machines.coefficients.nonzero()[0]
        gram = self.deciding(np.add.reduceat(machines.coefficients**2, sources.starts[:-1]).max() ** 0.5)
        return values + gram.multiply_each(targets, sources.at(support), machines.coefficients[support])

    def project(self, rows: Integers, normals: Floats) -> Floats:
        """Return X[rows] @ normals.T."""
        return project(self._X[rows], normals, self.settings.team)

    def deciding(self, norm: float) -> Gram:
        """Return the fastest matrix that gives values within the tolerance, for coefficients of this norm."""
        gram = self._stacked
        noise = gram.epsilon * float(gram.scales.max()) ** 2 * norm
        return gram if noise <= self.settings.tolerance.violation else self.exact

    def bytes_needed(self, n_rows: int) -> int:
        """Return the most that a solve on so many rows could keep, given an unlimited cache."""
        return min(4 * n_rows**2, 4 * MAX_WHOLE_BLOCK**2) if self.is_narrow else 8 * n_rows**2

    def is_slight(self, n_rows: int) -> bool:
        """Tell whether a solve on so many rows is mostly interpreted, so that threads would only queue."""
        entries = n_rows * self._entries_per_row
        if self.is_linear and n_rows > SMALL:
            return bool(entries < _SLIGHT_ENTRIES)
        return bool((entries + 12 * n_rows) * n_rows < _SLIGHT_WORK)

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
        return self._with_normals(dual, solution)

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

    @property
    def _stacked(self) -> Gram:
        return self.exact.symmetrised() if self.n_trained <= SMALL else self.rounded

    @cached_property
    def _most_held(self) -> int:
        if self.is_linear:
            return SMALL * (self._X.shape[0] <= _FEW_ROWS)
        wanted = self.exact.most_held
        return max(min(wanted, SMALL), math.isqrt(self.settings.cache_bytes(4 * wanted**2) // 4))

    @cached_property
    def _quick(self) -> Gram:
        rows = np.arange(self._X.shape[0]) if self._rows is None else self._rows
        return self.rounded.cached(rows, self.settings.cache_bytes(16 * (len(rows) + 64) ** 2) * 3 // 4)
