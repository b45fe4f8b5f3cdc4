"""The fused EM pass over complete rows: densities, responsibilities and moments, tile by tile.

A tile is transposed into strips, so that SIMD runs along rows at any number of columns. Distances
and moments are both taken about each component's own mean, which keeps full precision for tight
clusters far from the origin. Rows that a component has no share in cost it no moments.
"""

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.simd import (
    BLOCK,
    LOG2_E,
    REGISTER_BYTES,
    WIDE_BYTES,
    Vector,
    aligned_empty,
    bits,
    compiled,
    exp2,
    fma,
    inlined,
    item,
    load,
    load_wide,
    log,
    lowest_bit,
    maximum,
    prefetch,
    splat,
    store,
    total,
    transpose_doubles,
    where,
)

LANES = REGISTER_BYTES // 8
STRIP = WIDE_BYTES // 8
TILE = 256
#: Gathered rows are multiplied in batches that stay in the first-level cache.
_BATCH = 32

#: Powers of two below a row's largest density at which another counts as zero: in moments, in scores.
_FIT_CUTOFF, _SCORE_CUTOFF = -64.0, -899.0
#: A row's share is left out when it is this far below the count that its component already has.
_NEGLIGIBLE = 2.0**-54
#: Stands in for the logarithm of zero, and keeps differences finite.
_LOWEST = -1e300


@inlined
def _transpose(X: Floats, start: int, tile: Floats, s: int) -> None:
    """Copy rows into strip `s`. Past the end, the last row repeats."""
    n, d = X.shape
    if d >= BLOCK and start + STRIP <= n:
        for lane in range(0, STRIP, BLOCK):
            for j in range(0, d, BLOCK):
                transpose_doubles(X, start + lane, min(j, d - BLOCK), tile, s, lane)
        return
    # In this order LLVM keeps the copies scalar. Its gather instructions would be slower.
    rows = min(STRIP, n - start)
    for lane in range(0, rows - 3, 4):
        row = start + lane
        for j in range(d):
            tile[s, j, lane], tile[s, j, lane + 1] = item(X, (row, j)), item(X, (row + 1, j))
            tile[s, j, lane + 2], tile[s, j, lane + 3] = item(X, (row + 2, j)), item(X, (row + 3, j))
    for lane in range(rows - rows % 4, STRIP):
        for j in range(d):
            tile[s, j, lane] = item(X, (min(start + lane, n - 1), j))


@inlined
def _centred(tile: Floats, s: int, means: Floats, k: int, j: int) -> Vector:
    return load_wide(tile, (s, j, 0)) - item(means, (k, j))


@inlined
def _squared_distances(tile: Floats, s: int, means: Floats, W: Floats, k: int) -> Vector:
    """Return |W_k (x - mean_k)|^2 for a strip. A diagonal W_k is given as a single row."""
    d = means.shape[1]
    distance = zero = splat(load_wide(tile, 0), 0.0)
    if W.shape[1] == 1:
        for j in range(d):
            z = _centred(tile, s, means, k, j) * item(W, (k, 0, j))
            distance = fma(z, z, distance)
        return distance
    # The first d % 4 rows of W are written out: for few columns, loops would cost more than the sums.
    if d % 4 > 0:
        y0 = _centred(tile, s, means, k, 0)
        z = y0 * item(W, (k, 0, 0))
        distance = z * z
        if d % 4 > 1:
            y1 = _centred(tile, s, means, k, 1)
            z = fma(y1, item(W, (k, 1, 1)), y0 * item(W, (k, 1, 0)))
            distance = fma(z, z, distance)
            if d % 4 > 2:
                z = fma(y1, item(W, (k, 2, 1)), y0 * item(W, (k, 2, 0)))
                z = fma(_centred(tile, s, means, k, 2), item(W, (k, 2, 2)), z)
                distance = fma(z, z, distance)
    for i in range(d % 4, d, 4):
        z0 = z1 = z2 = z3 = zero
        for j in range(i + 2):
            y = _centred(tile, s, means, k, j)
            z0, z1 = fma(y, item(W, (k, i, j)), z0), fma(y, item(W, (k, i + 1, j)), z1)
            z2, z3 = fma(y, item(W, (k, i + 2, j)), z2), fma(y, item(W, (k, i + 3, j)), z3)
        y = _centred(tile, s, means, k, i + 2)
        z2, z3 = fma(y, item(W, (k, i + 2, i + 2)), z2), fma(y, item(W, (k, i + 3, i + 2)), z3)
        z3 = fma(_centred(tile, s, means, k, i + 3), item(W, (k, i + 3, i + 3)), z3)
        distance = fma(z3, z3, fma(z2, z2, fma(z1, z1, fma(z0, z0, distance))))
    return distance


