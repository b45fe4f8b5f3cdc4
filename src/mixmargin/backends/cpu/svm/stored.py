"""A kernel matrix that the user computed, read in place."""

from functools import cached_property

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.simd import compiled, item
from mixmargin.backends.cpu.svm.grams import Blockwise
from mixmargin.backends.cpu.threads import Team, spans
from mixmargin.backends.gram import Gram

#: The side of the squares in which the matrix meets its transpose, and the rows of one task.
_SQUARE, _BAND = 32, 256
#: The values that one task of a product reads, and the fewest that it reads from one row.
_TASK_VALUES, _LEAST_RUN = 1 << 18, 1024
#: A matrix that differs from its transpose by so many roundings is as symmetric as the tiles' are.
_ROUNDINGS = 16


class StoredGram(Blockwise):
    """`is_symmetric` tells whether the values are, as far as float64 shows."""

    cost = 50.0

    def __init__(self, values: Floats, team: Team) -> None:
        super().__init__(team)

        def inspect(band: slice) -> Floats:
            sizes = np.zeros((2, len(values)))
            _inspect(values, band.start, band.stop, sizes)
            return sizes

        self._values = values
        self._largest, self._differences = np.max(team.map(inspect, spans(len(values), _BAND)), axis=0)
        self.is_symmetric = bool((self._differences <= _ROUNDINGS * self.epsilon * self._largest).all())

    def symmetrised(self) -> Gram:
        """Descent needs symmetry, or it can cycle."""
        return self if self.is_symmetric else self._symmetric

    @cached_property
    def _symmetric(self) -> Gram:
        values = np.add(self._values, self._values.T, dtype=np.float64)
        twin = StoredGram(np.divide(values, 2, out=values), self._team)
        # The audit must look again at whatever the difference could have misplaced.
        twin.scales = np.sqrt(self.scales**2 + self._differences.max() / self.epsilon)
        return twin

    def block(self, targets: Integers, sources: Integers) -> Floats:
        """Copy the entries."""
        values = np.empty((len(targets), len(sources)))
        parts = spans(len(targets), max(1, _TASK_VALUES // 4 // max(1, len(sources))))
        self._team.map(lambda part: _copy(self._values, targets[part], sources, values[part]), parts)
        return values

    def multiply(self, targets: Integers, sources: Integers, coefficients: Floats) -> Floats:
        """Read the rows of the sources where they are the fewer, and the matrix is symmetric."""
        if not self.is_symmetric or len(sources) > len(targets):
            return super().multiply(targets, sources, coefficients)
        sums = np.zeros(len(targets))

        def task(part: slice) -> None:
            _add_rows(self._values, targets[part], sources, coefficients, sums[part])

        self._team.map(task, spans(len(targets), max(_LEAST_RUN, _TASK_VALUES // max(1, len(sources)))))
        return sums

    def error_scales(self) -> Floats:
        """Take the entries as exact, so that only sums of them round, and a row stands in for its column."""
        return np.sqrt(self._largest + self.is_symmetric * self._differences / self.epsilon)


@compiled
def _inspect(values: Floats, start: int, stop: int, sizes: Floats) -> None:
    """Raise each row's largest entry, and largest difference from its column, by one band of a triangle."""
    for first in range(start, stop, _SQUARE):
        last = min(first + _SQUARE, stop)
        for left in range(first, len(values), _SQUARE):
            for i in range(np.uint64(first), np.uint64(last)):
                largest, widest = sizes[0, i], sizes[1, i]
                for j in range(np.uint64(left), np.uint64(min(left + _SQUARE, len(values)))):
                    size, difference = abs(values[i, j]), abs(values[i, j] - values[j, i])
                    largest, widest = max(largest, size), max(widest, difference)
                    sizes[0, j], sizes[1, j] = max(sizes[0, j], size), max(sizes[1, j], difference)
                sizes[0, i], sizes[1, i] = largest, widest


@compiled
def _copy(values: Floats, targets: Integers, sources: Integers, out: Floats) -> None:
    for i in range(len(targets)):
        for j in range(len(sources)):
            out[i, j] = item(values, (targets[i], sources[j]))


@compiled
def _add_rows(
    values: Floats, targets: Integers, sources: Integers, coefficients: Floats, sums: Floats
) -> None:
    for j in range(len(sources)):
        row, coefficient = sources[j], coefficients[j]
        for i in range(len(targets)):
            sums[i] += coefficient * item(values, (row, targets[i]))
