"""The sweep and the distances for CSR rows, at a cost that follows the stored entries.

A squared distance is |x|^2 - 2 x.c + |c|^2, in float64 with one centre to a lane. Where that sum
cancels, as it does beside a large offset, the stored columns give their differences instead, and the
centre's other columns their squares: |c|^2 less the stored ones', in twice the precision.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.cpu.kmeans.distances import in_lanes
from mixmargin.backends.cpu.kmeans.ledger import COUNT, ERROR, PULL, ROUNDING, WEIGHT, Ledger
from mixmargin.backends.cpu.simd import DOUBLES, compiled, fma, inlined, item, load, splat, store

#: A squared distance below this fraction of |x|^2 has lost too many digits.
_CANCELLED = 1e-4
#: The rows of the scratch array, which has a column per centre. Two of them add up to |c|^2.
_DISTANCE, _NORM_HIGH, _NORM_LOW, _INFLOW = range(4)


def _scratch(n_points: int) -> Floats:
    return np.zeros((4, n_points + DOUBLES))


def _operands(X: Matrix, points: Floats) -> tuple[Any, ...]:
    return X.data, X.indices, X.indptr, points, in_lanes(points), np.vecdot(points, points)


class SparseSweep:
    """See `ledger.Sweep`."""

    def __init__(self, X: Matrix, weights: Floats, n_clusters: int) -> None:
        self._X, self._weights, self._n_clusters = X, weights, n_clusters

    def aim(self, centres: Floats, origin: int) -> None:
        """Set the centres. An origin would fill the rows in, and is not used."""
        self._operands = _operands(self._X, centres)

    def run(self, start: int, stop: int, ledger: Ledger, tally: Floats) -> tuple[int, int]:
        """Sweep a range of rows. Threads may call this at once."""
        scratch = _scratch(self._n_clusters)
        return _sweep(self._operands, self._weights, start, stop, *ledger, tally, scratch)


def sparse_distances(X: Matrix, points: Floats, out: Floats) -> Callable[[slice], None]:
    """Return the function that fills a span of the rows of `out`."""
    operands = _operands(X, points)
    return lambda span: _fill(operands, span.start, span.stop, _scratch(len(points)), out)


@inlined
def _measure(operands: tuple[Any, ...], row: int, scratch: Floats) -> None:
    """Store the row's squared distance from each point."""
    values, columns, starts, points, blocks, point_norms = operands
    first, last = starts[row], starts[row + 1]
    norm = 0.0
    for entry in range(first, last):
        norm += np.float64(item(values, entry)) ** 2
    for block in range(len(blocks)):
        products = splat(load(blocks, 0), 0)
        for entry in range(first, last):
            products = fma(load(blocks, (block, item(columns, entry), 0)), item(values, entry), products)
        store(scratch, (_DISTANCE, block * DOUBLES), fma(products, -2, norm))
    for k in range(len(points)):
        squared = scratch[_DISTANCE, k] + point_norms[k]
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
            squared += abs(high + low)
        scratch[_DISTANCE, k] = squared


@inlined
def _add_exactly(high: float, low: float, term: float) -> tuple[float, float]:
    """Add to `high`, and add what that rounds away to `low` (Knuth's two-sum)."""
    rounded = high + term
    absorbed = rounded - high
    return rounded, low + ((high - (rounded - absorbed)) + (term - absorbed))


@compiled
def _fill(operands: tuple[Any, ...], start: int, stop: int, scratch: Floats, out: Floats) -> None:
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
    values, columns, starts, centres = operands[:4]
    n_expired = n_moved = 0
    for row in range(start, stop):
        previous: Any = np.int64(labels[row])
        if expiry[row] > drift[previous]:
            continue
        n_expired += 1
        _measure(operands, row, scratch)
        label, best, second = 0, np.inf, np.inf
        for k in range(len(centres)):
            distance = scratch[_DISTANCE, k]
            farther = distance if distance > best else best
            second = farther if farther < second else second
            label = k if distance < best else label
            best = distance if distance < best else best
        labels[row] = label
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
    for k in range(len(tally)):
        weight = scratch[_INFLOW, k]
        tally[k, WEIGHT] += weight
        if weight != 0:
            for j in range(centres.shape[1]):
                tally[k, np.uint64(PULL + j)] -= weight * centres[k, j]
    return n_expired, n_moved
