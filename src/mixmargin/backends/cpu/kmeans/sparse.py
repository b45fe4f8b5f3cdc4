"""The sweep and the distances for CSR rows, at a cost that follows the stored entries.

A squared distance is |x|^2 - 2 x.c + |c|^2, in float64 with one centre to a lane. Where that sum
cancels, as it does beside a large offset, the differences are summed over all columns instead.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers, Matrix
from mixmargin.backends.cpu.kmeans.distances import in_lanes
from mixmargin.backends.cpu.kmeans.ledger import COUNT, ERROR, PULL, ROUNDING, WEIGHT, Ledger, Sweep
from mixmargin.backends.cpu.simd import DOUBLES, compiled, fma, inlined, item, load, splat, store

#: A squared distance below this fraction of |x|^2 has lost too many digits.
_CANCELLED = 1e-4


def _operands(X: Matrix, points: Floats) -> tuple[Any, ...]:
    return X.data, X.indices, X.indptr, points, in_lanes(points), np.vecdot(points, points)


def sparse_sweep(X: Matrix, weights: Floats, centres: Floats, origin: Floats) -> Sweep:
    """Return the sweep for these centres. An origin would fill the rows in, and is not used."""
    operands = _operands(X, centres)

    def sweep(span: slice, ledger: Ledger, changes: Floats) -> tuple[int, int]:
        scratch = np.empty(len(centres) + DOUBLES)
        return _sweep(operands, weights, span.start, span.stop, *ledger, changes, scratch)

    return sweep


def sparse_distances(X: Matrix, points: Floats, out: Floats) -> Callable[[slice], None]:
    """Return the function that fills a span of the rows of `out`."""
    operands = _operands(X, points)
    return lambda span: _fill(operands, span.start, span.stop, np.empty(len(points) + DOUBLES), out)


@inlined
def _measure(operands: tuple[Any, ...], row: int, distances: Floats) -> None:
    """Set `distances` to the row's squared distance from each point."""
    values, columns, starts, points, blocks, point_norms = operands
    first, last = starts[row], starts[row + 1]
    norm = 0.0
    for entry in range(first, last):
        norm += np.float64(item(values, entry)) ** 2
    for block in range(len(blocks)):
        products = splat(load(blocks, 0), 0)
        for entry in range(first, last):
            products = fma(load(blocks, (block, item(columns, entry), 0)), item(values, entry), products)
        store(distances, block * DOUBLES, fma(products, -2, norm))
    for k in range(len(points)):
        squared = distances[k] + point_norms[k]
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
    changes: Floats,
    distances: Floats,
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
        if label != previous and len(changes) and weight > 0:
            n_moved += 1
            for k, sign in ((label, 1.0), (np.int64(previous), -1.0)):
                if k < len(centres):
                    changes[k, COUNT] += sign
                    changes[k, WEIGHT] += sign * weight
                    changes[k, ERROR] += sign * weight * distances[k]
                    for entry in range(starts[row], starts[row + 1]):
                        changes[k, PULL + item(columns, entry)] += sign * weight * item(values, entry)
    # The pulls were summed about zero, to touch the stored columns alone.
    for k in range(len(changes)):
        weight = changes[k, WEIGHT]
        if weight != 0:
            for j in range(centres.shape[1]):
                changes[k, PULL + j] -= weight * centres[k, j]
    return n_expired, n_moved
