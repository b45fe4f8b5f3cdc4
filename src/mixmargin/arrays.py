"""Names for the array types in annotations, and the idioms on arrays that every layer needs."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Booleans: TypeAlias = NDArray[np.bool_]

#: Rows as a C-ordered float array or a SciPy CSR matrix. SciPy has no annotations to say so.
Matrix: TypeAlias = Any

#: Rows as users pass them: an array, nested lists, a data frame or a sparse matrix.
MatrixLike: TypeAlias = Any


def dense(matrix: Matrix) -> Floats:
    """Return a sparse matrix as an array, and anything else as it is."""
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def run_starts(values: NDArray[Any]) -> Booleans:
    """Mark the first of each run of equal neighbours."""
    marks = np.empty(len(values), np.bool_)
    marks[:1], marks[1:] = True, values[1:] != values[:-1]
    return marks


def distinct_values(values: NDArray[Any]) -> NDArray[Any]:
    """Do `numpy.unique`, whose preliminaries take five times as long as this on a short array."""
    ordered = np.sort(values)
    return ordered[run_starts(ordered)]


def index_pairs(count: int) -> tuple[Integers, ...]:
    """Return i and j of every pair i < j below `count`, as the slower `numpy.triu_indices` orders them."""
    indices = np.arange(count)
    return (indices[:, None] < indices).nonzero()


def used_columns(matrix: Matrix) -> tuple[Integers, Matrix]:
    """Return the numbers of a CSR matrix's columns that hold a value, and the matrix of only those.

    SciPy's operations take memory for every column, and a file may number its features in the billions.
    """
    numbers, places = np.unique(matrix.indices, return_inverse=True)
    return numbers, type(matrix)((matrix.data, places, matrix.indptr), (matrix.shape[0], len(numbers)))
