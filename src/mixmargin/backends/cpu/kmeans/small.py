"""k-means++ and Lloyd's steps on a small dense block, each in one compiled call.

On a few thousand rows a step takes microseconds, less than the Python around it, and a search takes a
hundred steps. Here there are no bounds and no threads: one row to a lane, in float64.
"""

from functools import cached_property

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.clustering import Solution, are_wide
from mixmargin.backends.cpu.kmeans.dense_transfers import padded, transfer_dense
from mixmargin.backends.cpu.kmeans.ledger import WORN_OUT
from mixmargin.backends.cpu.kmeans.transfers import MOST_SPAN
from mixmargin.backends.cpu.simd import (
    WIDE_BYTES,
    Vector,
    aligned_empty,
    bits,
    compiled,
    compiled_with,
    fma,
    inlined,
    item,
    keep_compact,
    load_wide,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
    total,
    where,
)

_LANES = WIDE_BYTES // 8
#: Keeps a call within some tens of milliseconds. The search that asked carries on from wherever this ends.
_MAX_STEPS = 200
#: The rows of the table that has a column per row, and those of the one that has a column per cluster.
_ROW_WEIGHT, _LABEL, _BEST, _GAP, _SPARE = range(5)
_WEIGHT, _ERROR, _UTILITY, _PEAK = range(4)


