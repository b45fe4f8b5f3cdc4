"""The densities of a strip of rows under every component, for the passes of `sweep`.

Rows are transposed into a *tile* of shape (1, d, length), so that SIMD runs along them at any number of
columns. Distances are taken about each component's own mean, which keeps full precision for tight
clusters far from the origin. Whiteners are (K, d, d), or (K, 1, d) if they are diagonal.
"""

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.simd import (
    BLOCK,
    LOG2_E,
    WIDE_BYTES,
    Vector,
    bits,
    exp2,
    fma,
    inlined,
    item,
    load_wide,
    log,
    maximum,
    prefetch,
    splat,
    store,
    transpose_doubles,
    where,
)

STRIP = WIDE_BYTES // 8
TILE = 256
#: Powers of two below a row's largest density at which another counts as zero: in moments, in scores.
FIT_CUTOFF, SCORE_CUTOFF = -64.0, -899.0
_1, _2, _3 = map(np.uint64, (1, 2, 3))
#: Stands in for the logarithm of zero, and keeps differences finite.
LOWEST = -1e300
#: Whitening the rows once, for components that share a whitener, multiplies the rounding error of an
#: offset by the whitened distance between their means. Beyond this, each component whitens its own.
_FARTHEST = 1e3


@inlined
def pitch_for(n_rows: int) -> int:
    """Return how far apart a tile's columns lie: an odd number of strips, to use all the cache's sets."""
    return ((min(n_rows, TILE) + STRIP - 1) // STRIP | 1) * STRIP


@inlined
def transpose(X: Floats, start: int, tile: Floats, at: int) -> None:
    """Copy a strip of rows into the tile from position `at` on. Past the end, the last row repeats."""
    n, d = X.shape
    if d >= BLOCK and start + STRIP <= n:
        for lane in range(0, STRIP, BLOCK):
            for j in range(0, d, BLOCK):
                transpose_doubles(X, start + lane, min(j, d - BLOCK), tile, 0, at + lane)
        return
    # In this order LLVM keeps the copies scalar. Its gather instructions would be slower.
    rows = min(STRIP, n - start)
    for lane in range(0, rows - 3, 4):
        row, to = start + lane, np.uint64(at + lane)
        for j in range(d):
            tile[0, j, to], tile[0, j, to + _1] = item(X, (row, j)), item(X, (row + 1, j))
            tile[0, j, to + _2], tile[0, j, to + _3] = item(X, (row + 2, j)), item(X, (row + 3, j))
    for lane in range(rows - rows % 4, STRIP):
        for j in range(d):
            tile[0, j, at + lane] = item(X, (min(start + lane, n - 1), j))


@inlined
def share_whitener(means: Floats, W: Floats, centres: Floats) -> bool:
    """Tell whether one whitening of the rows serves all components, and if so fill in the whitened means."""
    K, d = means.shape
    if K < 2 or d < 4 or W.shape[1] == 1:
        return False
    for k in range(K):
        for i in range(d):
            centre = 0.0
            for j in range(i + 1):
                if item(W, (k, i, j)) != item(W, (0, i, j)):
                    return False
                centre += item(W, (0, i, j)) * (item(means, (k, j)) - item(means, (0, j)))
            if not abs(centre) < _FARTHEST:
                return False
            centres[k, i] = centre
    return True


@inlined
def _centred(tile: Floats, at: int, means: Floats, k: int, j: int) -> Vector:
    return load_wide(tile, (0, j, at)) - item(means, (k, j))


@inlined
def _whiten_head(tile: Floats, at: int, means: Floats, W: Floats, k: int) -> tuple[Vector, ...]:
    """Return |z|^2 over the first d % 4 columns, and those z. For so few, loops cost more than the sums."""
    head, y0 = means.shape[1] % 4, _centred(tile, at, means, k, 0)
    z0 = z1 = z2 = y0 * item(W, (k, 0, 0))
    distance = z0 * z0
    if head > 1:
        y1 = _centred(tile, at, means, k, 1)
        z1 = fma(y1, item(W, (k, 1, 1)), y0 * item(W, (k, 1, 0)))
        distance = fma(z1, z1, distance)
        if head > 2:
            z2 = fma(y1, item(W, (k, 2, 1)), y0 * item(W, (k, 2, 0)))
            z2 = fma(_centred(tile, at, means, k, 2), item(W, (k, 2, 2)), z2)
            distance = fma(z2, z2, distance)
    return distance, z0, z1, z2


@inlined
def whiten_strip(
    tile: Floats, at: int, means: Floats, W: Floats, k: int, keep: bool, white: Floats
) -> Vector:
    """Return |z|^2 for z = W_k (x - mean_k) and, if asked, `keep` z in `white`, of at least 4 columns."""
    d = means.shape[1]
    distance = zero = splat(load_wide(tile, 0), 0.0)
    if d % 4:
        distance, z0, z1, z2 = _whiten_head(tile, at, means, W, k)
        if keep:
            _keep(white, 0, z0, z1, z2, zero)
    for i in range(d % 4, d, 4):
        z0 = z1 = z2 = z3 = zero
        for j in range(i + 1):
            y = _centred(tile, at, means, k, j)
            z0, z1 = fma(y, item(W, (k, i, j)), z0), fma(y, item(W, (k, i + 1, j)), z1)
            z2, z3 = fma(y, item(W, (k, i + 2, j)), z2), fma(y, item(W, (k, i + 3, j)), z3)
        y = _centred(tile, at, means, k, i + 1)
        z1, z2 = fma(y, item(W, (k, i + 1, i + 1)), z1), fma(y, item(W, (k, i + 2, i + 1)), z2)
        z3 = fma(y, item(W, (k, i + 3, i + 1)), z3)
        y = _centred(tile, at, means, k, i + 2)
        z2, z3 = fma(y, item(W, (k, i + 2, i + 2)), z2), fma(y, item(W, (k, i + 3, i + 2)), z3)
        z3 = fma(_centred(tile, at, means, k, i + 3), item(W, (k, i + 3, i + 3)), z3)
        distance = fma(z3, z3, fma(z2, z2, fma(z1, z1, fma(z0, z0, distance))))
        if keep:
            _keep(white, i, z0, z1, z2, z3)
    return distance


@inlined
def _keep(white: Floats, i: int, z0: Vector, z1: Vector, z2: Vector, z3: Vector) -> None:
    store(white, (0, i, 0), z0)
    store(white, (0, i + 1, 0), z1)
    store(white, (0, i + 2, 0), z2)
    store(white, (0, i + 3, 0), z3)


@inlined
def put_power(distance: Vector, log_peaks: Floats, k: int, top: Vector, shares: Floats, at: int) -> Vector:
    """Store component k's density as a power of two, and return the greater of that and `top`."""
    power = maximum(fma(distance, -0.5 * LOG2_E, item(log_peaks, k) * LOG2_E), LOWEST)
    store(shares, (k, at), power)
    return maximum(top, power)


@inlined
def _fetch_ahead(X: Floats, start: int, k: int, cells: int) -> None:
    """Have component k's part of the next strip arrive during this one's work."""
    for cell in range(k * cells, (k + 1) * cells, 8):
        prefetch(X, start + STRIP, cell)


@inlined
def expect(
    X: Floats, start: int, tile: Floats, at: int, log_peaks: Floats, means: Floats, W: Floats,
    shared: bool, centres: Floats, white: Floats, cutoff: float, shares: Floats,
) -> tuple[Vector, Vector, Vector]:  # fmt: skip
    """Write each density over the row's largest to `shares`, for the strip that row `start` begins.

    Return the largest's natural logarithm, the shares' sum, and the sum of share * log(share).
    `shared` and `centres` are from `share_whitener`, and `white` is a tile of one strip.
    """
    K, d = means.shape
    zero = splat(load_wide(tile, 0), 0.0)
    top = zero + LOWEST
    cells = STRIP * d // K if d >= BLOCK else 0
    if W.shape[1] == 1:
        for k in range(K):
            _fetch_ahead(X, start, k, cells)
            distance = zero
            for j in range(d):
                z = _centred(tile, at, means, k, j) * item(W, (k, 0, j))
                distance = fma(z, z, distance)
            top = put_power(distance, log_peaks, k, top, shares, at)
    elif d < 4:
        for k in range(K):
            top = put_power(_whiten_head(tile, at, means, W, k)[0], log_peaks, k, top, shares, at)
    else:
        for k in range(K):
            _fetch_ahead(X, start, k, cells)
            if k == 0 or not shared:
                distance = whiten_strip(tile, at, means, W, k, shared, white)
            else:
                distance = zero
                for j in range(d):
                    z = _centred(white, 0, centres, k, j)
                    distance = fma(z, z, distance)
            top = put_power(distance, log_peaks, k, top, shares, at)
    return exponentiate(shares, K, at, top, cutoff)


@inlined
def exponentiate(
    shares: Floats, K: int, at: int, top: Vector, cutoff: float
) -> tuple[Vector, Vector, Vector]:
    """Turn a strip's powers of two into densities over the largest, and return what `expect` does."""
    mass = spread = zero = splat(top, 0.0)
    for k in range(K):
        power, share = load_wide(shares, (k, at)) - top, zero
        if bits(power > cutoff):
            share = where(power > cutoff, exp2(power), 0.0)
            mass, spread = mass + share, fma(share, power, spread)
        store(shares, (k, at), share)
    return top * (1 / LOG2_E), mass, spread * (1 / LOG2_E)


@inlined
def strip_weights(weights: Floats, first: int, n: int, scratch: Floats) -> Vector:
    """Return a strip's weights, which are zero past the last row."""
    if first + STRIP <= n:
        return load_wide(weights, first)
    for lane in range(STRIP):
        scratch[lane] = 0.0 if first + lane >= n else item(weights, first + lane) if len(weights) else 1.0
    return load_wide(scratch, 0)


@inlined
def put_scores(
    shares: Floats, at: int, top: Vector, mass: Vector, first: int, count: int,
    log_densities: Floats, labels: Integers, confidences: Floats, responsibilities: Floats,
) -> None:  # fmt: skip
    """Write the scores of `count` rows from `first` on. The last three rows of `shares` are scratch."""
    K, label = len(shares) - 3, splat(top, 0.0)
    for k in range(K - 1, -1, -1):
        label = where(load_wide(shares, (k, at)) == 1.0, k, label)
    store(shares, (K, at), top + log(mass))
    store(shares, (K + 1, at), label)
    store(shares, (K + 2, at), 1.0 / mass)
    for lane in range(at, at + count):
        row = np.uint64(first + lane - at)
        log_densities[row], labels[row] = item(shares, (K, lane)), item(shares, (K + 1, lane))
        confidences[row] = confidence = item(shares, (K + 2, lane))
        for k in range(K if len(responsibilities) else 0):
            responsibilities[row, k] = item(shares, (k, lane)) * confidence