@inlined
def _expect(
    X: Floats, start: int, tile: Floats, s: int, log_peaks: Floats, means: Floats, W: Floats,
    cutoff: float, shares: Floats,
) -> tuple[Vector, Vector, Vector]:  # fmt: skip
    """Load strip `s` from row `start` on, and write each density over the row's largest to `shares`.

    Return the largest's natural logarithm, the shares' sum, and the sum of share * log(share).
    """
    mass = spread = zero = splat(load_wide(tile, 0), 0.0)
    top = zero + _LOWEST
    _transpose(X, start, tile, s)
    ahead = STRIP * X.shape[1] // len(means) if X.shape[1] >= BLOCK else 0
    for k in range(len(means)):
        for cell in range(k * ahead, (k + 1) * ahead, 8):  # The next strip arrives during this one's work.
            prefetch(X, start + STRIP, cell)
        distance = _squared_distances(tile, s, means, W, k)
        power = maximum(fma(distance, -0.5 * LOG2_E, item(log_peaks, k) * LOG2_E), _LOWEST)
        store(shares, (k, s, 0), power)
        top = maximum(top, power)
    for k in range(len(means)):
        power, share = load_wide(shares, (k, s, 0)) - top, zero
        if bits(power > cutoff):
            share = where(power > cutoff, exp2(power), 0.0)
            mass, spread = mass + share, fma(share, power, spread)
        store(shares, (k, s, 0), share)
    return top * (1 / LOG2_E), mass, spread * (1 / LOG2_E)


@inlined
def _add_strips(
    tile: Floats, strips: int, shares: Floats, means: Floats, k: int, pulls: Floats, sums: Floats
) -> None:
    """Add all rows of the tile to component k's moments, with SIMD along the rows."""
    full = sums.shape[1] > 3
    for i in range(means.shape[1]):
        first = square = zero = splat(load_wide(tile, 0), 0.0)
        for s in range(strips):
            y = _centred(tile, s, means, k, i)
            pull = y * load_wide(shares, (k, s, 0))
            first, square = first + pull, fma(pull, y, square)
            if full:
                store(pulls, (s, 0), pull)
        sums[k, 1, i] += total(first)
        sums[k, 2 + i * full, i] += total(square)
        for j in range(i * full):
            product = zero
            for s in range(strips):
                product = fma(load_wide(pulls, (s, 0)), _centred(tile, s, means, k, j), product)
            sums[k, 2 + i, j] += total(product)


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


@inlined
def _add_rows(
    X: Floats, start: int, rows: Integers, count: int, shares: Floats, means: Floats, k: int,
    Y: Floats, r: Floats, sums: Floats,
) -> None:  # fmt: skip
    """Add some rows of the tile to component k's moments, with SIMD along the columns."""
    d, full = X.shape[1], sums.shape[1] > 3
    for done in range(0, count, _BATCH):
        size = min(_BATCH, count - done)
        for m in range(size):
            row = item(rows, done + m)
            r[m] = item(shares, k * TILE + row)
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
def _list_rows(shares: Floats, strips: int, k: int, negligible: float, rows: Integers) -> int:
    """List the rows in which component k has more than a negligible share, and count them."""
    count = 0
    for s in range(strips):
        lanes = bits(load_wide(shares, (k, s, 0)) > negligible)
        while lanes:
            rows[count] = s * STRIP + lowest_bit(lanes)
            count += 1
            lanes &= lanes - 1
    return count


