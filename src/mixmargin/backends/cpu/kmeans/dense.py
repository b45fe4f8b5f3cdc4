"""The sweep over dense rows: float32 finds the nearest centre, and float64 settles every doubt.

Expired rows are gathered into a tile, one row to a lane, less an origin and times a scale. Against
it each centre c gets the score |c|^2 / 2 - x.c, and D = |x|^2 + 2 score estimates the squared distance
r^2. With g = (d + 8) 2^-24 rounding errs by at most g (|x| + |c|)^2, and as |c| <= |x| + r,

    (D - 6 g |x|^2) / (1 + 3 g)  <=  r^2  <=  (D + 6 g |x|^2) / (1 - 3 g).

Where these bounds do not part the two best centres, the centres that they leave in the running are
compared by their differences in float64. So labels are exact, at the speed of float32.
"""

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.kmeans.ledger import COUNT, ERROR, PULL, ROUNDING, WEIGHT, Ledger, Sweep
from mixmargin.backends.cpu.simd import (
    BLOCK,
    DOUBLES,
    WIDE_BYTES,
    compiled,
    fma,
    inlined,
    item,
    load,
    load_doubles,
    load_wide,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    total,
    transpose_block,
    where,
)

_LANES = WIDE_BYTES // 4
#: Centres scored at once: six wide sums fill the registers.
_GROUP = 6
#: Covers what underflow in float32 can lose, now that the centres are scaled to at most 1.
_UNDERFLOW = 1e-36
#: The rows of the scratch array that follow the tile's d columns; the scores come last.
_CHOICE, _GAP, _UPPER, _LIMIT, _SCORES = range(5)


