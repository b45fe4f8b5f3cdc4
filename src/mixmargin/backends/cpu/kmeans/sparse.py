"""The sweep and the distances for CSR rows, at a cost that follows the stored entries.

A squared distance is |x|^2 - 2 x.c + |c|^2, in float64 with one centre to a lane. Where that sum
cancels, as it does beside a large offset, the differences are summed over all columns instead.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.cpu.kmeans.ledger import COUNT, ERROR, PULL, ROUNDING, WEIGHT, Ledger
from mixmargin.backends.cpu.simd import DOUBLES, compiled, fma, inlined, item, load, splat, store

#: A squared distance below this fraction of |x|^2 has lost too many digits.
_CANCELLED = 1e-4


def _operands(X: Matrix, points: Floats) -> tuple[Any, ...]:
    by_column = np.empty((points.shape[1], -(-len(points) // DOUBLES) * DOUBLES))
    by_column[:, : len(points)] = points.T
    by_column[:, len(points) :] = 0
    return X.data, X.indices, X.indptr, points, by_column, np.vecdot(points, points)


class SparseSweep:
    """See `ledger.Sweep`."""

    def __init__(self, X: Matrix, weights: Floats, n_clusters: int) -> None:
        self._X, self._weights, self._n_clusters = X, weights, n_clusters

    def aim(self, centres: Floats, origin: int) -> None:
        """Set the centres. An origin would fill the rows in, and is not used."""
        self._operands = _operands(self._X, centres)

    def run(self, start: int, stop: int, ledger: Ledger, tally: Floats) -> tuple[int, int]:
        """Sweep a range of rows. Threads may call this at once."""
        distances, inflows = np.empty(self._n_clusters + DOUBLES), np.zeros(self._n_clusters)
        return _sweep(self._operands, self._weights, start, stop, *ledger, tally, distances, inflows)


def sparse_distances(X: Matrix, points: Floats, out: Floats) -> Callable[[slice], None]:
    """Return the function that fills a span of the rows of `out`."""
    operands = _operands(X, points)
    return lambda span: _fill(operands, span.start, span.stop, np.empty(len(points) + DOUBLES), out)


@inlined
def _measure(operands: tuple[Any, ...], row: int, distances: Floats) -> None:
    """Set `distances` to the row's squared distance from each point."""
    values, columns, starts, points, by_column, point_norms = operands
    first, last = starts[row], starts[row + 1]
    norm = 0.0
    for k in range(0, len(points), DOUBLES):
        store(distances, k, splat(load(distances, 0), 0))
    for entry in range(first, last):
        value, column = np.float64(item(values, entry)), item(columns, entry)
        norm += value * value
        for k in range(0, len(points), DOUBLES):
            store(distances, k, fma(load(by_column, (column, k)), value, load(distances, k)))
    for k in range(len(points)):
        squared = norm - 2 * distances[k] + point_norms[k]
        if squared < _CANCELLED * norm:
            squared, entry = 0.0, first
            for j in range(points.shape[1]):
                offset = points[k, j]
                if entry < last and columns[entry] == j:
                    offset -= values[entry]
                    entry += 1
                squared += offset * offset
        distances[k] = squared


@compiled
def _fill(operands: tuple[Any, ...], start: int, stop: int, distances: Floats, out: Floats) -> None:
    for row in range(start, stop):
        _measure(operands, row, distances)
        for k in range(out.shape[1]):
            out[row, k] = distances[k]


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
    distances: Floats,
    inflows: Floats,
) -> tuple[int, int]:
    values, columns, starts, centres = operands[:4]
    n_expired = n_moved = 0
    for row in range(start, stop):
        previous = labels[row]
        if expiry[row] > drift[previous]:
            continue
        n_expired += 1
        _measure(operands, row, distances)
        label, best, second = 0, np.inf, np.inf
        for k in range(len(centres)):
            distance = distances[k]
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
            for k, sign in ((label, 1.0), (np.int64(previous), -1.0)):
                if k < len(centres):
                    tally[k, COUNT] += sign
                    inflows[k] += sign * weight
                    tally[k, ERROR] += sign * weight * distances[k]
                    for entry in range(starts[row], starts[row + 1]):
                        tally[k, PULL + item(columns, entry)] += sign * weight * item(values, entry)
    # The pulls were summed about zero, to touch the stored columns alone.
    for k in range(len(tally)):
        weight = inflows[k]
        tally[k, WEIGHT] += weight
        if weight != 0:
            for j in range(centres.shape[1]):
                tally[k, np.uint64(PULL + j)] -= weight * centres[k, j]
    return n_expired, n_moved
