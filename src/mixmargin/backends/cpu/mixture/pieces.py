"""Cutting rows into the pieces that tasks take. The cuts depend on sizes alone, never on the threads."""

import math
from functools import cache
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.mixture.densities import TILE
from mixmargin.backends.cpu.simd import BLOCK
from mixmargin.backends.cpu.threads import spans
from mixmargin.backends.cpu.views import read_only

#: A task's size in multiply-adds: enough to repay waking a thread, few enough to share out evenly.
LEAST_WORK, _MOST_WORK, TASKS = 8e6, 2e8, 8
#: The most cells that a task may copy (float32 rows, or rows that are picked out).
TASK_CELLS = 1 << 20
#: How many times longer a row with gaps takes than a complete one.
_GAP_COST = 3
NO_WEIGHTS, ALL = np.empty(0), slice(None)


class Part:
    """Some of the rows, given by their `numbers`, or all. Either all have gaps or none has."""

    def __init__(self, X: Floats, weights: Floats | None, numbers: Integers | None, *, gapped: bool) -> None:
        self.gapped, self.n_rows = gapped, len(X if numbers is None else numbers)
        self._X, self._weights, self._numbers = X, weights, numbers
        self._whole: tuple[Floats, Floats] | None = None
        if X.size <= TASK_CELLS and (numbers is not None or X.dtype == np.float64):
            self._whole = self.take(ALL)

    def places(self, span: slice) -> slice | Integers:
        """Return where a span of these rows lies among all."""
        return span if self._numbers is None else self._numbers[span]

    def take(self, span: slice) -> tuple[Floats, Floats]:
        """Return a span's rows and weights as the passes take them: read-only, and in float64."""
        if self._whole:
            return self._whole if span is ALL else (self._whole[0][span], self._whole[1][span])
        rows = self.places(span)
        X = self._X[rows] if isinstance(rows, slice) else self._X.take(rows, axis=0)
        weights = NO_WEIGHTS if self._weights is None else self._weights[rows]
        return read_only(np.asarray(X, np.float64)), read_only(np.asarray(weights, np.float64))

    def work(self, row_work: int) -> int:
        """Return the work of a pass over these rows, given that on one complete row."""
        return self.n_rows * row_work * (_GAP_COST if self.gapped else 1)

    def pieces(self, row_work: int) -> list[slice]:
        """Return the spans for the tasks of a pass."""
        work, cells = self.work(row_work), self.n_rows * self._X.shape[1]
        count = max(min(work / LEAST_WORK, TASKS), work / _MOST_WORK, cells / TASK_CELLS, 1)
        count = 2 ** math.floor(math.log2(count) + 0.5)  # Shares out evenly among 2, 4, 8 ... threads.
        grain = TILE if TILE * work / self.n_rows < 4 * _MOST_WORK else TILE // 8
        return spans(self.n_rows, grain * math.ceil(self.n_rows / count / grain))


def split_by_gaps(X: Floats, weights: Floats | None) -> list[Part]:
    """Return the rows that have gaps, those with the same ones together, and then the complete rows."""
    index: Any = np.int32 if len(X) < 2**31 else np.int64  # Beside few columns, wider numbers would count.
    complete, n_complete, gapped, patterns = np.empty(len(X), index), 0, [], []
    for rows in spans(len(X), max(1, TASK_CELLS // 4 // X.shape[1])):
        missing = np.packbits(np.isnan(X[rows]), axis=1)
        has_gaps, numbers = missing.any(axis=1), np.arange(rows.start, rows.stop, dtype=index)
        gapped.append(numbers[has_gaps])
        patterns.append(missing[has_gaps])
        first, n_complete = n_complete, n_complete + len(numbers) - len(gapped[-1])
        complete[first:n_complete] = numbers[~has_gaps]
    parts = [
        Part(X, weights, np.concatenate(gapped)[np.lexsort(np.concatenate(patterns).T)], gapped=True),
        Part(X, weights, complete[:n_complete], gapped=False),
    ]
    return [part for part in parts if part.n_rows]


@cache
def row_work(K: int, d: int, full: bool) -> int:
    """Return roughly the multiply-adds of a pass, per row."""
    return K * (40 + (d * (d + 4) if full else 4 * d)) + 8 * d


@cache
def sums_shape(K: int, d: int, full: bool) -> tuple[int, int, int]:
    """Return the shape of the sums that a pass adds to."""
    return K, 2 + (_padded(d) if full else 1), _padded(d)


@cache
def gather_below(d: int, full: bool) -> int:
    """Return the number of rows in a tile below which visiting them alone is the faster way."""
    if d < BLOCK:
        return 0
    blocks = _padded(d) // BLOCK
    all_rows = TILE * (d * (d + 3) / 14 + d / 8 if full else d / 3.5)
    one_row = 10 + 4 * blocks + (4.6 * blocks * (blocks + 1) if full else 0)
    return int(all_rows / one_row)


def _padded(d: int) -> int:
    return -(-d // BLOCK) * BLOCK
