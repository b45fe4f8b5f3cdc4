"""The sweep and the distances for CSR rows, at a cost that follows the stored entries.

A squared distance is |x|^2 - 2 x.c + |c|^2, in float64 with one centre to a lane. Where that sum
cancels, as it does beside a large offset, the stored columns give their differences instead, and the
centre's other columns their squares: |c|^2 less the stored ones', in twice the precision.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.cpu.kmeans.ledger import COUNT, ERROR, NO_VALUES, PULL, ROUNDING, WEIGHT, Ledger
from mixmargin.backends.cpu.simd import (
    BLOCK,
    DOUBLES,
    WIDE_BYTES,
    Vector,
    aligned_empty,
    bits,
    compiled,
    fma,
    inlined,
    item,
    keep_compact,
    lane_numbers,
    load,
    load_wide,
    lowest_bit,
    minimum,
    smallest,
    splat,
    store,
    transpose_doubles,
    where,
)

_LANES = WIDE_BYTES // 8
#: A squared distance below this fraction of |x|^2 has lost too many digits.
_CANCELLED = 1e-4
#: The rows of the scratch array, which has a column per centre. Two of them add up to |c|^2.
_DISTANCE, _NORM_HIGH, _NORM_LOW, _INFLOW = range(4)


def _scratch(n_points: int) -> Floats:
    return blank_lanes(4, n_points + _LANES)[0]


def blank_lanes(d: int, n_points: int) -> Floats:
    """Return zeros with a row per column and a lane per point, and rows for a wide vector to reach into."""
    width = -(-n_points // BLOCK) * BLOCK
    lanes = aligned_empty((d + _LANES // BLOCK) * width, NO_VALUES.dtype).reshape(1, -1, width)
    lanes.fill(0)
    return lanes


class _Points:
    """Dense points, held also as a row per column with one point to a lane, and their squared norms."""

    def __init__(self, X: Matrix, n_points: int) -> None:
        self._X, self._lanes = X, blank_lanes(X.shape[1], n_points)
        self._norms = np.full(n_points + _LANES, np.inf)

    def operands(self, points: Floats) -> tuple[Any, ...]:
        transpose(points, self._lanes)
        np.vecdot(points, points, out=self._norms[: len(points)])
        return self._X.data, self._X.indices, self._X.indptr, points, self._lanes, self._norms


class SparseSweep:
    """See `ledger.Sweep`."""

    def __init__(self, X: Matrix, weights: Floats, n_clusters: int) -> None:
        self._points, self._weights, self._n_clusters = _Points(X, n_clusters), weights, n_clusters

    def aim(self, centres: Floats, origin: int, churn: float | None) -> None:
        """Set the centres. An origin would fill the rows in, and is not used."""
        self._operands = self._points.operands(centres)

    def run(self, start: int, stop: int, ledger: Ledger, tally: Floats) -> tuple[int, int]:
        """Sweep a range of rows. Threads may call this at once."""
        scratch = _scratch(self._n_clusters)
        return _sweep(self._operands, self._weights, start, stop, *ledger, tally, scratch)


def sparse_distances(X: Matrix, points: Floats, out: Floats) -> Callable[[slice], None]:
    """Return the function that fills a span of the rows of `out`."""
    operands = _Points(X, len(points)).operands(points)
    return lambda span: _fill(operands, span.start, span.stop, _scratch(len(points)), out)


@compiled
def transpose(points: Floats, lanes: Floats) -> None:
    """Copy each point into its lane."""
    K, d = points.shape
    blocked = d - d % BLOCK if K >= BLOCK else 0
    for j in range(0, blocked, BLOCK):
        for k in range(0, K, BLOCK):
            first = k if k + BLOCK <= K else K - BLOCK  # The last block overlaps the one before it.
            transpose_doubles(points, first, j, lanes, 0, first)
    for j in range(blocked, d):
        for k in range(K):
            lanes[0, np.uint64(j), k] = item(points, (k, j))


@inlined
def multiply(
    values: Floats, columns: Integers, first: int, last: int, lanes: Floats, k: int
) -> tuple[Vector, float]:
    """Return a row's products with the points from k on, and with itself."""
    keep_compact()
    products, norm = splat(load_wide(lanes, 0), 0), 0.0
    for entry in range(first, last):
        value = np.float64(item(values, entry))
        products = fma(load_wide(lanes, (0, item(columns, entry), k)), value, products)
        norm += value * value
    return products, norm


