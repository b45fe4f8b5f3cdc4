"""The fused passes over complete rows: densities, responsibilities and moments, tile by tile."""

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.mixture.densities import (
    FIT_CUTOFF,
    SCORE_CUTOFF,
    STRIP,
    TILE,
    expect,
    pitch_for,
    put_scores,
    share_whitener,
    strip_weights,
    transpose,
)
from mixmargin.backends.cpu.mixture.sums import BATCH, NEGLIGIBLE, add_four, add_head, add_rows, scale_shares
from mixmargin.backends.cpu.simd import (
    BLOCK,
    DOUBLES,
    aligned_empty,
    bits,
    compiled_with,
    fma,
    inlined,
    item,
    keep_compact,
    load,
    load_wide,
    log,
    lowest_bit,
    prefetch,
    splat,
    store,
    total,
)


@inlined
def _list_rows(shares: Floats, length: int, k: int, negligible: float, most: int, rows: Integers) -> int:
    """List the rows in which component k has more than a negligible share, and count them up to `most`."""
    count = 0
    for at in range(0, length, STRIP):
        lanes = bits(load_wide(shares, (k, at)) > negligible)
        while lanes:
            rows[np.uint64(count)] = at + lowest_bit(lanes)
            count += 1
            lanes &= lanes - 1
        if count * length >= most * (at + 2 * STRIP):  # The rest are unlikely to bring it back under.
            return most
    return count


@compiled_with("densities", "sums")
def add_moments(
    X: Floats, weights: Floats, log_peaks: Floats, means: Floats, W: Floats, gather_below: int, sums: Floats
) -> tuple[float, float]:
    """Add the rows' moments about `means` to `sums`; return their log-likelihood and entropy.

    Empty `weights` mean 1. A component with fewer than `gather_below` rows in a tile visits those alone.
    """
    keep_compact()
    (n, d), K, pitch = X.shape, len(means), pitch_for(len(X))
    tile = aligned_empty(d * pitch, np.float64).reshape(1, d, pitch)
    white = aligned_empty(d * STRIP, np.float64).reshape(1, d, STRIP)
    shares = aligned_empty((K + 1) * pitch, np.float64).reshape(K + 1, pitch)
    pulls, centres = aligned_empty(4 * TILE, np.float64), aligned_empty(K * d, np.float64).reshape(K, d)
    width = sums.shape[2] | BLOCK  # An odd number of cache lines spreads the rows over the cache's sets.
    Y = aligned_empty(BATCH * width, np.float64).reshape(BATCH, width)
    for position in range(0, Y.size if gather_below else 0, DOUBLES):
        store(Y, position, splat(load(Y, 0), 0.0))
    rows, crowded = np.empty(TILE, np.int64), np.empty(K, np.int64)
    shared = share_whitener(means, W, centres)
    likelihood = entropy = zero = splat(load_wide(tile, 0), 0.0)

    for start in range(0, n, TILE):
        length, masses = min(TILE, n - start), zero + 1.0
        for at in range(0, length, STRIP):
            first = start + at
            transpose(X, first, tile, at)
            for cell in range(0, STRIP * d if d < BLOCK else 0, 8):
                prefetch(X, first + TILE, cell)
            top, mass, spread = expect(
                X, first, tile, at, log_peaks, means, W, shared, centres, white, FIT_CUTOFF, shares
            )
            if len(weights) or first + STRIP > n:
                weight = strip_weights(weights, first, n, pulls)
                log_mass = weight * log(mass)
            else:  # One logarithm serves the tile.
                weight, log_mass, masses = zero + 1.0, zero, masses * mass
            factor = weight / mass
            likelihood += fma(weight, top, log_mass)
            entropy += log_mass - factor * spread
            store(shares, (K, at), factor)
        likelihood, entropy = likelihood + log(masses), entropy + log(masses)

        n_crowded, most = 0, gather_below * length // TILE
        for k in range(K):
            count = scale_shares(shares, length, k, K)
            if count == 0:
                continue
            sums[k, 0, 0] += count
            listed = _list_rows(shares, length, k, NEGLIGIBLE * sums[k, 0, 0], most, rows) if most else 0
            if listed < most:
                add_rows(X, start, rows, listed, shares, means, k, Y, pulls, sums)
                continue
            crowded[n_crowded] = k
            n_crowded += 1
            if d % 4:
                add_head(tile, length, shares, means, k, sums)
        for i in range(d % 4, d, 4):
            for place in range(n_crowded):
                add_four(tile, length, shares, means, item(crowded, place), i, pulls, sums)
    return total(likelihood), total(entropy)


@compiled_with("densities")
def score_rows(
    X: Floats, log_peaks: Floats, means: Floats, W: Floats,
    log_densities: Floats, labels: Integers, confidences: Floats, responsibilities: Floats,
) -> None:  # fmt: skip
    """Fill in each row's scores. `responsibilities` may have no rows."""
    keep_compact()
    (n, d), K = X.shape, len(means)
    tile = aligned_empty(d * STRIP, np.float64).reshape(1, d, STRIP)
    white = aligned_empty(d * STRIP, np.float64).reshape(1, d, STRIP)
    shares = aligned_empty((K + 3) * STRIP, np.float64).reshape(K + 3, STRIP)
    centres = aligned_empty(K * d, np.float64).reshape(K, d)
    shared = share_whitener(means, W, centres)
    for start in range(0, n, STRIP):
        transpose(X, start, tile, 0)
        top, mass, _ = expect(
            X, start, tile, 0, log_peaks, means, W, shared, centres, white, SCORE_CUTOFF, shares
        )
        count = min(STRIP, n - start)
        put_scores(shares, 0, top, mass, start, count, log_densities, labels, confidences, responsibilities)
