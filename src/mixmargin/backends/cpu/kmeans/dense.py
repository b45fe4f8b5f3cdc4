"""The sweep over dense rows: float32 finds the nearest centre, and float64 settles every doubt.

Expired rows are gathered into tiles, for `screen` to rank the centres. Where its bounds do not part the
best two, the centres still in the running are compared by their differences in float64. So labels are
exact, at the speed of float32. While most rows expire at every step, gathering them costs more than
ranking them all, and a small table is swept whole from tiles that it keeps. The result is the same.
"""

from typing import Any

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.kmeans.ledger import COUNT, ERROR, PULL, ROUNDING, WEIGHT, Ledger
from mixmargin.backends.cpu.kmeans.screen import (
    CHOICE,
    GAP,
    GROUP,
    LANES,
    LIMIT,
    SCORES,
    SPARE,
    gather,
    rank,
    score,
)
from mixmargin.backends.cpu.kmeans.tiles import NO_TILES, KeptTiles
from mixmargin.backends.cpu.simd import (
    BLOCK,
    DOUBLES,
    aligned_empty,
    bits,
    compiled,
    compiled_with,
    fma,
    inlined,
    item,
    keep_compact,
    lane_numbers,
    load,
    load_doubles,
    load_wide,
    lowest_bit,
    splat,
    store,
    total,
)

#: About this many rows expire for each that moves.
_EXPIRED_PER_MOVE = 20
#: Kept tiles serve centres whose reach, in the tiles' scale, is within this factor of 1.
_LATITUDE = 1e4


class DenseSweep:
    """See `ledger.Sweep`."""

    def __init__(self, X: Floats, weights: Floats, n_clusters: int, kept: KeptTiles | None) -> None:
        self._X, self._weights, self._kept = X, weights, kept
        d, padded = X.shape[1], n_clusters + n_clusters % 2
        self._scaled, self._halves = np.zeros((padded, d), np.float32), np.zeros(padded, np.float32)
        self._idle: list[tuple[Integers, Floats, Floats]] = []
        # In cycles per row.
        ranking, gathering = (d + 5) * padded / 16, 0.8 * d + 25
        self._least_churn = ranking / (ranking + gathering) / _EXPIRED_PER_MOVE

    def aim(self, centres: Floats, origin: int, churn: float | None) -> None:
        """Set the centres."""
        scaled, halves, kept = self._scaled, self._halves, self._kept
        if kept and (kept.is_filled if churn is None else churn > self._least_churn):
            if not kept.is_filled:
                kept.fill(
                    self._X, centres[origin], _scale_centres(centres, centres[origin], 0.0, scaled, halves)
                )
            fitting = _scale_centres(centres, kept.origin, kept.scale, scaled, halves)
            if 1 / _LATITUDE < fitting / kept.scale < _LATITUDE:
                self._probes: tuple[Any, ...] = kept.tiles, centres, kept.origin, kept.scale, scaled, halves
                return
        scale = _scale_centres(centres, centres[origin], 0.0, scaled, halves)
        self._probes = NO_TILES, centres, centres[origin], scale, scaled, halves

    def run(self, start: int, stop: int, ledger: Ledger, tally: Floats) -> tuple[int, int]:
        """Sweep a range of rows. Threads may call this at once."""
        try:
            workspace = self._idle.pop()
        except IndexError:
            padded, d = self._scaled.shape
            scratch = aligned_empty((d + SCORES + padded) * LANES, self._scaled.dtype).reshape(-1, LANES)
            workspace = np.zeros(2 * LANES, np.intp), scratch[:d], scratch[d:]
        operands: tuple[Any, ...] = (*self._probes, *ledger, tally, *workspace)
        counts = _sweep(self._X, self._weights, start, stop, *operands)
        self._idle.append(workspace)
        return counts


@compiled
def _scale_centres(centres: Floats, origin: Floats, scale: float, scaled: Floats, halves: Floats) -> float:
    """Set `scaled` to minus the centres about the origin, and `halves` to |c|^2 / 2.

    Return the scale that brings them within [-1, 1], which is also used if `scale` is zero.
    """
    reach = 1e-100
    for k in range(len(centres)):
        for j in range(len(origin)):
            if abs(centres[k, j] - origin[j]) > reach:
                reach = 2 * abs(centres[k, j] - origin[j])
    fitting = 1 / reach if reach > 1e-100 else 1.0
    scale, about = scale if scale else fitting, origin.reshape(1, -1)
    for k in range(len(centres)):
        for j in range(len(origin)):
            scaled[k, j] = (origin[j] - centres[k, j]) * scale
        halves[k] = _squared_distance(about, 0, centres, k) * scale * scale / 2
    return fitting


