"""The state of an SVM's dual, as the passes see it. `mixmargin.svm.dual` defines the terms."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mixmargin.arrays import Floats, Integers

#: A float, or for a stack an array with one for each problem.
Figure: TypeAlias = Any


class Variables(NamedTuple):
    """Some of a dual's variables. A solver changes their scores and coefficients in place."""

    scores: Floats
    coefficients: Floats
    lower: Floats
    upper: Floats
    groups: Integers

    def take(self, positions: Integers) -> "Variables":
        """Return a copy of the chosen ones."""
        return Variables._make([array[positions] for array in self])

    def free(self) -> Integers:
        """Return the positions of those strictly between their bounds."""
        return ((self.lower < self.coefficients) & (self.coefficients < self.upper)).nonzero()[0]


class Survey(NamedTuple):
    """One look at the variables.

    Attributes
    ----------
    ends : ndarray of shape (2, 3)
        For each group: the highest score that can rise, the lowest that can fall, and an estimate
        of the intercept between them.
    """

    violation: float
    n_free: int
    ends: np.ndarray[tuple[int, int], np.dtype[np.float64]]


class Assessment(NamedTuple):
    """An iterate's standing, in the dual's own scale.

    `noise` is the largest doubt. `excess` is the larger of the violation and the gap, each as a multiple
    of what is allowed, were every score off by its doubt.
    """

    intercept: Figure
    lowest_intercept: Figure
    highest_intercept: Figure
    unit: Figure
    violation: Figure
    objective: Figure
    gap: Figure
    relative_violation: Figure
    relative_gap: Figure
    squared_norm: Figure
    noise: Figure
    excess: Figure

    @property
    def converged(self) -> Any:
        """Whether both tolerances are met."""
        return self.excess <= 1