@compiled
def add_moments(
    X: Floats, weights: Floats, log_peaks: Floats, means: Floats, W: Floats, gather_below: int, sums: Floats
) -> tuple[float, float]:
    """Add the rows' moments about `means` to `sums`; return their log-likelihood and entropy.

    ``sums[k]`` holds the count at [0, 0], the first moments in row 1, and from row 2 on the lower
    triangle of the second moments, or only their diagonal if there is no row 3. Empty `weights` mean 1.
    A component with fewer than `gather_below` rows in a tile visits those alone.
    """
    (n, d), K, per_tile = X.shape, len(means), TILE // STRIP
    tile = aligned_empty(TILE * d, np.float64).reshape(per_tile, d, STRIP)
    shares = aligned_empty(K * TILE, np.float64).reshape(K, per_tile, STRIP)
    pulls = aligned_empty(TILE, np.float64).reshape(per_tile, STRIP)
    factors = aligned_empty(TILE, np.float64).reshape(per_tile, STRIP)
    width = sums.shape[2] | BLOCK  # An odd number of cache lines spreads the rows over the cache's sets.
    Y = aligned_empty(_BATCH * width, np.float64).reshape(_BATCH, width)
    for position in range(0, Y.size if gather_below else 0, LANES):
        store(Y, position, splat(load(Y, 0), 0.0))
    r, rows = aligned_empty(max(_BATCH, STRIP), np.float64), np.empty(TILE, np.int64)
    likelihood = entropy = zero = splat(load_wide(tile, 0), 0.0)

    for start in range(0, n, TILE):
        strips = (min(TILE, n - start) + STRIP - 1) // STRIP
        for s in range(strips):
            first = start + s * STRIP
            top, mass, spread = _expect(X, first, tile, s, log_peaks, means, W, _FIT_CUTOFF, shares)
            if first + STRIP <= n:
                weight = load_wide(weights, first) if len(weights) else zero + 1.0
            else:
                store(r, 0, zero)
                for lane in range(n - first):
                    r[lane] = weights[first + lane] if len(weights) else 1.0
                weight = load_wide(r, 0)
            log_mass, factor = log(mass), weight / mass
            likelihood = fma(weight, top + log_mass, likelihood)
            entropy += weight * log_mass - factor * spread
            store(factors, (s, 0), factor)

        for k in range(K):
            mass = zero
            for s in range(strips):
                share = load_wide(shares, (k, s, 0)) * load_wide(factors, (s, 0))
                store(shares, (k, s, 0), share)
                mass += share
            count = total(mass)
            if count == 0:
                continue
            sums[k, 0, 0] += count
            listed = _list_rows(shares, strips, k, _NEGLIGIBLE * sums[k, 0, 0], rows) if gather_below else 0
            if listed < gather_below:
                _add_rows(X, start, rows, listed, shares, means, k, Y, r, sums)
            else:
                _add_strips(tile, strips, shares, means, k, pulls, sums)
    return total(likelihood), total(entropy)


@compiled
def score_rows(
    X: Floats, log_peaks: Floats, means: Floats, W: Floats,
    log_densities: Floats, labels: Integers, confidences: Floats, responsibilities: Floats,
) -> None:  # fmt: skip
    """Fill in each row's scores. `responsibilities` may have no rows."""
    (n, d), K = X.shape, len(means)
    tile = aligned_empty(STRIP * d, np.float64).reshape(1, d, STRIP)
    shares = aligned_empty((K + 3) * STRIP, np.float64).reshape(K + 3, 1, STRIP)
    for start in range(0, n, STRIP):
        top, mass, _ = _expect(X, start, tile, 0, log_peaks, means, W, _SCORE_CUTOFF, shares)
        label = splat(top, 0.0)
        for k in range(K - 1, -1, -1):
            label = where(load_wide(shares, (k, 0, 0)) == 1.0, k, label)
        store(shares, (K, 0, 0), top + log(mass))
        store(shares, (K + 1, 0, 0), label)
        store(shares, (K + 2, 0, 0), 1.0 / mass)
        for lane in range(min(STRIP, n - start)):
            row = start + lane
            log_densities[row], labels[row] = shares[K, 0, lane], shares[K + 1, 0, lane]
            confidences[row] = shares[K + 2, 0, lane]
            for k in range(K if len(responsibilities) else 0):
                responsibilities[row, k] = shares[k, 0, lane] * confidences[row]
