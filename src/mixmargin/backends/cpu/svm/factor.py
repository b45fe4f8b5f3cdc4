"""An upper Cholesky factor R that loses columns, and solves with it, for compiled code."""

from typing import Any, TypeAlias

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu import simd
from mixmargin.backends.cpu.simd import fma, inlined, item, load

#: Constants are passed as np.int64, since Numba would compile a function anew for each literal.
Index: TypeAlias = Any


@inlined
def dot(a: Floats, i: Index, b: Floats, j: Index, length: int) -> float:
    """Return the dot product of the `length` values from the flat offsets i and j."""
    lanes, total = simd.DOUBLES, 0.0
    whole = length - length % lanes
    if whole:
        sums = load(a, i) * load(b, j)
        for k in range(lanes, whole, lanes):
            sums = fma(load(a, i + k), load(b, j + k), sums)
        total = simd.total(sums)
    for k in range(whole, length):
        total += item(a, i + k) * item(b, j + k)
    return total


@inlined
def add_row(amount: float, a: Floats, at: int, out: Floats, to: Index, start: Index, stop: int) -> None:
    """Add ``amount * row[start:stop]`` to ``out[to, start:stop]``, for the row at the flat offset `at`."""
    lanes = simd.DOUBLES
    whole = stop - (stop - start) % lanes
    for k in range(start, whole, lanes):
        simd.store(out, (to, k), fma(amount, load(a, at + k), load(out, (to, k))))
    for k in range(whole, stop):
        out[to, k] += amount * item(a, at + k)


@inlined
def solve_forward(factor: Floats, size: int, work: Floats, first: Index, last: Index) -> None:
    """Solve R'z = work[row] in place, for each row from `first` to `last`."""
    for k in range(size):
        for row in range(first, last + 1):
            work[row, k] /= factor[k, k]
            add_row(-work[row, k], factor, k * len(factor), work, row, k + 1, size)


@inlined
def remove_column(factor: Floats, basis: Integers, size: int, position: int) -> None:
    """Delete a column of the factor, and rotate its rows back to triangular form."""
    for row in range(size):
        for column in range(max(position, row - 1), size - 1):
            factor[row, np.uint64(column)] = item(factor, (row, column + 1))
    for row in range(position, size - 1):
        basis[row] = basis[row + 1]
        length = np.hypot(factor[row, row], factor[row + 1, row])
        cosine, sine = factor[row, row] / length, factor[row + 1, row] / length
        for column in range(np.uint64(row), np.uint64(size - 1)):
            above, below = factor[row, column], factor[row + 1, column]
            factor[row, column] = cosine * above + sine * below
            factor[row + 1, column] = cosine * below - sine * above