@inlined
def _measure(operands: tuple[Any, ...], row: int, scratch: Floats) -> float:
    """Store the row's squared distance from each point, and return the least."""
    keep_compact()
    values, columns, starts, points, lanes, point_norms = operands
    first, last, norm = item(starts, row), item(starts, row + 1), 0.0
    least = splat(load_wide(scratch, 0), np.inf)
    for k in range(0, len(points), _LANES):
        products, norm = multiply(values, columns, first, last, lanes, k)
        distances = fma(products, -2, norm) + load_wide(point_norms, k)
        store(scratch, (_DISTANCE, k), distances)
        least = minimum(distances, least)
    best = smallest(least)
    if not best < _CANCELLED * norm:
        return best
    best = np.inf
    for k in range(len(points)):
        squared = scratch[_DISTANCE, k]
        if squared < _CANCELLED * norm:
            if scratch[_NORM_HIGH, k] == 0:
                high = low = 0.0
                for j in range(points.shape[1]):
                    high, low = _add_exactly(high, low, points[k, j] ** 2)
                scratch[_NORM_HIGH, k], scratch[_NORM_LOW, k] = high, low
            squared, high, low = 0.0, scratch[_NORM_HIGH, k], scratch[_NORM_LOW, k]
            for entry in range(first, last):
                coordinate = points[k, columns[entry]]
                squared += (coordinate - values[entry]) ** 2
                high, low = _add_exactly(high, low, -(coordinate**2))
            scratch[_DISTANCE, k] = squared = squared + abs(high + low)
        best = squared if squared < best else best
    return best


@inlined
def first_at(scratch: Floats, n_points: int, distance: float) -> int:
    """Return the first point at this distance."""
    keep_compact()
    for k in range(0, n_points, DOUBLES):
        lanes = bits(load(scratch, (_DISTANCE, k)) == distance)
        if lanes:
            return k + lowest_bit(lanes) if k + lowest_bit(lanes) < n_points else 0
    return 0


@inlined
def least_but(scratch: Floats, n_points: int, label: int) -> float:
    """Return the least distance of all points but one."""
    keep_compact()
    numbers = lane_numbers(load(scratch, 0))
    others = splat(numbers, np.inf)
    for k in range(0, n_points, DOUBLES):
        others = minimum(where(numbers == label - k, np.inf, load(scratch, (_DISTANCE, k))), others)
    return smallest(others)


@inlined
def _add_exactly(high: float, low: float, term: float) -> tuple[float, float]:
    """Add to `high`, and add what that rounds away to `low` (Knuth's two-sum)."""
    rounded = high + term
    absorbed = rounded - high
    return rounded, low + ((high - (rounded - absorbed)) + (term - absorbed))


@compiled
def _fill(operands: tuple[Any, ...], start: int, stop: int, scratch: Floats, out: Floats) -> None:
    keep_compact()
    for row in range(start, stop):
        _measure(operands, row, scratch)
        for k in range(out.shape[1]):
            out[row, k] = scratch[_DISTANCE, k]


@compiled
def _sweep(
    operands: tuple[Any, ...],
    weights: Floats,
    start: int,
    stop: int,
    labels: Integers,
    expiry: Floats,
    drift: Floats,
    errors: Floats,
    tally: Floats,
    scratch: Floats,
) -> tuple[int, int]:
    keep_compact()
    values, columns, starts, centres = operands[:4]
    n_expired = n_moved = 0
    for row in range(start, stop):
        if len(expiry) and item(expiry, row) > item(drift, item(labels, row)):
            continue
        n_expired += 1
        best, previous = _measure(operands, row, scratch), np.int64(item(labels, row))
        labels[np.uint64(row)] = label = first_at(scratch, len(centres), best)
        if len(expiry) == 0:
            continue
        second = least_but(scratch, len(centres), label)
        expiry[row] = drift[label] + np.sqrt(second) * (1 - ROUNDING) - np.sqrt(best)
        if len(errors):
            errors[row] = best
        weight = weights[row] if len(weights) else 1.0
        if label != previous and len(tally) and weight > 0:
            n_moved += 1
            for k, sign in ((label, 1.0), (previous, -1.0)):
                if k < len(centres):
                    tally[k, COUNT] += sign
                    scratch[_INFLOW, k] += sign * weight
                    tally[k, ERROR] += sign * weight * scratch[_DISTANCE, k]
                    for entry in range(starts[row], starts[row + 1]):
                        tally[k, PULL + item(columns, entry)] += sign * weight * item(values, entry)
    # The pulls were summed about zero, to touch the stored columns alone.
    whole = centres.shape[1] - centres.shape[1] % DOUBLES
    for k in range(len(tally)):
        weight = scratch[_INFLOW, k]
        tally[k, WEIGHT] += weight
        if weight != 0:
            for j in range(0, whole, DOUBLES):
                store(tally, (k, PULL + j), fma(load(centres, (k, j)), -weight, load(tally, (k, PULL + j))))
            for j in range(whole, centres.shape[1]):
                tally[k, np.uint64(PULL + j)] -= weight * centres[k, j]
    return n_expired, n_moved