class SmallBlock:
    """Rows of positive weight, held both as they are and transposed in strips. One thread may use it."""

    def __init__(self, X: Floats, weights: Floats) -> None:
        self._X = np.require(X, np.float64, ["C", "W"])
        n_strips, d = -(-len(X) // _LANES), X.shape[1]
        self._strips = aligned_empty(n_strips * d * _LANES, self._X.dtype).reshape(n_strips, d, _LANES)
        whole = n_strips - 1
        self._strips[:whole] = X[: whole * _LANES].reshape(whole, _LANES, d).mT
        self._strips[whole] = X[-1, :, None]  # The lanes past the end repeat a row, and have no weight.
        self._strips[whole, :, : len(X) - whole * _LANES] = X[whole * _LANES :].T
        self._table = np.zeros((5, n_strips * _LANES))
        self._table[_ROW_WEIGHT, : len(X)] = weights

    def seed(self, draws: Floats) -> Floats:
        """Return the centres that `mixmargin.mixture.kmeans.seeding` makes of these draws."""
        chosen, distances = np.empty(draws.shape, np.intp), np.empty((draws.shape[1], self._table.shape[1]))
        _seed(self._X, self._strips, self._table, draws, distances, chosen)
        return self._X.take(chosen[:, 0], axis=0)

    def solve(self, centres: Floats, least_gain: float, max_steps: int) -> Solution:
        """Step until the distortion falls by at most `least_gain` of itself. An empty cluster stays put.

        Where the centres are wide, transfers take the place of the steps.
        """
        n, d = self._X.shape
        weights = self._table[_ROW_WEIGHT, :n]
        is_wide = are_wide(len(centres), d, n) and weights.max() <= MOST_SPAN * weights.min()
        centres, sums, pulls = centres.copy(), np.zeros((4, len(centres))), np.zeros(centres.shape)
        steps = 0 if is_wide else min(max_steps, _MAX_STEPS)
        _solve(self._X, self._strips, self._table, least_gain, steps, centres, sums, pulls)
        if is_wide:
            centres += pulls / np.where(sums[_WEIGHT] > 0, sums[_WEIGHT], 1)[:, None]
            labels = self._table[_LABEL, :n].astype(np.intp)
            return transfer_dense(self._padded, weights, labels, centres, max_steps)
        return Solution(centres, sums[_WEIGHT], sums[_ERROR], sums[_UTILITY])

    @cached_property
    def _padded(self) -> Floats:
        return padded(self._X)


@inlined
def _distances(strips: Floats, start: int, points: Floats, a: int, b: int) -> tuple[Vector, Vector]:
    """Return a strip's squared distances from two points, which share each load of the rows."""
    to_a = to_b = splat(load_wide(strips, 0), 0)
    for j in range(points.shape[1]):
        x = load_wide(strips, start * points.shape[1] + j * _LANES)
        from_a, from_b = x - item(points, (a, j)), x - item(points, (b, j))
        to_a, to_b = fma(from_a, from_a, to_a), fma(from_b, from_b, to_b)
    return to_a, to_b


@compiled
def _seed(
    X: Floats, strips: Floats, table: Floats, draws: Floats, distances: Floats, chosen: Integers
) -> None:
    """Fill each row of `chosen` with the numbers of that round's candidates, and its first with the best."""
    keep_compact()
    n, trials = len(X), draws.shape[1]
    for k in range(len(draws)):
        running = 0.0
        for row in range(n):
            running += table[_ROW_WEIGHT, row] * (table[_BEST, row] if k else 1.0)
            table[_SPARE, row] = running
        for trial in range(trials):
            low, high = 0, n - 1
            while low < high:
                middle = (low + high) >> 1
                beyond = item(table, (_SPARE, middle)) > draws[k, trial] * running
                low, high = (low, middle) if beyond else (middle + 1, high)
            chosen[k, trial] = low
        for start in range(0, n, _LANES):
            closest = load_wide(table, (_BEST, start))
            for a in range(0, trials if k else 1, 2):
                b = a + (a + 1 < trials)
                to_a, to_b = _distances(strips, start, X, item(chosen, (k, a)), item(chosen, (k, b)))
                store(distances, (a, start), minimum(to_a, closest) if k else to_a)
                store(distances, (b, start), minimum(to_b, closest) if k else to_b)
        best, least = 0, np.inf
        for trial in range(trials if k else 0):
            errors = splat(load_wide(table, 0), 0)
            for start in range(0, n, _LANES):
                errors = fma(load_wide(distances, (trial, start)), load_wide(table, start), errors)
            if total(errors) < least:
                best, least = trial, total(errors)
        chosen[k, 0] = item(chosen, (k, best))
        for start in range(0, n, _LANES):
            store(table, (_BEST, start), load_wide(distances, (best, start)))


@inlined
def _admit(squared: Vector, k: int, choice: Vector, best: Vector, second: Vector) -> tuple[Vector, ...]:
    """Return the nearest centre and the two least distances, with centre k among the candidates."""
    return where(squared < best, k, choice), minimum(squared, best), minimum(maximum(squared, best), second)


@inlined
def _enter(X: Floats, row: int, weight: float, centres: Floats, k: int, sums: Floats, pulls: Floats) -> None:
    """Add a row to cluster k or, with its weight negated, take it out."""
    cluster = np.uint64(k)
    sums[_WEIGHT, cluster] += weight
    for j in range(X.shape[1]):
        pulls[cluster, j] += weight * (item(X, (row, j)) - item(centres, (k, j)))


@inlined
def _assign(
    X: Floats, strips: Floats, table: Floats, centres: Floats, afresh: bool, sums: Floats, pulls: Floats
) -> float:
    """Label the rows, enter those that move or else all of them `afresh`, and return the distortion."""
    K = len(centres)
    errors = zero = splat(load_wide(strips, 0), 0)
    for start in range(0, len(X), _LANES):
        choice, best, second = zero, zero + np.inf, zero + np.inf
        for a in range(0, K, 2):
            b = a + (a + 1 < K)
            to_a, to_b = _distances(strips, start, centres, a, b)
            choice, best, second = _admit(to_a, a, choice, best, second)
            if b > a:
                choice, best, second = _admit(to_b, b, choice, best, second)
        weights = load_wide(table, (_ROW_WEIGHT, start))
        due = bits(weights > 0) & (-1 if afresh else ~bits(choice == load_wide(table, (_LABEL, start))))
        store(table, (_SPARE, 0), load_wide(table, (_LABEL, start)))
        store(table, (_LABEL, start), choice)
        store(table, (_BEST, start), best)
        store(table, (_GAP, start), second - best)
        errors = fma(weights, best, errors)
        while due:
            lane = lowest_bit(due)
            due &= due - 1
            row, weight = start + lane, item(table, (_ROW_WEIGHT, start + lane))
            _enter(X, row, weight, centres, int(item(table, (_LABEL, row))), sums, pulls)
            if not afresh:
                _enter(X, row, -weight, centres, int(item(table, (_SPARE, lane))), sums, pulls)
    return total(errors)


@compiled_with("ledger")
def _solve(
    X: Floats, strips: Floats, table: Floats, least_gain: float, max_steps: int,
    centres: Floats, sums: Floats, pulls: Floats,
) -> None:  # fmt: skip
    """Move `centres`, and fill in `sums`. A centre on its mean has no pull but from the rows that move."""
    (K, d), afresh, peak = centres.shape, True, 0.0
    while True:
        distortion = _assign(X, strips, table, centres, afresh, sums, pulls)
        peak = distortion if afresh else peak
        afresh, gain = distortion < WORN_OUT * peak, 0.0
        for k in range(K):
            weight = sums[_WEIGHT, k]
            sums[_PEAK, k] = weight if weight > sums[_PEAK, k] else sums[_PEAK, k]
            afresh |= weight < WORN_OUT * sums[_PEAK, k]
            for j in range(d if weight > 0 else 0):
                gain += pulls[k, j] * (1 / weight) * pulls[k, j]
        if not afresh and (max_steps == 0 or not gain > least_gain * distortion):
            break
        max_steps -= not afresh
        for k in range(K):
            inverse = 1 / sums[_WEIGHT, k] if sums[_WEIGHT, k] > 0 and not afresh else 0.0
            for j in range(d):
                centres[k, j] += pulls[k, j] * inverse
                pulls[k, j] = 0.0
            if afresh:
                sums[_WEIGHT, k] = sums[_PEAK, k] = 0.0
    for row in range(len(X)):
        label, weight = np.uint64(np.int64(table[_LABEL, row])), table[_ROW_WEIGHT, row]
        sums[_ERROR, label] += weight * table[_BEST, row]
        sums[_UTILITY, label] += weight * table[_GAP, row]
