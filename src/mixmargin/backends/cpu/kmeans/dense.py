"""The sweep over dense rows: float32 finds the nearest centre, and float64 settles every doubt.

Expired rows are gathered into a tile, one row to a lane, less an origin and times a scale. Against
it each centre c gets the score |c|^2 / 2 - x.c, and D = |x|^2 + 2 score estimates the squared distance
r^2. With g = (d + 8) 2^-24 rounding errs by at most g (|x| + |c|)^2, and as |c| <= |x| + r,

    (D - 6 g |x|^2) / (1 + 3 g)  <=  r^2  <=  (D + 6 g |x|^2) / (1 - 3 g).

Where these bounds do not part the two best centres, the centres that they leave in the running are
compared by their differences in float64. So labels are exact, at the speed of float32.
"""

from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.kmeans.ledger import COUNT, ERROR, PULL, ROUNDING, WEIGHT, Ledger
from mixmargin.backends.cpu.simd import (
    BLOCK,
    DOUBLES,
    WIDE_BYTES,
    aligned_empty,
    compiled,
    fma,
    inlined,
    item,
    load,
    load_doubles,
    load_wide,
    maximum,
    minimum,
    prefetch,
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
_CHOICE, _GAP, _LIMIT, _SCORES = range(4)


class DenseSweep:
    """See `ledger.Sweep`."""

    def __init__(self, X: Floats, weights: Floats, n_clusters: int) -> None:
        self._X, self._weights = X, weights
        padded = -(-n_clusters // _GROUP) * _GROUP
        self._scaled = np.zeros((padded, X.shape[1]), np.float32)
        self._halves = np.zeros(padded, np.float32)
        self._scratch_rows = X.shape[1] + _SCORES + padded
        self._idle: list[tuple[Integers, Floats]] = []

    def aim(self, centres: Floats, origin: int) -> None:
        """Set the centres."""
        scale = _scale_centres(centres, origin, self._scaled, self._halves)
        self._probes: tuple[Any, ...] = centres, centres[origin], scale, self._scaled, self._halves

    def run(self, start: int, stop: int, ledger: Ledger, tally: Floats) -> tuple[int, int]:
        """Sweep a range of rows. Threads may call this at once."""
        try:
            workspace = self._idle.pop()
        except IndexError:
            scratch = aligned_empty(self._scratch_rows * _LANES, self._scaled.dtype)
            workspace = np.zeros(2 * _LANES, np.intp), scratch.reshape(-1, _LANES)
        operands: tuple[Any, ...] = (*self._probes, *ledger, tally, *workspace)
        counts = _sweep(self._X, self._weights, start, stop, *operands)
        self._idle.append(workspace)
        return counts


@compiled
def _scale_centres(centres: Floats, origin: int, scaled: Floats, halves: Floats) -> float:
    """Set `scaled` to minus the centres about the origin, within [-1, 1], and `halves` to |c|^2 / 2."""
    reach = 1e-100
    for k in range(len(centres)):
        for j in range(centres.shape[1]):
            if abs(centres[k, j] - item(centres, (origin, j))) > reach:
                reach = 2 * abs(centres[k, j] - item(centres, (origin, j)))
    scale = 1 / reach if reach > 1e-100 else 1.0
    for k in range(len(centres)):
        for j in range(centres.shape[1]):
            scaled[k, j] = (item(centres, (origin, j)) - centres[k, j]) * scale
        halves[k] = _squared_distance(centres, origin, centres, k) * scale * scale / 2
    return scale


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
    tally: Floats,
    rows: Integers,
    scratch: Floats,
) -> tuple[int, int]:
    d = X.shape[1]
    n_expired = n_moved = 0
    # The rows of this tile and of the next, which are on their way from memory meanwhile.
    waiting = 0
    while start < stop or waiting:
        count, waiting = waiting, 0
        for lane in range(_LANES):
            rows[lane] = item(rows, _LANES + (lane if lane < count else 0))
        while start < stop and waiting < _LANES:  # No branch on the outcome, which is unpredictable.
            rows[np.uint64(_LANES + waiting)] = start
            waiting += not item(expiry, start) > item(drift, item(labels, start))
            start += 1
        if count == 0:
            continue
        n_expired += count
        _gather(X, rows, origin, scale, len(scaled) // _GROUP * BLOCK, scratch)
        _score(X, rows, scaled, halves, scratch)
        _rank(d, len(centres), scratch)

        for lane in range(count):
            row: Any = np.uint64(item(rows, lane))
            label = int(item(scratch, (d + _CHOICE, lane)))
            gap = item(scratch, (d + _GAP, lane)) * (1 / scale)
            if not gap > 0 or len(errors):  # In doubt, or wanted exactly.
                label, gap, error = _rank_exactly(X, row, centres, scratch, lane)
                if len(errors):
                    errors[row] = error
            expiry[row] = item(drift, label) + gap
            previous: Any = np.int64(item(labels, row))
            if label != previous:
                labels[row] = label
                weight = item(weights, row) if len(weights) else 1.0
                if len(tally) and weight > 0:
                    n_moved += 1
                    _enter(X, row, weight, centres, label, tally)
                    if previous < len(centres):
                        _enter(X, row, -weight, centres, previous, tally)
    return n_expired, n_moved


@inlined
def _gather(X: Floats, rows: Integers, origin: Floats, scale: float, covered: int, tile: Floats) -> None:
    """Fill the tile, and prefetch the next one's rows beyond those that `_score` has `covered`."""
    d = X.shape[1]
    if d < BLOCK:
        for lane in range(_LANES):
            prefetch(X, item(rows, _LANES + lane), 0)
        for j in range(d):
            offset = item(origin, j)
            for lane in range(_LANES):
                tile[j, lane] = (item(X, (item(rows, lane), j)) - offset) * scale
    else:
        for lane in range(0, _LANES, BLOCK):
            for j in range(0, d, BLOCK):
                column = j if j + BLOCK <= d else d - BLOCK  # The last block overlaps the one before it.
                transpose_block(X, rows, lane, column, origin, scale, tile)
                if lane >= covered:
                    for ahead in range(BLOCK):
                        prefetch(X, item(rows, _LANES + lane + ahead), column + BLOCK - 1)


@inlined
def _score(X: Floats, rows: Integers, scaled: Floats, halves: Floats, scratch: Floats) -> None:
    """Store each centre's scores against the tile."""
    d = scaled.shape[1]
    for k in range(0, len(scaled), _GROUP):
        s0 = s1 = s2 = s3 = s4 = s5 = splat(load_wide(scratch, 0), 0)
        # Memory would idle during these products, so each group prefetches a block of the next rows.
        ahead = _LANES + k // _GROUP * BLOCK % _LANES
        for j in range(d):
            prefetch(X, item(rows, ahead + (j & (BLOCK - 1))), j)
            x = load_wide(scratch, j * _LANES)
            s0 = fma(x, item(scaled, (k, j)), s0)
            s1 = fma(x, item(scaled, (k + 1, j)), s1)
            s2 = fma(x, item(scaled, (k + 2, j)), s2)
            s3 = fma(x, item(scaled, (k + 3, j)), s3)
            s4 = fma(x, item(scaled, (k + 4, j)), s4)
            s5 = fma(x, item(scaled, (k + 5, j)), s5)
        at = (d + _SCORES + k) * _LANES
        store(scratch, at, s0 + item(halves, k))
        store(scratch, at + _LANES, s1 + item(halves, k + 1))
        store(scratch, at + 2 * _LANES, s2 + item(halves, k + 2))
        store(scratch, at + 3 * _LANES, s3 + item(halves, k + 3))
        store(scratch, at + 4 * _LANES, s4 + item(halves, k + 4))
        store(scratch, at + 5 * _LANES, s5 + item(halves, k + 5))


@inlined
def _rank(d: int, n_clusters: int, scratch: Floats) -> None:
    """Store each lane's best centre, its gap, and the highest score that the best two could have."""
    norm = splat(load_wide(scratch, 0), 0)
    choice, best, second = norm, norm + np.inf, norm + np.inf
    for k in range(n_clusters):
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
    widen = 1 / (1 - 3 * g) if 3 * g < 1 else np.inf
    best, second = fma(best, 2, norm), fma(second, 2, norm)
    gap = sqrt((second - rounding) * (1 / (1 + 3 * g))) - sqrt((best + rounding) * widen)
    store(scratch, (d + _CHOICE) * _LANES, choice)
    store(scratch, (d + _GAP) * _LANES, gap)
    store(
        scratch, (d + _LIMIT) * _LANES, (fma(second + rounding, widen * (1 + 3 * g), rounding) - norm) * 0.5
    )


@inlined
def _rank_exactly(
    X: Floats, row: int, centres: Floats, scratch: Floats, lane: int
) -> tuple[int, float, float]:
    """Return a row's nearest centre, its gap and its squared distance, in float64."""
    d = X.shape[1]
    label, best, second = 0, np.inf, np.inf
    for k in range(len(centres)):
        if not item(scratch, (d + _SCORES + k, lane)) > item(scratch, (d + _LIMIT, lane)):
            squared = _squared_distance(X, row, centres, k)
            if squared < best:
                label, best, second = k, squared, best
            elif squared < second:
                second = squared
    return label, np.sqrt(second) * (1 - ROUNDING) - np.sqrt(best), best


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
