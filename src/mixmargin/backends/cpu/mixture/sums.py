"""Adding a tile's rows to a component's moments about its own mean, for the pass of `sweep`.

``sums[k]`` holds the count at [0, 0], the first moments in row 1, and from row 2 on the lower triangle
of the second moments, or only their diagonal if there is no row 3. A component with a share in most rows
takes them all, with SIMD along the rows. Any other visits its own, with SIMD along the columns.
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
    load,
    load_wide,
    splat,
    store,
    total,
)
from mixmargin.backends.cpu.simd import DOUBLES as LANES

#: Rows that are visited alone are multiplied in batches that stay in the first-level cache.
BATCH = 32
#: A row's share is left out when it is this far below the count that its component already has.
NEGLIGIBLE = 2.0**-54

Four = tuple[Vector, Vector, Vector, Vector]


@inlined
def scale_shares(shares: Floats, length: int, k: int, factors: int) -> float:
    """Multiply component k's shares by those in row `factors`, and return their total."""
    mass = splat(load_wide(shares, 0), 0.0)
    for at in range(0, length, WIDE_BYTES // 8):
        share = load_wide(shares, (k, at)) * load_wide(shares, (factors, at))
        store(shares, (k, at), share)
        mass += share
    return total(mass)


@inlined
def add_head(tile: Floats, length: int, shares: Floats, means: Floats, k: int, sums: Floats) -> None:
    """Add the moments of the first d % 4 columns."""
    head, full = means.shape[1] % 4, sums.shape[1] > 3
    f0 = f1 = f2 = s00 = s10 = s11 = s20 = s21 = s22 = splat(load(tile, 0), 0.0)
    for at in range(0, length, LANES):
        share, y0 = load(shares, (k, at)), load(tile, (0, 0, at)) - item(means, (k, 0))
        pull = share * y0
        f0, s00 = f0 + pull, fma(pull, y0, s00)
        if head > 1:
            y1 = load(tile, (0, 1, at)) - item(means, (k, 1))
            pull = share * y1
            f1, s10, s11 = f1 + pull, fma(pull, y0, s10), fma(pull, y1, s11)
            if head > 2:
                y2 = load(tile, (0, 2, at)) - item(means, (k, 2))
                pull = share * y2
                f2, s20, s21, s22 = f2 + pull, fma(pull, y0, s20), fma(pull, y1, s21), fma(pull, y2, s22)
    _put(sums, k, 0, f0, s00)
    if head > 1:
        _put(sums, k, 1, f1, s11)
        if full:
            sums[k, 3, 0] += total(s10)
    if head > 2:
        _put(sums, k, 2, f2, s22)
        if full:
            sums[k, 4, 0] += total(s20)
            sums[k, 4, 1] += total(s21)


@inlined
def add_four(
    tile: Floats, length: int, shares: Floats, means: Floats, k: int, i: int, pulls: Floats, sums: Floats
) -> None:
    """Add the moments of columns i to i + 3, and if they are full, those with all earlier columns."""
    full, zero = sums.shape[1] > 3, splat(load(tile, 0), 0.0)
    f0 = f1 = f2 = f3 = s00 = s11 = s22 = s33 = s10 = s20 = s21 = s30 = s31 = s32 = zero
    m0, m1, m2, m3 = _four_means(means, k, i)
    for at in range(0, length, LANES):
        share = load(shares, (k, at))
        y0, y1 = load(tile, (0, i, at)) - m0, load(tile, (0, i + 1, at)) - m1
        y2, y3 = load(tile, (0, i + 2, at)) - m2, load(tile, (0, i + 3, at)) - m3
        p0, p1, p2, p3 = share * y0, share * y1, share * y2, share * y3
        f0, f1, f2, f3 = f0 + p0, f1 + p1, f2 + p2, f3 + p3
        s00, s11, s22, s33 = fma(p0, y0, s00), fma(p1, y1, s11), fma(p2, y2, s22), fma(p3, y3, s33)
        if full:
            s10, s20, s21 = fma(p1, y0, s10), fma(p2, y0, s20), fma(p2, y1, s21)
            s30, s31, s32 = fma(p3, y0, s30), fma(p3, y1, s31), fma(p3, y2, s32)
            store(pulls, 4 * at, p0)
            store(pulls, 4 * at + LANES, p1)
            store(pulls, 4 * at + 2 * LANES, p2)
            store(pulls, 4 * at + 3 * LANES, p3)
    _put(sums, k, i, f0, s00)
    _put(sums, k, i + 1, f1, s11)
    _put(sums, k, i + 2, f2, s22)
    _put(sums, k, i + 3, f3, s33)
    if not full:
        return
    _put_column(sums, k, i, i, (zero, s10, s20, s30))
    _put_column(sums, k, i, i + 1, (zero, zero, s21, s31))
    _put_column(sums, k, i, i + 2, (zero, zero, zero, s32))
    for j in range(i % 4):
        column, m0 = (zero, zero, zero, zero), item(means, (k, j))
        for at in range(0, length, LANES):
            column = _cross(pulls, at, load(tile, (0, j, at)) - m0, column)
        _put_column(sums, k, i, j, column)
    for j in range(i % 4, i, 4):
        c0 = c1 = c2 = c3 = (zero, zero, zero, zero)
        m0, m1, m2, m3 = _four_means(means, k, j)
        for at in range(0, length, LANES):
            c0 = _cross(pulls, at, load(tile, (0, j, at)) - m0, c0)
            c1 = _cross(pulls, at, load(tile, (0, j + 1, at)) - m1, c1)
            c2 = _cross(pulls, at, load(tile, (0, j + 2, at)) - m2, c2)
            c3 = _cross(pulls, at, load(tile, (0, j + 3, at)) - m3, c3)
        _put_column(sums, k, i, j, c0)
        _put_column(sums, k, i, j + 1, c1)
        _put_column(sums, k, i, j + 2, c2)
        _put_column(sums, k, i, j + 3, c3)


@inlined
def _four_means(means: Floats, k: int, j: int) -> tuple[float, float, float, float]:
    return item(means, (k, j)), item(means, (k, j + 1)), item(means, (k, j + 2)), item(means, (k, j + 3))


@inlined
def _cross(pulls: Floats, at: int, y: Vector, column: Four) -> Four:
    """Add the products of four columns' pulls with one column's offsets."""
    return (
        fma(load(pulls, 4 * at), y, column[0]),
        fma(load(pulls, 4 * at + LANES), y, column[1]),
        fma(load(pulls, 4 * at + 2 * LANES), y, column[2]),
        fma(load(pulls, 4 * at + 3 * LANES), y, column[3]),
    )


@inlined
def _put(sums: Floats, k: int, i: int, first: Vector, square: Vector) -> None:
    _add(sums, k, 1, i, first)
    _add(sums, k, 2 + i * (sums.shape[1] > 3), i, square)


@inlined
def _put_column(sums: Floats, k: int, i: int, j: int, column: Four) -> None:
    _add(sums, k, i + 2, j, column[0])
    _add(sums, k, i + 3, j, column[1])
    _add(sums, k, i + 4, j, column[2])
    _add(sums, k, i + 5, j, column[3])


@inlined
def _add(sums: Floats, k: int, i: int, j: int, lanes: Vector) -> None:
    sums[np.uint64(k), np.uint64(i), np.uint64(j)] += total(lanes)


@inlined
def add_rows(
    X: Floats, start: int, rows: Integers, count: int, shares: Floats, means: Floats, k: int,
    Y: Floats, r: Floats, sums: Floats,
) -> None:  # fmt: skip
    """Add some rows of the tile to component k's moments, with SIMD along the columns."""
    d, full = X.shape[1], sums.shape[1] > 3
    for done in range(0, count, BATCH):
        size = min(BATCH, count - done)
        for m in range(size):
            row = item(rows, done + m)
            r[m] = item(shares, (k, row))
            for column in range(0, d, LANES):
                j = min(column, d - LANES)  # The last vector overlaps, so as not to pass the row's end.
                store(Y, (m, j), load(X, (start + row, j)) - load(means, (k, j)))
        for j in range(0, d, LANES):
            first, square = load(sums, (k, 1, j)), load(sums, (k, 2, j))
            for m in range(size):
                y = load(Y, (m, j))
                pull = y * item(r, m)
                first, square = first + pull, fma(pull, y, square)
            store(sums, (k, 1, j), first)
            if not full:
                store(sums, (k, 2, j), square)
            for i in range(j // BLOCK * BLOCK, d * full, BLOCK):
                _add_block(Y, r, size, i, j, k, sums)


@inlined
def _add_block(Y: Floats, r: Floats, size: int, i: int, j: int, k: int, sums: Floats) -> None:
    """Add sum_m r_m Y[m, i : i + BLOCK]' Y[m, j : j + LANES] to component k's second moments."""
    s0, s1 = load(sums, (k, i + 2, j)), load(sums, (k, i + 3, j))
    s2, s3 = load(sums, (k, i + 4, j)), load(sums, (k, i + 5, j))
    s4, s5 = load(sums, (k, i + 6, j)), load(sums, (k, i + 7, j))
    s6, s7 = load(sums, (k, i + 8, j)), load(sums, (k, i + 9, j))
    for m in range(size):
        pull = load(Y, (m, j)) * item(r, m)
        s0, s1 = fma(pull, item(Y, (m, i)), s0), fma(pull, item(Y, (m, i + 1)), s1)
        s2, s3 = fma(pull, item(Y, (m, i + 2)), s2), fma(pull, item(Y, (m, i + 3)), s3)
        s4, s5 = fma(pull, item(Y, (m, i + 4)), s4), fma(pull, item(Y, (m, i + 5)), s5)
        s6, s7 = fma(pull, item(Y, (m, i + 6)), s6), fma(pull, item(Y, (m, i + 7)), s7)
    store(sums, (k, i + 2, j), s0)
    store(sums, (k, i + 3, j), s1)
    store(sums, (k, i + 4, j), s2)
    store(sums, (k, i + 5, j), s3)
    store(sums, (k, i + 6, j), s4)
    store(sums, (k, i + 7, j), s5)
    store(sums, (k, i + 8, j), s6)
    store(sums, (k, i + 9, j), s7)
