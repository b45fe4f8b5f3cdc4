"""From duals to machines: small ones in a stack, the others alone. And their values on the table's rows."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.svm import Gram, Held, HeldStack, Lists, ResidentGram, Tables, is_wide, project
from mixmargin.kernels import Kernel
from mixmargin.svm.descent import MAX_WHOLE_BLOCK
from mixmargin.svm.dual import Dual
from mixmargin.svm.machine import HullsMeet, Machines
from mixmargin.svm.method_choice import MethodChoice
from mixmargin.svm.solver import SMALL, Settings
from mixmargin.svm.stack import attempt, attempt_exactly, stacks_of

#: The violation is what bounds a kernel machine's decision values, so a fold's relative gap may be this.
_FOLD_GAP = 0.1
#: The entries of a linear problem below which it is slight.
_SLIGHT_ENTRIES = 2e5
#: A small linear problem is solved sooner from its matrix, unless laying out a longer table would dominate.
_FEW_ROWS = 10_000
#: With so many classes larger pairs are too, as the interpreter's share of Newton's method adds up.
_MANY_CLASSES = 5


class Trainer(MethodChoice):
    """Solves the duals that are posed on one table with one kernel.

    `claim` is what convergence proves, and `n_classes` is 0 but for a classifier.
    """

    def __init__(
        self, X: Matrix, tables: Tables, kernel: Kernel | Gram, claim: str, settings: Settings, n_classes: int
    ) -> None:
        super().__init__(X, tables, kernel, settings)
        self.claim, self.normal_width = claim, X.shape[1] * self.is_linear
        #: The distinct rows that have weight.
        self.n_trained = X.shape[0]
        self._entries_per_row = X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1]
        self._n_classes = n_classes
        self.is_narrow = not is_wide(self._entries_per_row, sparse.issparse(X))

    def without_proof(self) -> Self:
        """Return a trainer for machines that are thrown away once they have decided some rows."""
        twin = copy.copy(self)
        tolerance = self.settings.tolerance._replace(
            gap=self.settings.tolerance.gap if self.is_linear else _FOLD_GAP
        )
        twin.settings = replace(self.settings, tolerance=tolerance, needs_proof=False)
        return twin

    def can_stack(self, n_variables: int) -> bool:
        """Tell whether a problem of this size may be part of a stack."""
        return n_variables <= self._most_held

    def stacks_of(self, sizes: Integers, copies: int) -> list[slice]:
        """Cut a list of problems, each of which is posed several times, into stacks."""
        return stacks_of(sizes, self._most_held, copies)

    def hold(self, rows: Integers, starts: Integers) -> Held:
        """Return the matrices of a stack, for this thread to pass to `train` again and again."""
        if isinstance(gram := self._stacked, ResidentGram) and self.n_trained > SMALL:
            return gram.hold(rows, starts)
        return HeldStack(self._stacked, rows, starts, self.settings.team)

    def train(self, dual: Dual, held: Held | None = None) -> Machines:
        """Solve a dual, or each problem of a stack, from its start."""
        starts, settings = dual.starts, self.settings
        if held is None and (dual.is_hard or not self.can_stack((starts[1:] - starts[:-1]).max())):
            return Machines.joined(self.each(lambda k: self.train_alone(dual, k), range(len(starts) - 1)))
        is_small = self.n_trained <= SMALL
        if is_small and settings.needs_proof:
            solution, is_finished = attempt_exactly(dual, *self._held_whole(dual), settings)
        else:
            held = held or self.hold(dual.rows, starts)
            solution, is_finished = attempt(
                dual, held, self.exact, self._stacked, settings, is_small=is_small
            )
        machines = Machines.of(dual, self._with_normals(dual, solution) if self.is_linear else solution)
        if left := (~is_finished).nonzero()[0].tolist():
            resumed = replace(dual, start=solution.coefficients, start_scores=None)
            finished = self.each(lambda k: self.train_alone(resumed, k, int(solution.steps[k])), left)
            for k, machine in zip(left, finished, strict=True):
                steps = solution.steps[k] + machine.steps
                is_worse = not machine.proofs["relative_gap"] <= machines.proofs["relative_gap"][k]
                if steps >= settings.max_steps and is_worse:  # Newton's method needs some steps to catch up.
                    machines.steps[k] = steps[0]
                    continue
                machines.scores[starts[k] : starts[k + 1]] = np.nan
                machines.put(k, dual.movable(k), machine._replace(steps=steps))
        return machines

    def each(self, solve: Callable[[int], Machines], problems: Sequence[int]) -> list[Machines]:
        """Let a card's solves share launches. A CPU's threads are for whole stacks, or for the passes."""
        return list(self.settings.team.chain(lambda k, _: solve(k), problems))

    def train_alone(self, stack: Dual, problem: int = 0, spent: int = 0) -> Machines:
        """Solve one problem by the method that suits it, in the steps that have not been spent."""
        dual = stack.problem(problem)
        twin = self if self._rows is not None else self.within(dual.rows)
        if spent:
            twin = copy.copy(twin)
            twin.settings = replace(self.settings, max_steps=self.settings.max_steps - spent)
        try:
            return Machines.of(dual, twin._solve(dual))
        except HullsMeet as meeting:
            meeting.problem = problem
            raise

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
        most = max(MAX_WHOLE_BLOCK, self._most_held)
        return 4 * min(n_rows, most) ** 2 if self.is_narrow else 8 * n_rows**2

    def is_slight(self, n_rows: int) -> bool:
        """Tell whether a solve on so many rows is mostly interpreted, so that threads would only queue."""
        return (
            self.is_linear and not self.can_stack(n_rows) and n_rows * self._entries_per_row < _SLIGHT_ENTRIES
        )

    @property
    def _stacked(self) -> Gram:
        # Wide classes are often separable, and then the linear kernel's gap is finer than float32 resolves.
        is_fine = self.n_trained <= SMALL or (self.is_linear and not self.is_narrow)
        return self.exact.symmetrised() if is_fine else self.rounded

    @cached_property
    def _most_held(self) -> int:
        has_many_small_pairs = self._n_classes >= max(_MANY_CLASSES, self._X.shape[0] / MAX_WHOLE_BLOCK)
        # A limit on the steps is meant for Newton's, of which far fewer are needed.
        if self.is_linear and not (has_many_small_pairs and self.settings.max_steps == math.inf):
            return SMALL * (self._X.shape[0] <= _FEW_ROWS)
        wanted, cache_size = self.exact.most_held, self.settings.cache_size
        if self.is_linear:
            wanted = max(SMALL, min(wanted, MAX_WHOLE_BLOCK))
        if cache_size is None or isinstance(self.exact, ResidentGram):
            return wanted
        # The held rows take an eighth of the cache at most, even in float64.
        return min(wanted, max(SMALL, math.isqrt(int(cache_size * 2**20) // 64)))
