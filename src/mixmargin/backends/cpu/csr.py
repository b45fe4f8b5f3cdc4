"""Recognising in one pass a CSR matrix that compiled code can take as it is."""

from typing import Any

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.simd import compiled, item


def is_clean_csr(X: Any) -> bool:
    """Tell whether X is CSR with finite floats, and with each row's columns in range, sorted and distinct."""
    if type(X) not in (sparse.csr_array, sparse.csr_matrix) or X.ndim != 2:
        return False
    values, columns, starts = arrays = X.data, X.indices, X.indptr
    return (
        all(type(array) is np.ndarray and array.ndim == 1 and array.flags.carray for array in arrays)
        and values.dtype in (np.float64, np.float32)
        and columns.dtype == starts.dtype
        and columns.dtype in (np.int32, np.int64)
        and len(starts) == X.shape[0] + 1
        and starts[0] == 0
        and starts[-1] == len(values) == len(columns)
        and _is_sound(values, columns, starts, X.shape[1])
    )


@compiled
def _is_sound(values: Floats, columns: Integers, starts: Integers, n_columns: int) -> bool:
    # A column may fail to exceed the one before it only where a row begins.
    faults = descents = 0
    for entry in range(len(values)):
        faults += (not abs(values[entry]) < np.inf) | (columns[entry] < 0) | (columns[entry] >= n_columns)
    for entry in range(len(values) - 1):
        descents += item(columns, entry + 1) <= columns[entry]
    for row in range(len(starts) - 1):
        faults += item(starts, row + 1) < starts[row]
    if faults or len(values) < 2:
        return faults == 0
    for row in range(len(starts) - 1):  # No branch on a row's length, which is unpredictable.
        first = np.int64(starts[row])
        at: Any = min(max(first, 1), len(values) - 1)
        begins = (at == first) & (first < item(starts, row + 1))
        descents -= begins & (item(columns, at) <= item(columns, at - 1))
    return descents == 0