@compiled_with("ledger", "screen")
def _sweep(
    X: Floats, weights: Floats, start: int, stop: int,
    kept: Floats, centres: Floats, origin: Floats, scale: float, scaled: Floats, halves: Floats,
    labels: Integers, expiry: Floats, drift: Floats, errors: Floats, tally: Floats,
    rows: Integers, tile: Floats, ranking: Floats,
) -> tuple[int, int]:  # fmt: skip
    d, tiles = X.shape[1], kept if len(kept) else tile
    lanes = lane_numbers(load_wide(tile, 0))
    # `rows` holds those of this tile and of the next, which are on their way from memory meanwhile.
    n_expired = n_moved = waiting = first = 0
    while start < stop or waiting:
        if len(kept):
            skipped = start % LANES
            start -= skipped
            count, first = min(LANES, stop - start), start // LANES * d
            for lane in range(count):
                rows[lane], ranking[SPARE, lane] = start + lane, item(labels, start + lane)
            start += count
            n_expired += count // 2
        else:
            skipped, count, waiting = 0, waiting, 0
            for lane in range(LANES):
                rows[lane] = item(rows, LANES + (lane if lane < count else 0))
            if len(expiry) == 0:
                waiting = min(LANES, stop - start)
                for lane in range(waiting):
                    rows[LANES + lane] = start + lane
                start += waiting
            while start < stop and waiting < LANES:  # No branch on the outcome, which is unpredictable.
                rows[np.uint64(LANES + waiting)] = start
                waiting += not item(expiry, start) > item(drift, item(labels, start))
                start += 1
            if count == 0:
                continue
            n_expired += count
            gather(X, rows, origin, scale, len(scaled) // GROUP * BLOCK, tile)
        score(X, rows, tiles, first, scaled, halves, ranking)
        rank(tiles, first, d, len(centres), ranking)

        due = bits((lanes >= skipped) & (lanes < count))
        if len(kept):  # A row that is sure to keep its label keeps its expiry too.
            stays = load_wide(ranking, CHOICE * LANES) == load_wide(ranking, SPARE * LANES)
            due &= ~bits(stays & (load_wide(ranking, GAP * LANES) > 0))
        elif len(expiry) == 0:
            labelled = np.uint64(item(rows, 0))
            for lane in range(count):
                labels[labelled + np.uint64(lane)] = item(ranking, (CHOICE, lane))
            due &= ~bits(load_wide(ranking, GAP * LANES) > 0)
        while due:
            lane = lowest_bit(due)
            due &= due - 1
            row: Any = np.uint64(item(rows, lane))
            label, gap = int(item(ranking, (CHOICE, lane))), item(ranking, (GAP, lane)) * (1 / scale)
            if not gap > 0 or len(errors):  # In doubt, or wanted exactly.
                label, gap, error = _rank_exactly(X, row, centres, ranking, lane)
                if len(errors):
                    errors[row] = error
            if len(expiry) == 0:
                labels[row] = label
                continue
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
def _rank_exactly(
    X: Floats, row: int, centres: Floats, ranking: Floats, lane: int
) -> tuple[int, float, float]:
    """Return a row's nearest centre, its gap and its squared distance, in float64."""
    label, best, second = 0, np.inf, np.inf
    for k in range(len(centres)):
        if not item(ranking, (SCORES + k, lane)) > item(ranking, (LIMIT, lane)):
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
    keep_compact()
    d, cluster = X.shape[1], np.uint64(k)
    whole, squared = d - d % DOUBLES, 0.0
    for j in range(whole, d):
        step = item(X, (row, j)) - item(centres, (k, j))
        tally[cluster, np.uint64(PULL + j)] += weight * step
        squared += step * step
    if whole:
        squares = splat(load(centres, 0), 0)
        for j in range(0, whole, DOUBLES):
            offset = load_doubles(X, row, j) - load(centres, (k, j))
            store(tally, (k, PULL + j), fma(offset, weight, load(tally, (k, PULL + j))))
            squares = fma(offset, offset, squares)
        squared += total(squares)
    tally[cluster, COUNT] += 1 if weight > 0 else -1
    tally[cluster, WEIGHT] += weight
    tally[cluster, ERROR] += weight * squared
