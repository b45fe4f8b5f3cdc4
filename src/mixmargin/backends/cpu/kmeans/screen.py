"""Ranking the centres for a tile of rows in float32, under a bound on the rounding error.

A tile holds one row to a lane, less an origin and times a scale. Against it each centre c gets the
score |c|^2 / 2 - x.c, and D = |x|^2 + 2 score estimates the squared distance r^2. With g = (d + 8) 2^-24
rounding errs by at most g (|x| + |c|)^2, and as |c| <= |x| + r,

    (D - 6 g |x|^2) / (1 + 3 g)  <=  r^2  <=  (D + 6 g |x|^2) / (1 - 3 g).
"""

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.simd import (
    BLOCK,
    WIDE_BYTES,
    Vector,
    fma,
    inlined,
    item,
    load_wide,
    maximum,
    minimum,
    prefetch,
    splat,
    sqrt,
    store,
    transpose_block,
    where,
)

LANES = WIDE_BYTES // 4
#: Centres scored at once: six wide sums fill the registers. Those left over go in pairs.
GROUP = 6
#: The rows of the ranking: each lane's best centre, its gap to the second, the highest score that
#: either could have, a spare row, and then the scores.
CHOICE, GAP, LIMIT, SPARE, SCORES = range(5)
#: Covers what underflow in float32 can lose, with the centres scaled to about 1.
_UNDERFLOW = 1e-36


@inlined
def gather(X: Floats, rows: Integers, origin: Floats, scale: float, covered: int, tile: Floats) -> None:
    """Fill the tile, and prefetch the next one's rows beyond those that `score` has `covered`."""
    d = X.shape[1]
    if d < BLOCK:
        for lane in range(LANES):
            prefetch(X, item(rows, LANES + lane), 0)
        for j in range(d):
            offset = item(origin, j)
            for lane in range(LANES):
                tile[j, lane] = (item(X, (item(rows, lane), j)) - offset) * scale
    else:
        for lane in range(0, LANES, BLOCK):
            for j in range(0, d, BLOCK):
                column = j if j + BLOCK <= d else d - BLOCK  # The last block overlaps the one before it.
                transpose_block(X, rows, lane, column, origin, scale, tile)
                if lane >= covered:
                    for ahead in range(BLOCK):
                        prefetch(X, item(rows, LANES + lane + ahead), column + BLOCK - 1)


@inlined
def score(
    X: Floats, rows: Integers, tiles: Floats, first: int, scaled: Floats, halves: Floats, ranking: Floats
) -> None:
    """Store each centre's scores against the tile that starts at row `first` of `tiles`."""
    d, grouped = scaled.shape[1], len(scaled) - len(scaled) % GROUP
    zero = splat(load_wide(tiles, 0), 0)
    for k in range(0, grouped, GROUP):
        s0 = s1 = s2 = s3 = s4 = s5 = zero
        # Memory would idle during these products, so each group prefetches a block of the next rows.
        ahead = LANES + k // GROUP * BLOCK % LANES
        for j in range(d):
            prefetch(X, item(rows, ahead + (j & (BLOCK - 1))), j)
            x = load_wide(tiles, (first + j) * LANES)
            s0, s1 = fma(x, item(scaled, (k, j)), s0), fma(x, item(scaled, (k + 1, j)), s1)
            s2, s3 = fma(x, item(scaled, (k + 2, j)), s2), fma(x, item(scaled, (k + 3, j)), s3)
            s4, s5 = fma(x, item(scaled, (k + 4, j)), s4), fma(x, item(scaled, (k + 5, j)), s5)
        _put_pair(ranking, k, s0, s1, halves)
        _put_pair(ranking, k + 2, s2, s3, halves)
        _put_pair(ranking, k + 4, s4, s5, halves)
    for k in range(grouped, len(scaled), 2):
        s0 = s1 = zero
        for j in range(d):
            x = load_wide(tiles, (first + j) * LANES)
            s0, s1 = fma(x, item(scaled, (k, j)), s0), fma(x, item(scaled, (k + 1, j)), s1)
        _put_pair(ranking, k, s0, s1, halves)


@inlined
def _put_pair(ranking: Floats, k: int, one: Vector, other: Vector, halves: Floats) -> None:
    store(ranking, (SCORES + k) * LANES, one + item(halves, k))
    store(ranking, (SCORES + k + 1) * LANES, other + item(halves, k + 1))


@inlined
def rank(tiles: Floats, first: int, d: int, n_clusters: int, ranking: Floats) -> None:
    """Store each lane's choice, gap and limit. A gap that is not positive leaves the choice in doubt."""
    norm = splat(load_wide(tiles, 0), 0)
    choice, best, second = norm, norm + np.inf, norm + np.inf
    for k in range(n_clusters):
        scores = load_wide(ranking, (SCORES + k) * LANES)
        choice = where(scores < best, np.float32(k), choice)
        second = minimum(maximum(scores, best), second)
        best = minimum(scores, best)
    for j in range(d):
        x = load_wide(tiles, (first + j) * LANES)
        norm = fma(x, x, norm)

    # A row that overflows gets a NaN gap and no finite limit, and so is settled in float64.
    g = (d + 8) * 2.0**-24
    rounding = fma(norm, 6 * g, _UNDERFLOW)
    widen = 1 / (1 - 3 * g) if 3 * g < 1 else np.inf
    best, second = fma(best, 2, norm), fma(second, 2, norm)
    gap = sqrt((second - rounding) * (1 / (1 + 3 * g))) - sqrt((best + rounding) * widen)
    store(ranking, CHOICE * LANES, choice)
    store(ranking, GAP * LANES, gap)
    store(ranking, LIMIT * LANES, (fma(second + rounding, widen * (1 + 3 * g), rounding) - norm) * 0.5)
