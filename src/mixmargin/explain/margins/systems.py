"""Small linear systems, solved exactly if they are rational."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy

from mixmargin.explain.exact import Numbers, floats, is_rational, tidied


@dataclass(frozen=True)
class System:
    """The equations ``matrix @ unknowns = rhs``."""

    matrix: Numbers
    rhs: Numbers

    @cached_property
    def ranks(self) -> tuple[int, int]:
        """Of the matrix alone, and with the right-hand side. There is a solution if they are equal."""
        if is_rational(self.matrix, self.rhs):
            pivots = self._echelon[1]
            return len(pivots) - (self.matrix.shape[1] in pivots), len(pivots)
        sides = self.matrix, np.column_stack([self.matrix, self.rhs])
        alone, together = (int(np.linalg.matrix_rank(floats(side))) for side in sides)
        return alone, max(alone, together)

    def solution(self) -> Numbers | None:
        """Return the solution, if there is exactly one."""
        if set(self.ranks) != {self.matrix.shape[1]}:
            return None
        if is_rational(self.matrix, self.rhs):
            return self._echelon[0][:, -1]
        return tidied(np.linalg.lstsq(floats(self.matrix), floats(self.rhs))[0])

    def free_direction(self) -> Numbers:
        """Return a change of the unknowns that a singular, rational matrix sends to zero."""
        reduced, pivots = self._echelon
        loose = min(set(range(self.matrix.shape[1])) - set(pivots))
        direction = tidied([0] * self.matrix.shape[1])
        direction[:loose], direction[loose] = reduced[:loose, loose], direction[loose] - 1
        return direction

    @cached_property
    def _echelon(self) -> tuple[Numbers, list[int]]:
        """The reduced rows that are not zero, with the right-hand side, and their leading columns."""
        both = np.column_stack([self.matrix, self.rhs])
        reduced, pivots = sympy.Matrix(both).rref()
        return tidied(np.array(reduced)[: len(pivots)]), list(pivots)