def dense_sweep(X: Floats, weights: Floats, centres: Floats, origin: Floats) -> Sweep:
    """Return the sweep for these centres. It is fastest if `origin` lies among most of the rows."""
    n_clusters, n_columns = centres.shape
    offsets = centres - origin
    reach = np.abs(offsets).max()
    scale = 1 / float(reach) if reach > 1e-300 else 1.0
    scaled = np.zeros((-(-n_clusters // _GROUP) * _GROUP, n_columns), np.float32)
    np.multiply(offsets, -scale, out=scaled[:n_clusters], casting="same_kind")
    halves = np.vecdot(scaled, scaled) / 2
    halves[n_clusters:] = np.inf

    def sweep(span: slice, ledger: Ledger, changes: Floats) -> tuple[int, int]:
        scratch = np.empty((n_columns + _SCORES + len(scaled) + 1, _LANES), np.float32)
        start = -scratch.__array_interface__["data"][0] % 64 // 4  # Of a cache line.
        scratch = scratch.ravel()[start : start - _LANES].reshape(-1, _LANES)
        rows = np.empty(_LANES, np.intp)
        probes = (centres, origin, scale, scaled, halves)
        return _sweep(X, weights, span.start, span.stop, *probes, *ledger, changes, rows, scratch)

    return sweep


@compiled
def _sweep(
    X: Floats,
    weights: Floats,
    start: int,
    stop: int,
    centres: Floats,
    origin: Floats,
    scale: float,
    scaled: Floats,
    halves: Floats,
    labels: Integers,
    expiry: Floats,
    drift: Floats,
    errors: Floats,
    changes: Floats,
    rows: Integers,
    scratch: Floats,
) -> tuple[int, int]:
    d = X.shape[1]
    n_expired = n_moved = 0
    while start < stop:
        count = 0
        while start < stop and count < _LANES:  # No branch on the outcome, which is unpredictable.
            rows[np.uint64(count)] = start
            count += not item(expiry, start) > item(drift, item(labels, start))
            start += 1
        if count == 0:
            break
        n_expired += count
        for lane in range(count, _LANES):
            rows[lane] = rows[0]
        _gather(X, rows, origin, scale, scratch)
        _rank(scaled, halves, scratch)

        for lane in range(count):
            row = np.uint64(item(rows, lane))
            label = np.int64(item(scratch, (d + _CHOICE, lane)))
            gap = item(scratch, (d + _GAP, lane)) * (1 / scale)
            if not gap > 0:
                label, gap = _settle_doubt(X, row, centres, scale, scratch, lane)
            expiry[row] = item(drift, label) + gap
            if len(errors):
                errors[row] = _squared_distance(X, row, centres, label)
            previous = item(labels, row)
            if label != previous:
                labels[row] = label
                weight = item(weights, row) if len(weights) else 1.0
                if len(changes) and weight > 0:
                    n_moved += 1
                    _enter(X, row, weight, centres, label, changes)
                    if previous < len(centres):
                        _enter(X, row, -weight, centres, np.int64(previous), changes)
    return n_expired, n_moved


@inlined
def _gather(X: Floats, rows: Integers, origin: Floats, scale: float, tile: Floats) -> None:
    d = X.shape[1]
    if d < BLOCK:
        for j in range(d):
            for lane in range(_LANES):
                tile[j, lane] = (item(X, (item(rows, lane), j)) - item(origin, j)) * scale
    else:
        for lane in range(0, _LANES, BLOCK):
            for j in range(0, d, BLOCK):
                # The last block overlaps the one before it.
                transpose_block(X, rows, lane, j if j + BLOCK <= d else d - BLOCK, origin, scale, tile)


@inlined
def _rank(scaled: Floats, halves: Floats, scratch: Floats) -> None:
    """Score the tile; store each lane's best centre, its gap, and what `_settle_doubt` needs."""
    d = scaled.shape[1]
    norm = splat(load_wide(scratch, 0), 0)
    for k in range(0, len(scaled), _GROUP):
        s0, s1, s2 = (
            splat(norm, item(halves, k)),
            splat(norm, item(halves, k + 1)),
            splat(norm, item(halves, k + 2)),
        )
        s3, s4, s5 = (
            splat(norm, item(halves, k + 3)),
            splat(norm, item(halves, k + 4)),
            splat(norm, item(halves, k + 5)),
        )
        for j in range(d):
            x = load_wide(scratch, j * _LANES)
            s0 = fma(x, item(scaled, (k, j)), s0)
            s1 = fma(x, item(scaled, (k + 1, j)), s1)
            s2 = fma(x, item(scaled, (k + 2, j)), s2)
            s3 = fma(x, item(scaled, (k + 3, j)), s3)
            s4 = fma(x, item(scaled, (k + 4, j)), s4)
            s5 = fma(x, item(scaled, (k + 5, j)), s5)
        at = (d + _SCORES + k) * _LANES
        store(scratch, at, s0)
        store(scratch, at + _LANES, s1)
        store(scratch, at + 2 * _LANES, s2)
        store(scratch, at + 3 * _LANES, s3)
        store(scratch, at + 4 * _LANES, s4)
        store(scratch, at + 5 * _LANES, s5)

    choice, best, second = norm, norm + np.inf, norm + np.inf
    for k in range(len(scaled)):
        score = load_wide(scratch, (d + _SCORES + k) * _LANES)
        choice = where(score < best, np.float32(k), choice)
        second = minimum(maximum(score, best), second)
        best = minimum(score, best)
    for j in range(d):
        x = load_wide(scratch, j * _LANES)
        norm = fma(x, x, norm)

    # A row that overflows gets a NaN gap and no finite limit, and so is settled in float64.
    g = (d + 8) * 2.0**-24
    rounding = fma(norm, 6 * g, _UNDERFLOW)
    upper = (fma(best, 2, norm) + rounding) * (1 / (1 - 3 * g) if 3 * g < 1 else np.inf)
    lower = (fma(second, 2, norm) - rounding) * (1 / (1 + 3 * g))
    store(scratch, (d + _CHOICE) * _LANES, choice)
    store(scratch, (d + _GAP) * _LANES, sqrt(lower) - sqrt(upper))
    store(scratch, (d + _UPPER) * _LANES, upper)
    store(scratch, (d + _LIMIT) * _LANES, (fma(upper, 1 + 3 * g, rounding) - norm) * 0.5)


@inlined
def _settle_doubt(
    X: Floats, row: int, centres: Floats, scale: float, scratch: Floats, lane: int
) -> tuple[int, float]:
    """Return a row's nearest centre and its gap, from the centres that its scores do not rule out."""
    d = X.shape[1]
    label, best, second = 0, np.inf, np.inf
    for k in range(len(centres)):
        if item(scratch, (d + _SCORES + k, lane)) > item(scratch, (d + _LIMIT, lane)):
            squared = item(scratch, (d + _UPPER, lane)) / scale / scale  # At least this.
        else:
            squared = _squared_distance(X, row, centres, k)
            if squared < best:
                label, best, squared = k, squared, best
        if squared < second:
            second = squared
    return label, np.sqrt(second) * (1 - ROUNDING) - np.sqrt(best)


@inlined
def _squared_distance(X: Floats, row: int, centres: Floats, k: int) -> float:
    d = X.shape[1]
    whole, squared = d - d % DOUBLES, 0.0
    if whole:
        squares = splat(load(centres, 0), 0)
        for j in range(0, whole, DOUBLES):
            offset = load_doubles(X, row, j) - load(centres, (k, j))
            squares = fma(offset, offset, squares)
        squared = total(squares)
    for j in range(whole, d):
        squared += (item(X, (row, j)) - item(centres, (k, j))) ** 2
    return squared


@inlined
def _enter(X: Floats, row: int, weight: float, centres: Floats, k: int, tally: Floats) -> None:
    """Add a row to cluster k's tally or, with its weight negated, take it out."""
    d = X.shape[1]
    whole = d - d % DOUBLES
    for j in range(0, whole, DOUBLES):
        offset = load_doubles(X, row, j) - load(centres, (k, j))
        store(tally, (k, PULL + j), fma(offset, weight, load(tally, (k, PULL + j))))
    cluster = np.uint64(k)
    for j in range(whole, d):
        tally[cluster, np.uint64(PULL + j)] += weight * (item(X, (row, j)) - item(centres, (k, j)))
    tally[cluster, COUNT] += 1 if weight > 0 else -1
    tally[cluster, WEIGHT] += weight
    tally[cluster, ERROR] += weight * _squared_distance(X, row, centres, k)
