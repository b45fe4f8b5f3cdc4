"""Tables laid out for the kernel tiles."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.cpu.simd import CACHE_LINE, compiled, item, on_cache_line
from mixmargin.backends.cpu.threads import Team, spans

#: Rows that decide the centre and the layout. Fewer do for a dense table so wide that it is likely short.
_SAMPLE, _WIDE_SAMPLE, _WIDE = 63, 7, 4096
#: A dense table is stored as a sparse one when at most this share of its entries is off the centre.
_SPARSE_DENSITY = 0.35
_SPARSE_MIN_WIDTH = 16
_TASK_ENTRIES = 1 << 19


class Rows(NamedTuple):
    """What the tiles read: CSR arrays or, when `starts` is empty, dense rows end to end."""

    values: Floats
    columns: Integers
    starts: Integers
    halves: Floats
    width: int


class Frame(NamedTuple):
    """What two tables must share to meet in a tile."""

    centre: Floats
    is_sparse: bool


def aligned_matrix(n_rows: int, n_columns: int, dtype: type[np.floating[Any]]) -> Floats:
    """Return an empty matrix that starts on a cache line. NumPy backs a large one with huge pages."""
    return on_cache_line(np.empty(n_rows * n_columns + CACHE_LINE // 4, dtype), n_rows * n_columns).reshape(
        n_rows, n_columns
    )


def median_row(X: Matrix) -> Floats:
    """Return each column's median over a sample of rows.

    Unlike the mean it ignores outliers, and it turns the commoner value of a two-valued column, such
    as a standardised indicator, into zero. A sparse table stays sparse when it is subtracted.
    """
    sample = sample_of(X)
    centre = np.zeros(X.shape[1])
    filled: Any = slice(None)
    if sparse.issparse(sample):
        filled = np.flatnonzero(2 * np.bincount(sample.indices, minlength=X.shape[1]) >= sample.shape[0])
        if len(filled) == 0:
            return centre
        sample = sample[:, filled].toarray()
    centre[filled] = np.sort(sample, axis=0)[len(sample) // 2]
    return centre


def choose_frame(X: Matrix, *, centred: bool) -> Frame:
    """Return the frame that suits X."""
    centre = median_row(X) if centred else np.zeros(X.shape[1])
    is_sparse = sparse.issparse(X) or (
        X.shape[1] >= _SPARSE_MIN_WIDTH and np.mean(sample_of(X) != centre) <= _SPARSE_DENSITY
    )
    return Frame(centre, bool(is_sparse))


def subtract_row(X: Matrix, centre: Floats) -> Matrix:
    """Return the float64 CSR matrix X - centre, for a centre that is mostly zero."""
    X = sparse.csr_array(X, dtype=np.float64)
    if not centre.any():
        return X
    return X - sparse.csr_array(centre[None, :])[np.zeros(X.shape[0], dtype=np.intp)]


def sample_of(X: Matrix) -> Matrix:
    """Return a few evenly spaced rows."""
    is_wide = X.shape[1:] > (_WIDE,) and not sparse.issparse(X)
    return X[:: max(1, X.shape[0] // (_WIDE_SAMPLE if is_wide else _SAMPLE))]


class Table:
    """The rows of X, moved to a frame's centre and stored in its layout."""

    def __init__(self, X: Matrix, frame: Frame, team: Team) -> None:
        (self.n_rows, self.width), self.is_sparse = X.shape, frame.is_sparse
        self.squared_norms = np.empty(self.n_rows)
        self._columns, self._starts = np.empty(0, np.int32), np.empty(0, np.int64)
        if sparse.issparse(X):
            X = subtract_row(X, frame.centre)
            self._values, self._columns = X.data.copy(), X.indices.astype(np.int32)
            self._starts = X.indptr.astype(np.int64)
            _sparse_norms(self._values, self._starts, self.squared_norms)
            return

        parts = spans(self.n_rows, max(1, _TASK_ENTRIES // self.width))
        if frame.is_sparse:
            counts = team.map(lambda part: np.count_nonzero(X[part] != frame.centre, axis=1), parts)
            self._starts = np.concatenate([[0], *counts]).cumsum()
            self._columns = np.empty(self._starts[-1], np.int32)
        self._values = np.empty(self._starts[-1] if frame.is_sparse else X.size)

        def fill(part: slice) -> None:
            if frame.is_sparse:
                starts = self._starts[part.start : part.stop + 1]
                _compress(np.subtract(X[part], frame.centre, order="C"), starts, self._values, self._columns)
                _sparse_norms(self._values, starts, self.squared_norms[part])
            else:
                moved = np.subtract(X[part], frame.centre, out=self._values.reshape(X.shape)[part])
                np.einsum("ij,ij->i", moved, moved, out=self.squared_norms[part])

        team.map(fill, parts)

    @cached_property
    def matrix(self) -> Matrix:
        """The same values as an array or a CSR matrix."""
        shape = self.n_rows, self.width
        if len(self._starts) == 0:
            return self._values.reshape(shape)
        return sparse.csr_array((self._values, self._columns, self._starts), shape=shape)

    def combine(self, rows: Integers, coefficients: Floats) -> Floats:
        """Return ``coefficients @ matrix[rows]``."""
        out = np.zeros(self.width)
        if self.is_sparse:
            add_sparse_rows(self._values, self._columns, self._starts, rows, coefficients, out)
        else:
            add_rows(self.matrix, rows, coefficients, out)
        return out

    @cached_property
    def entries_per_row(self) -> float:
        """The mean number of stored values in a row."""
        return len(self._values) / self.n_rows

    @cached_property
    def longest_row(self) -> int:
        """The most stored values in any row."""
        return int(np.diff(self._starts).max()) if len(self._starts) else self.width

    @cached_property
    def _rounded_values(self) -> Floats:
        return self._values.astype(np.float32)

    def rows(self, dtype: type[np.floating[Any]], *, with_norms: bool) -> Rows:
        """Return the rows in one precision; `with_norms` turns their dot products into distances."""
        values = self._values if dtype is np.float64 else self._rounded_values
        halves = (-0.5 * self.squared_norms).astype(dtype) if with_norms else np.zeros(self.n_rows, dtype)
        return Rows(values, self._columns, self._starts, halves, self.width)


@compiled
def _compress(X: Floats, starts: Integers, values: Floats, columns: Integers) -> None:
    for row in range(len(X)):
        entry, column = starts[row], 0
        while entry < starts[row + 1]:  # A zero is written too, and then overwritten: no branch.
            values[entry], columns[entry] = X[row, column], column
            entry += X[row, column] != 0
            column += 1


@compiled
def _sparse_norms(values: Floats, starts: Integers, squared_norms: Floats) -> None:
    for row in range(len(squared_norms)):
        squares = 0.0
        for entry in range(starts[row], starts[row + 1]):
            squares += values[entry] * values[entry]
        squared_norms[row] = squares


@compiled
def add_rows(A: Floats, chosen: Integers, coefficients: Floats, out: Floats) -> None:
    """Add ``coefficients @ A[chosen]`` to `out`."""
    for k in range(len(chosen)):
        row, coefficient = chosen[k], coefficients[k]
        for column in range(len(out)):
            out[column] += coefficient * item(A, (row, column))


@compiled
def add_sparse_rows(
    values: Floats, columns: Integers, starts: Integers, chosen: Integers, coefficients: Floats, out: Floats
) -> None:
    """Do the same for CSR arrays."""
    for k in range(len(chosen)):
        for entry in range(starts[chosen[k]], starts[chosen[k] + 1]):
            out[item(columns, entry)] += coefficients[k] * item(values, entry)
