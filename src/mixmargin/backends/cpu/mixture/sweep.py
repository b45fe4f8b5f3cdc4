"""The fused passes over complete rows: densities, responsibilities and moments, tile by tile."""

import numpy as np

from mixmargin.arrays import Floats, Integers
from mixmargin.backends.cpu.mixture.densities import STRIP, expect, share_whitener, transpose
from mixmargin.backends.cpu.mixture.sums import BATCH, add_four, add_head, add_rows
from mixmargin.backends.cpu.simd import (
    BLOCK,
    DOUBLES,
    Vector,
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
    where,
)

TILE = 256
#: Columns of a tile lie this far apart, which spreads a strip evenly over the cache's sets.
_PITCH = TILE + STRIP

#: Powers of two below a row's largest density at which another counts as zero: in moments, in scores.
_FIT_CUTOFF, _SCORE_CUTOFF = -64.0, -899.0
#: A row's share is left out when it is this far below the count that its component already has.
_NEGLIGIBLE = 2.0**-54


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
    (n, d), K = X.shape, len(means)
    tile = aligned_empty(d * _PITCH, np.float64).reshape(1, d, _PITCH)
    white = aligned_empty(d * STRIP, np.float64).reshape(1, d, STRIP)
    shares = aligned_empty((K + 1) * _PITCH, np.float64).reshape(K + 1, _PITCH)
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
                X, first, tile, at, log_peaks, means, W, shared, centres, white, _FIT_CUTOFF, shares
            )
            if len(weights) or first + STRIP > n:
                weight = _weights_from(weights, first, n, pulls)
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
            mass = zero
            for at in range(0, length, STRIP):
                share = load_wide(shares, (k, at)) * load_wide(shares, (K, at))
                store(shares, (k, at), share)
                mass += share
            count = total(mass)
            if count == 0:
                continue
            sums[k, 0, 0] += count
            listed = _list_rows(shares, length, k, _NEGLIGIBLE * sums[k, 0, 0], most, rows) if most else 0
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


@inlined
def _weights_from(weights: Floats, first: int, n: int, scratch: Floats) -> Vector:
    """Return a strip's weights, which are zero past the last row."""
    if first + STRIP <= n:
        return load_wide(weights, first)
    for lane in range(STRIP):
        scratch[lane] = 0.0 if first + lane >= n else item(weights, first + lane) if len(weights) else 1.0
    return load_wide(scratch, 0)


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
            X, start, tile, 0, log_peaks, means, W, shared, centres, white, _SCORE_CUTOFF, shares
        )
        label = splat(top, 0.0)
        for k in range(K - 1, -1, -1):
            label = where(load_wide(shares, (k, 0)) == 1.0, k, label)
        store(shares, (K, 0), top + log(mass))
        store(shares, (K + 1, 0), label)
        store(shares, (K + 2, 0), 1.0 / mass)
        for lane in range(min(STRIP, n - start)):
            row = np.uint64(start + lane)
            log_densities[row], labels[row] = item(shares, (K, lane)), item(shares, (K + 1, lane))
            confidences[row] = confidence = item(shares, (K + 2, lane))
            for k in range(K if len(responsibilities) else 0):
                responsibilities[row, k] = item(shares, (k, lane)) * confidence
