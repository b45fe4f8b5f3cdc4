"""What a run of rows that miss the same cells has in common. See `gaps`.

``runs[r]`` holds where run r starts: its row in the tile, its list of columns in `missing`, and its
factor in ``G[k]``. The next run's start is its end. For c missing columns the factor is R^-T, c x c.
"""

import math

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.mixture.densities import STRIP
from mixmargin.backends.cpu.mixture.sums import NEGLIGIBLE
from mixmargin.backends.cpu.simd import (
    DOUBLES,
    fma,
    inlined,
    item,
    keep_compact,
    lane_numbers,
    load,
    splat,
    store,
    total,
    where,
)
from mixmargin.backends.moments import LOG_2PI

ROW, _MISSING, _FACTOR = range(3)


@inlined
def list_runs(X: Floats, start: int, length: int, runs: Integers, missing: Integers) -> int:
    """List the runs among `length` rows, for as long as their factors fit in ``len(missing)``. Count them."""
    keep_compact()
    n_runs = listed = factors = 0
    for row in range(start, start + length):
        count, same = 0, row > start
        for j in range(X.shape[1]):
            x, before = item(X, (row, j)), item(X, (row - (row > start), j))
            count += x != x
            same &= (x != x) == (before != before)
        if same:
            continue
        if factors + count * count > len(missing):
            length = row - start
            break
        runs[n_runs, ROW], runs[n_runs, _MISSING], runs[n_runs, _FACTOR] = row - start, listed, factors
        n_runs, factors = n_runs + 1, factors + count * count
        for j in range(X.shape[1]):
            if item(X, (row, j)) != item(X, (row, j)):
                missing[listed] = j
                listed += 1
    runs[n_runs, ROW], runs[n_runs, _MISSING] = length, listed
    return n_runs


@inlined
def _extent(runs: Integers, run: int) -> tuple[int, int, int]:
    """Return where a run's missing columns are listed, their number, and where its factor is."""
    first = item(runs, (run, _MISSING))
    return first, item(runs, (run + 1, _MISSING)) - first, item(runs, (run, _FACTOR))


@inlined
def _dot(Q: Floats, a: int, b: int) -> float:
    product = splat(load(Q, 0), 0.0)
    for j in range(0, Q.shape[1], DOUBLES):
        product = fma(load(Q, (a, j)), load(Q, (b, j)), product)
    return total(product)


@inlined
def factor_missing(
    W: Floats, k: int, runs: Integers, run: int, missing: Integers, Q: Floats, G: Floats
) -> float:
    """Orthonormalise W's missing columns into the rows of Q. Return twice the fall in the log peak."""
    keep_compact()
    first, count, factor = _extent(runs, run)
    fall, product = -count * LOG_2PI, 1.0
    for a in range(count):
        for i in range(W.shape[1]):
            Q[a, i] = item(W, (k, i, item(missing, first + a)))
    for a in range(count):
        row = factor + a * count
        for e in range(a + 1):
            G[k, np.uint64(row + e)] = e == a
        for b in range(a):
            overlap = _dot(Q, a, b)
            for j in range(0, Q.shape[1], DOUBLES):
                store(Q, (a, j), fma(load(Q, (b, j)), -overlap, load(Q, (a, j))))
            for e in range(b + 1):
                G[k, np.uint64(row + e)] -= overlap * item(G, (k, factor + b * count + e))
        length = math.sqrt(_dot(Q, a, a))
        for j in range(0, Q.shape[1], DOUBLES):
            store(Q, (a, j), load(Q, (a, j)) * (1 / length))
        for e in range(a + 1):
            G[k, np.uint64(row + e)] *= 1 / length
        product *= length
        if a == count - 1 or not 1e-100 < product < 1e100:
            fall, product = fall + 2 * math.log(product), 1.0
    return fall


@inlined
def project(
    runs: Integers, run: int, missing: Integers, Q: Floats, G: Floats, k: int, lane: int, stop: int,
    white: Floats, Y: Floats,
) -> None:  # fmt: skip
    """For the rows from `lane` to `stop`, take Q out of their strip of W y, and fill in the tile of y."""
    keep_compact()
    first, count, factor = _extent(runs, run)
    numbers = lane_numbers(load(Y, 0))
    for at in range(lane - lane % DOUBLES, stop, DOUBLES):
        inside, place = (numbers >= lane - at) & (numbers < stop - at), at % STRIP
        for a in range(count):
            # W is lower triangular, so Q begins at the first missing column.
            overlap, top = splat(numbers, 0.0), item(missing, first)
            for j in range(top, Y.shape[1]):
                overlap = fma(load(white, (0, j, place)), item(Q, (a, j)), overlap)
            overlap = where(inside, -overlap, 0.0)
            for j in range(top, Y.shape[1]):
                store(white, (0, j, place), fma(overlap, item(Q, (a, j)), load(white, (0, j, place))))
            for b in range(a + 1):
                cell = 0, item(missing, first + b), at
                store(Y, cell, fma(overlap, item(G, (k, factor + a * count + b)), load(Y, cell)))


@inlined
def add_uncertainty(
    runs: Integers, run: int, missing: Integers, G: Floats, shares: Floats, k: int, sums: Floats
) -> None:
    """Add the conditional covariance of a run's missing cells to component k's second moments."""
    keep_compact()
    first, count, factor = _extent(runs, run)
    full, mass = sums.shape[1] > 3, 0.0
    for row in range(item(runs, (run, ROW)), item(runs, (run + 1, ROW))):
        mass += item(shares, (k, row))
    for a in range(count if mass > NEGLIGIBLE * sums[k, 0, 0] else 0):
        for b in range(0 if full else a, a + 1):
            covariance = 0.0
            for e in range(factor + a * count, factor + count * count, count):
                covariance += item(G, (k, e + a)) * item(G, (k, e + b))
            i, j = 2 + item(missing, first + a) * full, item(missing, first + b)
            sums[k, np.uint64(i), np.uint64(j)] += mass * covariance
